import pytest

from shadowsh.config.schema import Config, load_config
from shadowsh.errors import ShadowError

from support import assert_cause_and_hint, write_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_what_editors_write(tmp_path, encoding, newline):
    (tmp_path / "c").write_bytes(f'version = 1{newline}mask = ["É"]{newline}'.encode(encoding))
    assert load_config(str(tmp_path / "c")) == Config(mask=("É",))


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


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("allow_hosts = []", ["allow_hosts", "did you mean allow_host?"]),
        ('prompt = "exti"', ["prompt", 'did you mean "exit"?']),
        ("agents.mine.host = []", ["agents.mine.host", "did you mean hosts?"]),
        ('agents.mine.config = ["../x"]', ["agents"]),
        ('agents.mine.unwrap = ["("]', ["agents", "regular expression"]),
        ('allow_host = ["a b"]', ["allow_host", "pypi"]),
        ('memory = "4X"', ["memory", "4G"]),
        ('keep_size = "lots"', ["keep_size", "4G"]),
        ("keep_size = -1", ["keep_size", "4G"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_would_do(box, text, words):
    box.write({".shadowsh.toml": text})
    assert_cause_and_hint(box.jail("true", code=125), ".shadowsh.toml", *words)


def test_the_project_tightens_freely_and_widens_only_while_it_is_trusted(box):
    def policy():
        rules = box.json("status", "--policy")["policy"]
        return {r["key"]: (r["value"], r["source"].split("/")[-1]) for r in rules if r["in_force"]}

    box.env["MY_TOKEN"] = "passed"
    box.configure("timeout = 100\npids = 500")
    box.write({".shadowsh.toml": 'timeout = 50\npids = 900\nenv = ["MY_TOKEN"]'})
    assert (policy()["timeout"], policy()["pids"]) == ((50, ".shadowsh.toml"), (500, "config.toml"))
    assert "shadow trust" in box.shadow("run", "--", "printenv", "MY_TOKEN", code=1).stderr
    box.jail("shadow trust", code=1)
    box.shadow("trust")
    assert box.jail("printenv MY_TOKEN").stdout == "passed\n"
    assert policy()["pids"] == (900, ".shadowsh.toml")
    box.host("echo >> .shadowsh.toml")
    box.jail("printenv MY_TOKEN", code=1)


@pytest.mark.parametrize("size", ["0", "100G"])
def test_an_untrusted_project_cannot_change_how_much_history_is_kept(box, size):
    box.write({".shadowsh.toml": f'keep_size = "{size}"'})
    rules = box.json("status", "--policy")["policy"]
    assert [r["value"] for r in rules if r["key"] == "keep_size" and r["in_force"]] == ["2G"]


def test_a_staged_project_file_counts_for_nothing(box):
    box.jail("echo 'env = [\"A=b\"]' > .shadowsh.toml")
    assert "nothing to trust" in box.shadow("trust").stdout
    box.jail("printenv A", code=1)


def test_a_busy_jail_stops_showing_what_is_now_masked(box):
    box.write({"own": "hush"})
    assert box.jail("cat own; sleep 100 > /dev/null 2>&1 &").stdout == "hush"
    box.configure('mask = ["own"]')
    assert "hush" not in box.jail("cat own").stdout
