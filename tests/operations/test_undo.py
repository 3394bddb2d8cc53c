import pytest

from support import assert_cause_and_hint, snapshot


def brief(entry):
    changes = {change["path"]: change["kind"] for change in entry["changes"]}
    return entry["kind"], entry["command"], entry["exit_code"], changes


def test_the_log_has_each_command_and_operation(box):
    box.jail("touch a b; exit 3", code=3)
    box.shadow("run", "--", "rm", "-f", "b", "c d")
    box.apply()
    box.shadow("apply", "--rollback")
    box.shadow("discard")
    box.shadow("undo")
    box.shadow("stop")
    assert [brief(entry) for entry in box.log()] == [
        ("command", "touch a b; exit 3", 3, {"a": "added", "b": "added"}),
        ("command", "rm -f b 'c d'", 0, {"b": "deleted"}),
        ("apply", None, None, {"a": "added"}),
        ("rollback", None, None, {"a": "deleted"}),
        ("discard", None, None, {"a": "deleted"}),
        ("undo", None, None, {"a": "added"}),
    ]
    assert all(entry["blocked"] == [] and not entry["overlapped"] for entry in box.log())


def test_commands_that_overlap_are_told(box):
    with box.started("shadowsh", "-c", "echo up; read; touch a", stdin=-1) as first:
        first.stdout.readline()
        box.jail("touch b")
        first.communicate("\n")
    box.jail("touch c")
    assert [entry["overlapped"] for entry in box.log()] == [True, True, False]
    assert box.shadow("log").stdout.count("overlapped") == 2


def test_undo_walks_back_and_can_itself_be_undone(box):
    box.write({"d/file": "1\n", "link": ""})
    views = []
    for script in ("echo 2 > d/file; ln -sf d link", "rm -r d; touch d", "chmod 700 d; mkdir e"):
        views.append(box.view())
        box.jail(script)
    last = box.view()
    for view in reversed(views):
        box.shadow("undo")
        assert box.view() == view
    assert box.shadow("undo").stdout == "nothing to undo\n"
    assert box.kinds() == {}
    for entry in reversed([entry for entry in box.log() if entry["kind"] == "undo"]):
        box.shadow("undo", str(entry["id"]))
    assert box.view() == last
    box.shadow("undo")
    assert box.view() == views[-1]


def test_an_early_command_that_was_built_on_is_refused_by_name(box):
    box.jail("echo 1 > file; touch other")
    box.jail("echo 2 > file")
    before = box.view()
    assert_cause_and_hint(box.shadow("undo", "1", code=3), "file")
    assert box.view() == before


@pytest.mark.parametrize("stopped", [False, True])
def test_a_discard_is_undone_with_its_conflicts_and_its_build_output(box, stopped):
    box.write({".gitignore": "out", "file": "base", "gone/file": ""})
    box.jail("echo staged > file; seq 100000 > out; rm -r gone")
    box.write({"file": "mine"})

    def state():
        return box.view(), [change | {"cause": ""} for change in box.changes().values()]

    before = state()
    box.shadow("discard")
    if stopped:
        box.shadow("stop")
    said = box.shadow("undo").stdout
    assert state() == before
    assert "these conflict with later changes to the project: file\n" in said


def test_an_undo_names_no_conflict_that_it_did_not_bring(box):
    box.write({"file": "base"})
    box.jail("echo staged > file")
    box.write({"file": "mine"})
    box.jail("touch other")
    assert "conflict" not in box.shadow("undo").stdout
    assert box.changes()["file"]["flags"] == ["conflict"]


def test_a_deletion_over_the_budget_is_undone_from_the_project(box):
    box.write({f"d/{number}": str(number) for number in range(2100)})
    box.jail("rm -r d")
    box.shadow("undo")
    assert box.view() == snapshot(box.project)
    assert box.kinds() == {}


OVER_THE_BUDGET = {
    "many": "mkdir d; for n in {1..2010}; do echo $n > d/$n; done",
    "large": "truncate -s 65M large",
    "ignored": "echo 1 > out",
}


@pytest.mark.long
@pytest.mark.parametrize("command", OVER_THE_BUDGET.values(), ids=OVER_THE_BUDGET)
@pytest.mark.parametrize(
    "verbs",
    [["undo", "undo 2"], ["discard", "stop", "undo"], ["restore empty", "undo"]],
    ids=" and ".join,
)
def test_files_that_were_not_kept_can_be_undone_after_they_were_put_back(box, command, verbs):
    box.write({".gitignore": "out"})
    box.shadow("checkpoint", "empty")
    box.jail(command)
    for verb in verbs:
        box.shadow(*verb.split())
    assert box.kinds()
    box.shadow("undo", "1")
    assert box.kinds() == {}


def test_a_file_that_was_edited_before_it_was_put_back_is_not_taken_for_the_commands(box):
    box.jail(OVER_THE_BUDGET["large"])
    box.jail("echo later | dd of=large conv=notrunc")
    box.shadow("discard")
    box.shadow("undo")
    assert_cause_and_hint(box.shadow("undo", "1", code=3), "large changed again later")
    assert box.jail("head -c 5 large").stdout == "later"


def test_build_output_that_was_not_kept_is_left_and_named(box):
    box.write({".gitignore": "out"})
    box.jail("echo 1 > out")
    box.jail("echo 22 > out; touch source")
    assert "left build output as it is: out" in box.shadow("undo").stdout
    assert box.kinds() == {"out": "added"}


def test_only_entries_that_changed_the_view_can_be_undone(box):
    box.jail("touch a")
    box.apply()
    assert_cause_and_hint(box.shadow("undo", "2", code=1), "--rollback")
    assert_cause_and_hint(box.shadow("undo", "99", code=1), "no entry 99")


@pytest.mark.parametrize("which", [[], ["1"]])
def test_undoing_applied_work_says_that_the_real_files_are_unchanged(box, which):
    box.write({"file": "old\n"})
    box.jail("echo new > file; touch made")
    box.apply()
    assert box.shadow("undo", *which).stdout.splitlines()[-2:] == [
        "your real files are unchanged: entry 2 applied this work, "
        "and the undo only stages its reverse",
        "hint: to revert the real files, apply that; "
        "or run `shadow undo 3` and then `shadow apply --rollback`",
    ]
    assert box.read("file") == "new\n"
    assert "real files" not in box.shadow("undo", "3").stdout
    box.shadow("apply", "--rollback")
    assert box.read("file") == "old\n" and not (box.project / "made").exists()
    assert "real files" not in box.shadow("undo", "1").stdout


def test_an_undo_names_only_an_apply_of_the_same_files(box):
    for name in "abc":
        box.jail(f"touch {name}")
    box.apply("a")
    box.apply("b")
    assert "real files" not in box.shadow("undo").stdout
    said = box.shadow("undo", "1").stdout
    assert "entry 4 applied" in said and "--rollback` 2 times" in said


@pytest.mark.parametrize(
    "verbs",
    [
        ["undo", "undo 3"],
        ["discard", "undo"],
        ["discard", "stop", "undo"],
        ["apply --all --yes", "stop", "apply --rollback"],
    ],
    ids=" and ".join,
)
def test_a_file_that_a_verb_put_back_can_be_put_back_again(box, verbs):
    box.write({"file": "0\n"})
    box.jail("echo 1 >> file")
    box.jail("echo 2 >> file")
    for verb in verbs:
        box.shadow(*verb.split())
    box.jail("rm file")
    box.shadow("undo")
    assert box.jail("cat file").stdout == "0\n1\n2\n"


@pytest.mark.parametrize("start", [{"logs/log": "start\n"}, {}], ids=["old", "new"])
def test_a_job_goes_on_writing_a_file_after_an_undo(box, start):
    box.write(start)
    with box.job("mkdir -p logs; exec 3>> logs/log; echo undone >&3; echo; read; echo later >&3"):
        said = box.shadow("undo").stdout
    assert box.jail("cat logs/log").stdout == start.get("logs/log", "") + "later\n"
    assert ("a job is still writing: logs/log" in said) == (not start)


def test_a_discard_under_a_writer_makes_no_conflict(box):
    box.write({"old1": "1\n", "old2": "2\n"})
    loop = "while [ ! -e /tmp/stop ]; do for f in old1 old2 new1 new2; do echo >> $f; done; done"
    with box.job(f"({loop}) & echo; read; touch /tmp/stop; wait"):
        session = box.api()
        for _ in range(25):
            session.discard()
            assert not [c for c in session.status()["changes"] if "conflict" in c["flags"]]
    box.shadow("discard")
    assert box.view() == snapshot(box.project)


def test_an_undo_falls_back_on_the_projects_newer_version_of_what_was_not_kept(box):
    box.host("truncate -s 65M large")
    box.jail("rm large")
    box.write({"large": "mine"})
    box.shadow("undo")
    assert (box.view(), box.kinds()) == (snapshot(box.project), {})
    box.shadow("undo", "2")
    assert "conflict" in box.changes()["large"]["flags"]
