"""Secrets inside addresses: a proxy's login without a scheme, and a token in a registry's path."""

import pytest

from shadowsh.secrets.values import find_secrets

from support import snapshot, write_files

KEY = "Zq8vR3nT6wXk2LmP9dYb4HcF"
PROXY = f"me:{KEY}@proxy.test:3128"
SECRET = {
    ".cargo/config.toml": f'[http]\nproxy="{PROXY}"\n',
    "pip.conf": f"[global]\nproxy = me:{KEY}@proxy\n",
    "proxy.sh": f"P={PROXY}\nhttps_proxy=$P\n",
    "windows.sh": f"export ALL_PROXY='CORP\\me:a/b@{KEY}@proxy'\n",
    "fetch.sh": f"curl -x me:{KEY}@proxy a\ncurl -U me:{KEY} a\n",
    ".curlrc": f'proxy-user = "me:{KEY}"\n',
    ".condarc": f"proxy_servers:\n  http: me@corp.test:{KEY}@[fd00::1]:8080\n",
    "editor.json": f'{{"http.proxy": "me:{KEY}@proxy"}}\n',
    "a/.cargo/config.toml": f'[registries.c]\nindex="sparse+https://r.test/{KEY}/x/"\n',
    ".npmrc": f"@c:registry=https://r.test/{KEY}/\n//r.test/{KEY}/:_authToken=${{A}}\n",
    "uv.toml": f'[[index]]\nname = "a"\nurl="https://r.test/{KEY}/"\n',
    "a/uv.toml": f'extra-index-url = [\n  "https://r.test/{KEY}",\n]\n',
    "a/pip.conf": f"[global]\nindex-url =\n  https://r.test/{KEY}/simple/\n",
    "requirements.txt": f"-i https://r.test/{KEY}/\none\n",
    "a/requirements.txt": f"--extra-index-url https://pypi.fury.io/a-{KEY}/me/\n",
}
HARMLESS = {
    "links.yaml": f"registry: r.test\ndoc: https://docs.test/d/{KEY}/index.html\n",
    "images.yaml": f"proxy: envoy:v1.2@sha256:{'12' * 32}\nphone: sip:alice1@pbx.test:5060\n",
    "tunnel.sh": "ssh -J me@jump.test:22 a\nhttps_proxy=me:$PASS@proxy:3128\n",
    "b/pip.conf": "[global]\nproxy = proxy.test:3128\nindex-url = https://r.test/team/simple\n",
    "db.properties": "url=jdbc:oracle:thin:@db.test:1521\n",
}


@pytest.fixture(scope="module")
def seen(shared_box):
    shared_box.write(SECRET | HARMLESS)
    exports = f"export https_proxy={PROXY}\nexport PIP_INDEX_URL=https://r.test/{KEY}/simple\n"
    write_files(shared_box.home, {".bashrc": exports})
    return {name: (data or b"").decode() for name, (_, data) in shared_box.view().items()}


@pytest.mark.parametrize("name", SECRET)
def test_it_is_redacted_in_the_project(seen, name):
    assert KEY not in seen[name] and "shadowsh-redacted" in seen[name]
    assert len(seen[name].splitlines()) == len(SECRET[name].splitlines())


@pytest.mark.parametrize("name", HARMLESS)
def test_a_look_alike_reads_as_it_is(seen, name):
    assert seen[name] == HARMLESS[name]


@pytest.mark.usefixtures("seen")
def test_it_is_redacted_in_start_up_files_and_the_log(shared_box):
    shown = shared_box.jail(f"cat ~/.bashrc # git config http.proxy {PROXY}").stdout
    assert "https_proxy=me:shadowsh-redacted@proxy.test:3128" in shown
    assert KEY not in shown + str(shared_box.log()) + str(snapshot(shared_box.state))


@pytest.mark.parametrize("piece", [b"proxy", b"proxy a:", b"a:b@", b"//a/", b"//a/A1a1", b" -x "])
def test_a_long_text_of_near_misses_has_none(piece):
    assert find_secrets(b"@a:1 " + (piece + b" ") * 20_000) == []
