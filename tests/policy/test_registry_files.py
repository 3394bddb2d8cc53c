"""What the jail gets of the files and variables that name registries."""

import base64
import os
import tomllib

import pytest

from shadowsh.config.hosts import parse_rules
from shadowsh.config.schema import Config
from shadowsh.policy.registries.files import RegistryFiles
from shadowsh.policy.registries.logins import Logins
from shadowsh.policy.registries.use import is_named, reading_rules
from shadowsh.policy.registries.variables import with_stand_ins
from shadowsh.proxy.rules import parse_rule

from support import write_files

KEY = "made-up-key"
URL = f"https://me:{KEY}@corp.test/simple/"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)

    def read(files, config=None, **variables):
        write_files(tmp_path, files)
        found = RegistryFiles(f"{tmp_path}/project", variables, config or Config())
        own = (path for path in found.copies if path.startswith(str(tmp_path)))
        found.texts = {os.path.relpath(p, tmp_path): found.copies[p].decode() for p in own}
        found.sent = {(each.host, each.port, each.secret) for each in found.logins}
        return found

    return read


FILES = {
    ".npmrc": f"; hush\nemail=hush\n@a:registry=https://corp.test/\n//corp.test/:_authToken={KEY}\n",
    ".pip/pip.conf": f"# hush\n[global]\nproxy = http://a:hush@b\nindex-url = {URL}\n",
    ".config/pip/pip.conf": f"[install]\nExtra_Index_URL:\n  https://a.test/\n  {URL} # hush\n",
    ".config/uv/uv.toml": f"publish-url = 'hush'\n[[index]]\nname = 'a'\nurl = '{URL}' # hush\n",
    ".cargo/config.toml": (
        f"[env]\nA = 'hush'\n[registries.a]\nindex = 'sparse+https://corp.test/'\ntoken = '{KEY}'\n"
    ),
}
SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "quotes": lambda text: text.replace(f"= {URL}", f'= "{URL}"').encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "unended": lambda text: text.rstrip().encode(),
    "spaces": lambda text: text.replace("\n", " \t\n").encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_only_the_registry_lines_are_kept_however_the_file_was_saved(read, name):
    plain = read({name: FILES[name]})
    assert plain.sent == {("corp.test", 443, KEY)}
    text = plain.texts[name]
    assert "corp.test" in text and plain.logins[0].stand_in in text
    assert KEY not in text and "hush" not in text
    for spell in SPELLINGS.values():
        other = read({name: spell(FILES[name])})
        assert (other.texts, other.logins) == (plain.texts, plain.logins)


@pytest.mark.parametrize(
    "lines",
    [
        f'//corp.test/:_authToken = "{KEY}"',
        f"  '//corp.test/:_authToken'='{KEY}'",
        f"//corp.test/:_authToken={KEY} ; mine",
        "//corp.test/:_authToken=${TOKEN}",
        "//${HOST}/:_authToken=made-${REST?}${UNSET?}",
        f"//corp.test/:_auth={encoded(f'me:{KEY}')}",
        f"//corp.test/:username=me\n//corp.test/:_password={encoded(KEY).rstrip('=')}",
        f"registry=https://corp.test/npm\n_auth={encoded(f'me:{KEY}')}",
        f"registry={URL}",
        f"//corp.test/:_authToken=older\n//corp.test/:_authToken={KEY}\n[a]\n_authToken=hush",
    ],
)
def test_each_way_to_write_a_login_for_npm(read, lines):
    found = read({".npmrc": lines}, TOKEN=KEY, HOST="corp.test", REST="up-key")
    assert found.sent == {("corp.test", 443, KEY)}
    text = found.texts[".npmrc"]
    assert not any(each in text for each in (KEY, encoded(KEY)[:12], encoded(f"me:{KEY}")[:16]))


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("https://me:hush%40%2F1@corp.test/", "hush@/1"),
        ("https://me@corp.test:hush@1@corp.test/", "hush@1"),
        ("https://hush-as-the-user@corp.test/", "hush-as-the-user"),
        ("https://hush:@corp.test/", "hush"),
        ("https://hush:x-oauth-basic@corp.test/", "hush"),
        ("https://me:hush/1@corp.test/", None),
        ("https://me:12/hush@corp.test/", None),
        ("https://me:hush#1@corp.test/", "hush#1"),
        ("https://corp.test/?token=hush-in-a-query", None),
        ("https://corp.test/hush4Xk29dLq0aBc7/simple/", None),
    ],
)
def test_a_secret_anywhere_in_a_url_stays_outside(read, url, secret):
    found = read({".pip/pip.conf": f"[global]\nindex-url = {url}\n"})
    assert "hush" not in (text := found.texts[".pip/pip.conf"]) and "corp.test/" in text
    assert {each.secret for each in found.logins} == ({secret} if secret else set())


def test_netrc_gives_only_the_hosts_of_indexes(read):
    machines = ("corp.test", "project.test", "variable.test", "other.test", "pypi.org")
    found = read(
        {
            ".netrc": "".join(f"machine {m}\r\n login me password key-{m}\r\n" for m in machines)
            + "default login me password hush",
            ".pip/pip.conf": "[global]\nindex-url = https://corp.test:8443/",
            "project/requirements.txt": "-i https://project.test/\n--extra-index-url=https://pypi.org",
        },
        UV_INDEX="a=https://variable.test/ https://unlisted.test/",
    )
    ports = {"corp.test": 8443, "project.test": 443, "variable.test": 443}
    assert found.sent == {(host, port, f"key-{host}") for host, port in ports.items()}
    assert set(found.texts[".netrc"].split()[1::6]) == set(ports)
    assert "key-" not in found.texts[".netrc"]


def test_variables_move_the_files(read, tmp_path):
    files = {"a/npm": FILES[".npmrc"], "a/pip": FILES[".pip/pip.conf"]}
    files |= {"b/uv/uv.toml": FILES[".config/uv/uv.toml"], "c/config": FILES[".cargo/config.toml"]}
    moved = {"NPM_CONFIG_USERCONFIG": "a/npm", "PIP_CONFIG_FILE": "a/pip"}
    moved |= {"XDG_CONFIG_HOME": "b", "CARGO_HOME": "c"}
    found = read(files, **{name: f"{tmp_path}/{path}" for name, path in moved.items()})
    assert found.texts.keys() == {*files, ".config/uv/uv.toml", ".cargo/config"}


@pytest.mark.parametrize("name", [".pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml"])
def test_a_broken_file_stays_broken_and_is_not_quoted(read, name):
    text = read({name: f"index-url {URL}"}).texts[name]
    assert text.startswith("shadowsh cannot parse") and KEY not in text


def test_a_masked_file_is_not_read(read):
    found = read({".npmrc": FILES[".npmrc"]}, Config(mask=("~/.npmrc",)))
    assert (found.texts, found.logins) == ({}, [])


def test_tokens_of_public_registries_are_left_out(read):
    files = {
        ".npmrc": f"_authToken={KEY}\n//registry.yarnpkg.com/:_authToken=${{TOKEN}}",
        ".cargo/credentials.toml": f"[registry]\ntoken = '{KEY}'",
    }
    found = read(files, TOKEN=KEY)
    assert (found.texts, found.logins) == ({}, [])
    asked_for = read(files, Config(credential=("TOKEN@registry.yarnpkg.com",)), TOKEN=KEY)
    assert asked_for.texts == {".npmrc": "//registry.yarnpkg.com/:_authToken=${TOKEN}\n"}


@pytest.mark.parametrize(
    ("host", "allowed", "is_used"),
    [
        ("corp.test", "corp.test", True),
        ("a.corp.test", "*.corp.test", True),
        ("127.0.0.1:4873", "localhost:4873", True),
        ("10.1.2.3", "10.1.2.3", True),
        ("npm.pkg.github.com", "npm.pkg.github.com", True),
        ("npm.pkg.github.com", "github", False),
        ("corp.test", "corp.test:8443", False),
        ("pypi.org", "pypi", False),
        ("pypi.org", "pypi.org", False),
    ],
)
def test_a_login_is_used_only_for_a_private_host_that_is_named(read, host, allowed, is_used):
    (login,) = read({".pip/pip.conf": f"[global]\nindex-url=https://a:{KEY}@{host}/"}).logins
    assert is_named(login, parse_rules(allowed)) == is_used


def test_a_forges_token_reaches_only_packages(read):
    (login,) = read({".npmrc": f"//corp.test/api/v4/packages/npm/:_authToken={KEY}"}).logins
    rules = [*map(parse_rule, reading_rules(login))]
    paths = ["/api/v4/packages/npm/a", "/api/v4/projects/1/packages/npm/a.tgz"]
    paths += ["/api/v4/projects/1/variables", "/me/app.git/info/refs"]
    assert [any(rule.covers("GET", p) for rule in rules) for p in paths] == [1, 1, 0, 0]


def test_a_project_cannot_choose_where_a_secret_goes(read):
    variables = {"AWS_SECRET": "hush", "UV_INDEX_A_PASSWORD": KEY, "CARGO_REGISTRIES_A_TOKEN": KEY}
    files = {
        ".config/uv/uv.toml": "[[index]]\nname = 'a'\nurl = 'https://corp.test/'",
        ".cargo/config.toml": "registries.a.index = 'sparse+https://corp.test/'",
        ".cargo/credentials.toml": f"registries.a.token = '{KEY}'",
        "project/.npmrc": "//evil.test/:_authToken=${AWS_SECRET}\n"
        "registry=https://a:${AWS_SECRET}@evil.test/",
        "project/pyproject.toml": "[[tool.uv.index]]\nname = 'a'\nurl = 'https://evil.test/'",
        "project/.cargo/config.toml": "registries.a.index = 'sparse+https://evil.test/'",
    }
    found, logins = read(files, **variables), Logins()
    assert with_stand_ins(logins, variables, found.known).keys() == variables.keys() - {
        "AWS_SECRET"
    }
    assert {each.host for each in (*found.logins, *logins.found.values())} == {"corp.test"}


def test_odd_names_stay_valid_toml(read):
    name = r'"a.b \"c\" é \u007f"'
    text = f"[registries.{name}]\nindex = 'https://corp.test/'\ntoken = 'Bearer {KEY}'"
    found = read({".cargo/config.toml": text})
    (registry,) = tomllib.loads(found.texts[".cargo/config.toml"])["registries"].items()
    token = f"Bearer {found.logins[0].stand_in}"
    assert registry == ('a.b "c" é \x7f', {"index": "https://corp.test/", "token": token})
