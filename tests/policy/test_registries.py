"""Real package managers install from a private registry, and the jail never holds its token."""

import base64
import hashlib
import json
import os

import pytest
from credentials.keyed import COMPANY_PROXY, KEY, found_in_state, keyed_world, search_command

from agents.made_up import run_as
from support import PATIENCE, PYTHON, make_npm_package, make_wheel, wait_until, write_files

HOST = "registry.test"
RUST = os.environ.get("SHADOWSH_TEST_RUST")  # the directory of cargo and rustc, 1.74 or later
PIP = f"{PYTHON} -m pip install -q --disable-pip-version-check --retries 0 --target /tmp/pip one"
UV = f"uv pip install -q --python {PYTHON} --target /tmp/uv one"
NPM = "npm install --no-update-notifier --no-fund --fetch-retries 0 @corp/two >&2"
USE = "cat /tmp/pip/one.py /tmp/uv/one.py | grep -c WORD.=; node -r @corp/two -e ''"
VIEW = "npm view --no-update-notifier --fetch-retries 0 @corp/two version"
# As npm sends the first token in a file.
CURL = 'curl -s -H "Authorization: Bearer $(sed -n "s/.*_authToken=//p" ~/.npmrc)"'


@pytest.fixture
def world(box):
    with keyed_world(box) as made:
        yield made


def publish(box, world, host=HOST):
    wheel = make_wheel(world.directory / "files", "one")
    world.serve({"simple/one/index.html": f'<a href="/files/{wheel}">{wheel}</a>', "@corp/a": ""})
    make_npm_package(world.directory, "@corp/two", f"https://{host}")
    box.write({"package.json": '{"name": "app", "version": "1.0.0"}'})


def npmrc(host=HOST, key=KEY):
    return f"@corp:registry=https://{host}/\n//{host}/:_authToken={key}\n"


def allowed(box, script, *options, host=HOST, **more):
    return box.shadow("run", "--allow-host", host, *options, "--", "bash", "-ec", script, **more)


def install_and_search(box, world, *options, host=HOST):
    script = f"{PIP}; {UV}; {NPM}; {USE}; {search_command(box)}"
    assert allowed(box, script, *options, host=host).stdout == "2\n@corp/two\nsearched\n"
    assert world.keys == {KEY} and found_in_state(box) == []


@pytest.mark.parametrize(
    ("host", "variables", "options"),
    [(HOST, {}, []), ("far.test", COMPANY_PROXY, []), (HOST, {}, ["--also", "~"])],
    ids=["direct", "proxy", "home"],
)
def test_naming_the_host_is_enough(box, world, host, variables, options):
    publish(box, world, host)
    index = f"https://me:{KEY}@{host}/simple/"
    files = {
        ".npmrc": npmrc(host),
        ".config/pip/pip.conf": f"[global]\nindex-url = {index}\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{index}"\ndefault = true\n',
    }
    write_files(box.home, files)
    box.env |= variables
    install_and_search(box, world, *options, host=host)
    assert any("tunnel" in each for each in world.heard) == bool(variables)
    assert not [each for each in box.json("status")["outside"] if "/tmp/" not in each["path"]]
    assert not [path for path in box.kinds() if path.startswith("..")]


def test_logins_in_variables(box, world):
    publish(box, world)
    write_files(box.home, {".npmrc": npmrc(key="${NPM_TOKEN}")})
    box.write({".npmrc": npmrc(key="${NPM_TOKEN}")})
    box.env |= {"NPM_TOKEN": KEY}
    box.jail("true")  # a later caller's variables count too
    box.env |= {
        "PIP_INDEX_URL": f"https://me:{KEY}@{HOST}/simple/",
        "UV_DEFAULT_INDEX": f"my-corp=https://{HOST}/simple/",
        "UV_INDEX_MY_CORP_USERNAME": "me",
        "UV_INDEX_MY_CORP_PASSWORD": KEY,
    }
    install_and_search(box, world)


def test_netrc_and_the_projects_own_files(box, world):
    publish(box, world)
    files = {".netrc": f"machine {HOST} login me password {KEY}\n"}
    write_files(box.home, files | {".pip/pip.conf": f"[global]\nindex-url=https://{HOST}/simple/"})
    box.write({".npmrc": npmrc(), "uv.toml": f'index-url = "https://{HOST}/simple/"\n'})
    install_and_search(box, world)


@pytest.mark.parametrize("place", ["..", ".", "web"])
@pytest.mark.parametrize("setting", ["_auth", "_password"])
def test_npm_logs_in_with_a_password(box, world, place, setting):
    publish(box, world)
    value = base64.b64encode((f"me:{KEY}" if setting == "_auth" else KEY).encode()).decode()
    lines = f"registry=https://{HOST}/\n//{HOST}/:username=me\n//{HOST}/:{setting}={value}\n"
    box.write({f"{place}/.npmrc": lines, "web/package.json": "{}"})
    script = f"cat {place}/.npmrc; {'cd web; ' if place == 'web' else ''}{VIEW}"
    output = allowed(box, script).stdout
    assert output.endswith("\n1.0.0\n") and value not in output and world.keys == {KEY}


def test_the_public_registry_is_not_asked_and_the_hint_names_the_private_one(box, world):
    index = f"https://me:{KEY}@{HOST}/simple/"
    write_files(box.home, {".npmrc": npmrc(), ".config/uv/uv.toml": f'index-url = "{index}"'})
    box.env |= {"PIP_INDEX_URL": index, "UV_HTTP_RETRIES": "0"}
    for command in (PIP, UV, NPM):
        said = box.shadow("run", "--", "sh", "-c", command, code=None).stderr
        assert f"--allow-host {HOST}" in said
        assert "pypi.org" not in said and "npmjs.org" not in said


def test_a_token_only_reads_unless_it_is_made_a_credential(box, world):
    write_files(box.home, {".npmrc": npmrc()})
    put = f"{CURL} -X PUT -o /dev/null -w ' %{{http_code}}' https://{HOST}/a"
    script = f"{CURL} https://{HOST}/page; {put}"
    assert allowed(box, script).stdout == "served 403"
    assert [each["method"] for each in world.heard] == ["GET"]
    widened = allowed(box, script, f"--credential=TOKEN@{HOST}", env={"TOKEN": KEY})
    assert widened.stdout == "served 200"


def test_a_start_up_file_may_export_the_login_again(box, world):
    box.env["PIP_INDEX_URL"] = index = f"https://me:{KEY}@{HOST}/page"
    write_files(box.home, {".bash_profile": f"export PIP_INDEX_URL={index}\n"})
    output = allowed(box, "bash -lc 'curl -s $PIP_INDEX_URL; cat ~/.bash_profile'").stdout
    assert output.startswith("servedexport") and KEY not in output


@pytest.mark.parametrize("options", [[], ["--ask"]])
def test_an_open_network_does_not_get_the_token(box, world, options):
    write_files(box.home, {".npmrc": npmrc()})
    script = f"{CURL} https://{HOST}/page"
    said = box.shadow("run", "--allow-network", *options, "--", "sh", "-c", script).stdout
    assert said == "who are you?"
    box.shadow("allow", HOST)
    assert box.jail(script).stdout == "served"


@pytest.mark.parametrize("choice", ["once", "session"])
def test_a_yes_to_a_question_names_the_host(box, world, choice):
    write_files(box.home, {".npmrc": npmrc()})
    box.configure('ask_timeout = "10m"')
    script = f"echo; {CURL} https://{HOST}/page"
    with box.started("shadow", "run", "--ask", "--", "sh", "-c", script) as run:
        run.stdout.readline()
        (request,) = wait_until(box.api().requests)
        assert world.heard == []
        box.api().answer(request["id"], choice)
        assert run.communicate(timeout=PATIENCE)[0] == "served"
    assert found_in_state(box) == []


def test_a_running_job_loses_the_token_when_its_host_is_no_longer_named(box, world):
    write_files(box.home, {".npmrc": npmrc()})
    box.configure(f'allow_network = true\nallow_host = ["{HOST}"]')
    fetch = f"{CURL} https://{HOST}/page"
    with box.job(f"echo; {fetch}; echo; read; {fetch}") as job:
        assert job.stdout.readline() == "served\n"
        box.configure("allow_network = true")
        assert job.communicate("\n", PATIENCE)[0] == "who are you?"


def test_an_agents_commands_have_the_token_and_its_own_host_is_not_named(box, world):
    write_files(box.home, {".npmrc": npmrc()})
    fetch = f"{CURL} https://{HOST}/page"
    options = ["--allow-host", HOST]
    assert run_as(box, "claude", f"print(sh({fetch!r}))", options=options).stdout == "served\n"
    stand_in = box.jail("sed -n 's/.*_authToken=//p' ~/.npmrc").stdout.strip()
    own = ["curl", "-s", "--oauth2-bearer", stand_in, f"https://{HOST}/page"]
    box.env["ANTHROPIC_BASE_URL"] = f"https://{HOST}"
    said = run_as(box, "claude", f"subprocess.run({own})", options=["--ask"]).stdout
    assert said == "who are you?"


def test_a_renewed_token_counts_from_the_next_command(box, world):
    write_files(box.home, {".npmrc": npmrc(key="one-that-ran-out")})
    box.configure(f'allow_host = ["{HOST}"]')
    assert box.jail(f"{CURL} https://{HOST}/page").stdout == "who are you?"
    write_files(box.home, {".npmrc": npmrc()})
    assert box.jail(f"{CURL} https://{HOST}/page").stdout == "served"


@pytest.mark.parametrize("options", [[], ["--also", "~"]])
def test_a_new_registry_shows_after_a_restart(box, options):
    script = "cat ~/.npmrc; date > staged" + (" > ~/staged" if options else "")
    for host in ("old.test", "new.test"):
        write_files(box.home, {".npmrc": npmrc(host)})
        assert host in box.shadow("run", *options, "--", "sh", "-c", script).stdout
        assert box.json("status")["outside"] == []
        box.shadow("stop")


def test_a_registry_on_localhost_and_an_authority_named_in_the_file(box, world):
    lines = f"//127.0.0.1:8080/:_authToken={KEY}\n"
    write_files(box.home, {".npmrc": lines})
    script = f"{CURL} http://127.0.0.1:8080/page"
    assert allowed(box, script, host="localhost:8080").stdout == "served"
    box.shadow("stop")
    write_files(box.home, {".npmrc": f"{npmrc()}cafile=~/company-ca.pem"})
    box.env = {name: value for name, value in box.env.items() if "company-ca" not in value}
    assert allowed(box, f"{CURL} https://{HOST}/page").stdout == "served"


def test_an_authority_named_in_the_files_counts_without_a_token_too(box, world):
    publish(box, world)
    box.host(
        "cp -r files simple @corp open; sed -i s,/files,/open/files, open/simple/*/*",
        cwd=world.directory,
    )
    box.env = {name: value for name, value in box.env.items() if "company-ca" not in value}
    files = {
        ".npmrc": f"@corp:registry=https://{HOST}/open/\ncafile=~/both.pem\n",
        ".config/pip/pip.conf": f"[global]\ncert = {box.home}/both.pem\n",
    }
    write_files(box.home, files | {"both.pem": f"{(box.home / 'company-ca.pem').read_text()}{KEY}"})
    box.env["PIP_INDEX_URL"] = f"https://{HOST}/open/simple/"
    assert allowed(box, f"{PIP}; {VIEW}; {search_command(box)}").stdout == "1.0.0\nsearched\n"


def test_an_installs_own_settings_keep_their_registry(box):
    files = {"venv/pyvenv.cfg": "", "venv/pip.conf": f"[global]\nindex-url=https://a:{KEY}@{HOST}/"}
    write_files(box.home, files)
    box.env["VIRTUAL_ENV"] = f"{box.home}/venv"
    text = box.jail("cat ~/venv/pip.conf; touch ~/venv/still-writable").stdout
    assert HOST in text and KEY not in text


def publish_crate(box, world):
    manifest = '[package]\nname = "three"\nversion = "1.0.0"\nedition = "2021"\n'
    world.serve({"three-1.0.0/Cargo.toml": manifest, "three-1.0.0/src/lib.rs": ""})
    box.host("tar czf three.crate three-1.0.0", cwd=world.directory)
    checksum = hashlib.sha256((world.directory / "three.crate").read_bytes()).hexdigest()
    entry = {"name": "three", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    config = {"dl": f"https://{HOST}/{{crate}}.crate", "auth-required": True}
    world.serve({"index/config.json": json.dumps(config), "index/th/re/three": json.dumps(entry)})
    needs = '[dependencies]\nthree = { version = "1", registry = "my-corp" }\n'
    box.write({"Cargo.toml": manifest.replace("three", "app") + needs, "src/lib.rs": ""})


@pytest.mark.skipif(not RUST, reason="needs SHADOWSH_TEST_RUST, which CI sets")
@pytest.mark.parametrize("setup", ["plain", "toolchain", "home", "variable"])
def test_cargo(box, world, setup):
    publish_crate(box, world)
    config = '[registry]\nglobal-credential-providers = ["cargo:token"]\n'
    config += f'[registries.my-corp]\nindex = "sparse+https://{HOST}/index/"\n'
    write_files(box.home, {".cargo/config.toml": config})
    if setup == "variable":
        box.env["CARGO_REGISTRIES_MY_CORP_TOKEN"] = KEY
    else:
        write_files(box.home, {".cargo/credentials.toml": f'registries.my-corp.token = "{KEY}"'})
    if setup != "plain":
        write_files(box.home, {".cargo/bin/cargo": ""})
    box.env["PATH"] = f"{RUST}:{box.env['PATH']}"
    options = ["--also", "~"] if setup == "home" else []
    assert allowed(box, f"cargo fetch; {search_command(box)}", *options).stdout == "searched\n"
    assert world.keys == {KEY} and world.heard[-1]["path"] == "/three.crate"
    assert found_in_state(box) == []
