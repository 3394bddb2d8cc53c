"""Going back to an entry of the log gives what a checkpoint from that moment gives."""

import itertools

import pytest

from support import stopped

LINES = "".join(f"{number}\n" for number in range(1, 31))
STATE = """git for-each-ref; git rev-parse --symbolic-full-name HEAD; git status -s
    find . -name .git -prune -o -print | sort; grep -r --exclude-dir=.git '[a-z]' | sort"""

EDIT = "sed -i s/^2$/jail/ a.txt"
COMMIT = f"{EDIT}; git commit -qam one"
LATER = "sed -i s/^10$/later/ a.txt; git commit -qam later"
MINE = """host sed -i s/^19$/mine/ a.txt b.txt; git rm -qr old; mkdir new; echo n > new/n
    git add new; git commit -qam mine"""
AGAIN = "host sed -i s/^28$/again/ a.txt; git commit -qam again"
REBASE = "git rebase -q refs/shadowsh/main"

HISTORIES = {
    "both commit": (EDIT, [LATER, MINE]),
    "the person commits twice": (EDIT, [MINE, LATER, AGAIN]),
    "the person has packed the refs": (EDIT, [LATER, MINE, "host git gc -q"]),
    "the person has edits too": (EDIT, [LATER, MINE, "host sed -i s/^25$/open/ a.txt"]),
    "the jail had added it": (f"{EDIT}; git add a.txt", [LATER, MINE]),
    "the jail goes to a branch": (EDIT, [f"git checkout -qb work; {LATER}", MINE]),
    "the person goes to a branch": (EDIT, [LATER, "host git checkout -qb side", MINE]),
    "the jail renames it": (EDIT, ["git mv a.txt c.txt; git commit -qam moved", MINE]),
    "the jail rebases an edit": (EDIT, [LATER, MINE, REBASE]),
    "the jail rebases a commit": (COMMIT, [MINE, REBASE, AGAIN]),
    "both add to a commit": (COMMIT, [LATER, MINE]),
    "only the person adds to a commit": (COMMIT, [MINE]),
    "the jail had amended": (f"{COMMIT} --amend", [LATER]),
    "a discard": (EDIT, [LATER, MINE, "shadow discard", AGAIN]),
    "an undo": (EDIT, [LATER, "shadow undo", MINE]),
    "an apply": (COMMIT, [LATER, "shadow apply --all --yes", MINE]),
    "they take turns": (EDIT, [LATER, MINE, "sed -i s/^6$/last/ a.txt; git commit -qam last"]),
    "the jail only tags": (EDIT, ["git tag v1", MINE, LATER]),
}
CASES = [
    *itertools.product(HISTORIES, ("in turn", "overlapping", "unheard")),
    *(
        (h, "one command")
        for h in ("they take turns", "the jail only tags", "the jail rebases an edit")
    ),
]


def play(box, step):
    where, _, script = step.partition(" ")
    if where == "host":
        box.host(script)
        box.jail("true")
    elif where == "shadow":
        box.shadow(*script.split())
    else:
        box.jail(step)


def play_overlapping(box, steps, *, joined=False):
    """A command is still running at the person's next steps. `joined` makes one of them all."""
    steps = list(steps)
    while steps:
        if steps[0].startswith(("host", "shadow")):
            play(box, steps.pop(0))
            continue
        script, turns = steps.pop(0), [[]]
        while steps and not steps[0].startswith("shadow"):
            if steps[0].startswith("host"):
                turns[-1].append(steps.pop(0).removeprefix("host "))
            elif joined:
                script += f"; echo; read; {steps.pop(0)}"
                turns.append([])
            else:
                break
        with box.job(f"set -e; {script}; echo; read") as command:
            for number, turn in enumerate(turns):
                if number:
                    print(file=command.stdin, flush=True)
                    command.stdout.readline()
                box.changes()  # so that the jail's work is heard first, unlike in `play_unheard`
                for work in turn:
                    box.host(work)
                    box.changes()


def play_unheard(box, steps):
    """The supervisor is stopped from the end of a command's work until the person is done."""
    steps, supervisor = list(steps), box.session["pid"]
    while steps:
        if steps[0].startswith(("host", "shadow")):
            play(box, steps.pop(0))
            continue
        with box.job(f"set -e; {steps.pop(0)}; echo; read"), stopped(supervisor):
            while steps and steps[0].startswith("host"):
                box.host(steps.pop(0).removeprefix("host "))


def state_of(box, session):
    seen = box.jail(STATE, env={"SHADOWSH_SESSION": session}).stdout
    changes = box.json("status", "--session", session)["changes"]
    return seen, {c["path"]: (c["kind"], c["flags"], c.get("events")) for c in changes}


@pytest.fixture
def repository(box):
    box.write({"a.txt": LINES, "b.txt": LINES, "old/kept": "kept\n"})
    box.commit_all()
    return box


@pytest.mark.parametrize(("history", "timing"), CASES)
def test_an_id_gives_what_a_checkpoint_gives(repository, history, timing):
    box, (first, later) = repository, HISTORIES[history]
    box.jail(first)
    id_ = str(box.log()[-1]["id"])
    box.shadow("checkpoint", "then")
    if timing == "in turn":
        for step in later:
            play(box, step)
    elif timing == "unheard":
        play_unheard(box, later)
    else:
        play_overlapping(box, later, joined=timing == "one command")
    box.shadow("fork", "by-name", "--at", "then")
    box.shadow("fork", "by-id", "--at", id_)
    box.shadow("restore", id_)
    wanted = state_of(box, "by-name")
    assert "b.txt" not in wanted[1] and "jail" in wanted[0]
    assert state_of(box, "default") == wanted
    assert state_of(box, "by-id") == wanted


def leave_branch_unheard(box, leave):
    """`leave` writes git's files itself, since git would wait for the stopped supervisor."""
    script = f"tip=$(git rev-parse HEAD); echo; read; {leave}; echo; read"
    with box.job(script) as command, stopped(box.session["pid"]):
        print(file=command.stdin, flush=True)
        command.stdout.readline()
        box.host(MINE.removeprefix("host "))


def test_a_branch_with_no_commit_keeps_its_files_if_the_person_commits_meanwhile(repository):
    box = repository
    box.host("echo kept > c.txt; git add c.txt; git commit -qm more")
    leave_branch_unheard(box, "echo ref: refs/heads/fresh > .git/HEAD")
    assert box.jail("cat c.txt; git branch --show-current").stdout == "kept\nfresh\n"


@pytest.mark.parametrize(
    "leave",
    [
        "echo $tip > .git/refs/heads/work; echo ref: refs/heads/work > .git/HEAD",
        "echo $tip > .git/HEAD",
    ],
)
def test_that_holds_if_the_jail_leaves_a_branch_just_before_the_person_commits(repository, leave):
    box = repository
    box.jail(EDIT)
    box.shadow("checkpoint", "then")
    leave_branch_unheard(box, leave)
    assert box.jail("git status -s").stdout == " M a.txt\n"
    box.shadow("fork", "by-name", "--at", "then")
    box.shadow("restore", "1")
    assert box.jail("git status -s; grep mine b.txt").stdout == " M a.txt\nmine\n"
    assert state_of(box, "default") == state_of(box, "by-name")


def test_an_apply_after_going_back_keeps_the_persons_commit(repository):
    box = repository
    for step in (EDIT, LATER, MINE, "shadow restore 1", "shadow apply --all --yes"):
        play(box, step)
    assert box.host("grep '[a-z]' a.txt; git status -s").stdout == "jail\nmine\n M a.txt\n"


def test_the_log_does_not_take_a_dropped_commit_for_a_rewrite(repository):
    box = repository
    for step in (EDIT, LATER, "git commit -qm more --allow-empty", "shadow restore 1"):
        play(box, step)
    events = [e for entry in box.log() for c in entry["changes"] for e in c.get("events", [])]
    assert events and not any(event["loses_history"] for event in events)
