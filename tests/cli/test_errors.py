import json
from pathlib import Path

import pytest

from support import assert_cause_and_hint


@pytest.mark.parametrize(
    ("line", "code", "named"),
    [
        ("", 2, "VERB"),
        ("statsu", 2, "statsu"),
        ("status --bogus", 2, "--bogus"),
        ("status extra", 2, "extra"),
        ("status --session ../up", 2, "../up"),
        ("status --project missing", 1, "missing"),
        ("status --project /etc/passwd", 1, "Not a directory"),
        ("apply", 2, "--all"),
        ("apply --all file", 2, "--all"),
        ("apply --yes typo", 1, "typo"),
        ("discard typo", 1, "typo"),
        ("diff ../elsewhere", 1, "not in the project"),
        ("run", 125, "name a command"),
        ("run --bogus -- touch ran", 125, "--bogus"),
        ("run --timeout soon -- touch ran", 125, "soon"),
        ("run --timeout -1 -- touch ran", 125, "-1"),
        ("run --project missing -- touch ran", 125, "missing"),
        ("run --project /usr -- touch ran", 125, "system directory"),
    ],
)
def test_bad_input_gets_a_cause_and_a_hint(shared_box, line, code, named):
    shared_box.jail("touch staged")
    assert_cause_and_hint(shared_box.shadow(*line.split(), code=code), named)
    assert shared_box.kinds() == {"staged": "added"}
    assert list(shared_box.project.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("session.json", b"{", "damaged"),
        ("session.json", b'{"version": 2}', "version 2"),
        ("ledger.sqlite", b"garbage" * 1000, "ledger"),
    ],
    ids=["manifest", "newer", "ledger"],
)
def test_damaged_state_is_reported_and_left_alone(box, name, content, named):
    box.jail("echo kept > file")
    box.shadow("stop")
    directory = Path(box.session["directory"])
    (directory / name).write_bytes(content)
    assert_cause_and_hint(box.shadow("status", code=1), named)
    assert (directory / "upper/file").read_text() == "kept\n"


def test_output_that_cannot_be_written_is_an_error(box):
    box.jail("touch file")
    assert_cause_and_hint(box.host("shadow status > /dev/full", code=1), "No space left")
    script = "ulimit -f 1; shadow stop > /dev/null; shadowsh -c 'seq 9999' > ../out"
    assert box.host(script, code=None).returncode != 0


# Each makes the kernel itself refuse one feature.
WITHOUT_CALL = """
import os, sys, pyseccomp as s
rules = s.SyscallFilter(s.ALLOW)
rules.add_rule(s.ERRNO(38), sys.argv[1])
rules.load()
os.execvp(sys.argv[2], sys.argv[2:])
"""
NO_QUOTA = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
MASK_PROC = 'mount --bind /dev/null /proc/version; exec "$@"'
LACKS = {
    "namespaces": (["unshare", "-r", "sh", "-c", NO_QUOTA, "-"], "max_user_namespaces"),
    "proc": (["unshare", "-rm", "sh", "-c", MASK_PROC, "-"], "masked"),
    "landlock": (["python", "-c", WITHOUT_CALL, "landlock_create_ruleset"], "Landlock"),
    "seccomp": (["python", "-c", WITHOUT_CALL, "seccomp"], "seccomp"),
}


@pytest.mark.parametrize("feature", LACKS)
def test_without_a_feature_nothing_runs_and_doctor_names_it(box, feature):
    prefix, named = LACKS[feature]
    result = box.execute(*prefix, "shadowsh", "-c", "echo ran; touch ran", code=125)
    assert_cause_and_hint(result, named)
    assert result.stdout == ""
    assert list(box.project.iterdir()) == []
    report = json.loads(box.execute(*prefix, "shadow", "doctor", "--json", code=1).stdout)
    (check,) = (check for check in report["checks"] if check["name"] == feature)
    assert not report["ok"] and not check["ok"] and check["fix"]


def test_doctor_is_content_here_and_leaves_no_session(box):
    report = box.json("doctor")
    assert report["ok"]
    assert {tuple(check) for check in report["checks"]} == {("name", "ok", "detail", "fix")}
    assert box.json("sessions")["sessions"] == []
