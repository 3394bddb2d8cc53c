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
        ("apply --all --check false --check true", 2, "only once"),
        ("checkpoint --remove a --remove b", 2, "only once"),
        ("discard typo", 1, "typo"),
        ("diff ../elsewhere", 1, "not in the project"),
        ("run", 125, "name a command"),
        ("run --bogus -- touch ran", 125, "--bogus"),
        ("run --timeout soon -- touch ran", 125, "soon"),
        ("run --timeout -1 -- touch ran", 125, "-1"),
        ("run --publish 9100:3100 -- touch ran", 125, "shadow publish 9100:3100"),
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


def test_a_misspelled_verb_gets_the_nearest(box):
    assert_cause_and_hint(box.shadow("statsu", code=2), "statsu", "did you mean status?")
