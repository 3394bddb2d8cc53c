"""Long work that only reads lets commands run meanwhile, and all long work shows its progress."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from git.repositories import subjects
from support import PATIENCE, wait_until

# While the file `slow` names what is being done, each step of that takes a while.
SLOW_STEPS = """
import os

def _paced(self, items, doing, total, *, gives_way, real=Turn._paced):
    def slowly():
        for item in items:
            if os.path.exists(slow := f"{root}/slow-{{doing}}"):
                open(f"{root}/begun", "w").close()
                time.sleep({seconds})
            yield item

    count = len(items) if isinstance(items, Sized) else total
    return real(self, slowly(), doing, count, gives_way=gives_way)

Turn._paced = _paced
"""


def slow_down(box, *words, seconds=0.1):
    box.use_altered_install({"turn.py": SLOW_STEPS.format(root=box.root, seconds=seconds)})
    box.jail("true")
    for word in words:
        (box.root / f"slow-{word}").touch()


@pytest.mark.parametrize(
    ("verb", "doing"),
    [
        ("status", "looking"),
        ("status", "listing"),
        ("status", "reading"),
        ("diff", "comparing"),
        ("checkpoint a", "saving"),
        ("fork other", "saving"),
    ],
)
def test_commands_run_in_the_middle_of_it(box, verb, doing):
    slow_down(box, doing)
    box.jail("for n in {1..3000}; do echo $n > $n; done")
    with box.started("shadow", *verb.split()) as work:
        wait_until((box.root / "begun").exists)
        box.jail("rm 999")
        box.jail("echo new > 998")
        assert work.poll() is None
        (box.root / f"slow-{doing}").unlink()
        errors = work.communicate(timeout=PATIENCE)[1]
    assert (work.returncode, errors) == (0, "")
    changed = [[change["path"] for change in entry["changes"]] for entry in box.log()[2:]]
    assert changed == [["999"], ["998"]]
    if doing == "saving":
        box.shadow(*(["discard", "--yes"] if verb == "fork other" else ["restore", "a"]))
        session = "other" if verb == "fork other" else "default"
        kept = box.jail("cat 997 998 999", env={"SHADOWSH_SESSION": session}, code=1)
        assert kept.stdout == "997\nnew\n"


def test_an_apply_waits_for_it(box):
    slow_down(box, "comparing")
    box.jail("for n in {1..3000}; do echo $n > $n; done")
    with box.started("shadow", "diff") as diff:
        wait_until((box.root / "begun").exists)
        with box.started("shadow", "apply", "--all", "--yes") as apply:
            for _ in range(10):
                box.jail("true")
            (box.root / "slow-comparing").unlink()
            assert diff.communicate(timeout=PATIENCE)[0].count("new file mode") == 3000
            assert "applied 3,000" in apply.communicate(timeout=PATIENCE)[0]


def test_any_work_on_either_side_can_fall_into_a_pause(box):
    box.write({f"old/{number}": "old\n" for number in range(20)})
    box.host("git init -q; git add -A; git commit -qm first")
    slow_down(box, "looking", "listing", "reading", "comparing", "saving", seconds=0.001)
    script = "mkdir d$0; seq 5 > d$0/a; mv d$0 e$0; rm -rf e$(($0 - 2)) old/$0; git add -A e$0 old"

    def work():
        for number in range(20):
            box.execute("shadowsh", "-ec", f"{script}; git commit -qm {number}", str(number))
            box.write({f"mine{number % 3}": str(number)})

    with ThreadPoolExecutor(1) as thread:
        worker, session, rounds = thread.submit(work), box.api(), 0
        while not (worker.done() and rounds):
            session.status()
            patch = session.diff()
            subprocess.run(
                ["git", "apply", "--stat", "--allow-empty"], input=patch.encode(), check=True
            )
            session.checkpoint(f"c{(rounds := rounds + 1)}")
            box.shadow("gc")
        worker.result()
    box.apply()
    assert subjects(box.host) == [*map(str, range(19, -1, -1)), "first"]
    assert box.host("git fsck --no-dangling; ls -d e* old/*", code=2).stdout == "e18\ne19\n"


@pytest.mark.parametrize(
    ("before", "verb", "doing"),
    [
        ("status", "diff", "comparing"),
        ("status", "checkpoint a", "saving"),
        ("status", "discard --yes", "removing"),
        ("discard --yes", "undo", "writing"),
        ("status", "apply --all --yes", "writing"),
    ],
)
def test_a_terminal_shows_its_progress_and_then_only_the_result(box, before, verb, doing):
    slow_down(box, seconds=0.05)
    box.jail("touch {1..10}")
    box.shadow(*before.split())
    (box.root / f"slow-{doing}").touch()
    with box.terminal(box.scripts / "shadow", *verb.split(), env={"PAGER": "cat"}) as child:
        child.expect(rf"\r{doing} \[#+\.+\] \d/10")
        assert b"[#" not in child.read().rpartition(b"\r\x1b[K")[2]


def test_gc_leaves_a_running_command_one_entry_that_can_be_undone(box):
    with box.job("echo one > a; echo two > b; echo; read; echo three > a"):
        box.shadow("gc", "--keep-days", "0")
    assert [[change["path"] for change in entry["changes"]] for entry in box.log()] == [["a", "b"]]
    box.shadow("undo")
    assert box.kinds() == {}


def test_ctrl_c_in_an_apply_says_that_it_goes_on(box):
    slow_down(box, "writing")
    box.jail("touch {1..3000}")
    with box.started("shadow", "apply", "--all", "--yes") as apply:
        wait_until((box.root / "begun").exists)
        apply.send_signal(signal.SIGINT)
        assert "not cancelled" in apply.communicate(timeout=PATIENCE)[1]
    (box.root / "slow-writing").unlink()
    assert (apply.returncode, box.log()[-1]["kind"], box.kinds()) == (130, "apply", {})
