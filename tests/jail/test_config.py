import pytest

from shadowsh.errors import ShadowError
from shadowsh.jail.config import Config, load_config

from support import assert_cause_and_hint, write_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_what_editors_write(tmp_path, encoding, newline):
    (tmp_path / "c").write_bytes(f'version = 1{newline}env = ["É"]{newline}'.encode(encoding))
    assert load_config(str(tmp_path / "c")) == Config(env=("É",))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"version = 2", "version 2"),
        (b"idel_minutes = 1", "idel_minutes"),
        (b"idle_minutes = 'long'", "idle_minutes"),
        (b"idle_minutes = nan", "idle_minutes"),
        (b"expose = ['']", "expose"),
        (b"= 1", "line 1"),
        (b"# \xff", "UTF-8"),
        (b"a = " + b"[" * 100000, "recursion"),
        (b"#" * (2 << 20), "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_what_is_wrong(tmp_path, text, named):
    (tmp_path / "c").write_bytes(text)
    with pytest.raises(ShadowError, match=named):
        load_config(str(tmp_path / "c"))


def test_nothing_runs_under_a_bad_config(box):
    box.jail("true")
    box.configure("nonsense")
    result = box.jail("echo ran", code=125)
    assert result.stdout == ""
    assert_cause_and_hint(result, "config.toml")


def test_lets_a_variable_and_a_path_through(box):
    write_files(box.home, {".npmrc": "shown"})
    box.configure('env = ["MY_TOKEN"]\nexpose = ["~/.npmrc"]')
    script = "echo $MY_TOKEN $OTHER_TOKEN; cat ~/.npmrc; ! echo >> ~/.npmrc"
    assert box.jail(script, env={"MY_TOKEN": "a", "OTHER_TOKEN": "b"}).stdout == "a\nshown"
