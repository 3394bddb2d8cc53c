"""Random work on both sides, against a model made of two plain directories.

The project's `x` is a directory, or else a link to a second root on another file system.
SHADOWSH_MODEL_RUNS sets how many runs of 40 steps there are.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support import remove_tree, snapshot, wait_until

names = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)
paths = names | names.map("x/{}".format)
# Each is a script, and the paths that it may touch.
edits = st.one_of(
    st.builds(
        lambda p, n: (f"mkdir -p $(dirname {p}); echo {n} > {p}", [p]), paths, st.integers(0, 3)
    ),
    st.builds(lambda p: (f"echo more >> {p}", [p]), paths),
    st.builds(lambda p: (f"test -f {p} && sed -i s/^/x/ {p}", [p]), paths),
    st.builds(lambda p: (f"mkdir -p {p}", [p]), paths),
    st.builds(lambda p: (f"rm -rf {p}", [p]), paths),
    st.builds(lambda p, q: (f"mv -T {p} {q}", [p, q]), paths, paths),
    st.builds(lambda p: (f"ln -sT /proc/none {p}", [p]), paths),
    st.builds(lambda p, m: (f"chmod {m} {p}", [p]), paths, st.sampled_from([700, 755])),
)
LISTING = """for top in . x; do (cd $top
    find . -mindepth 1 -name x -prune -o -printf '%p %M %l\\n'; grep -r --exclude-dir=x '' .
) | sort; done"""
START = "rm -rf a b c; mkdir -p a/a b; echo 1 > a/a/a; echo 2 > a/b; echo 3 > c"


def is_within(path, top):
    return f"{path}/".startswith(f"{top}/")


def mirror(source, target):
    remove_tree(target)
    shutil.copytree(source, target, symlinks=True)


def differences(one, other):
    one, other = snapshot(one), snapshot(other)
    return {path for path in {*one, *other} if one.get(path) != other.get(path)}


def overlap(paths, others):
    return any(is_within(p, o) or is_within(o, p) for p in paths for o in others)


class Kept(NamedTuple):
    """A checkpoint, an entry of the log or a fork, with the view that it stands for."""

    kind: str
    name: str
    view: Path


class Session(RuleBasedStateMachine):
    steps = 0

    def __init__(self, box):
        super().__init__()
        self.box, self.holders = box, ExitStack()
        box.shadow("discard")
        box.host(f"{START}; cd x; {START}")
        self.host, self.view = (Path(tempfile.mkdtemp(dir=box.root)) for _ in range(2))
        for directory in (self.host, self.view):
            box.host(f"{START}; mkdir x; cd x; {START}", cwd=directory)
        self.undoable = []  # earlier views
        self.applies = []  # earlier projects
        self.kept = []

    def teardown(self):
        self.holders.close()
        self.let_go(self.kept)
        for directory in (self.host, self.view, *self.undoable, *self.applies):
            remove_tree(directory)

    def staged(self):
        return differences(self.host, self.view)

    def let_go(self, kept):
        for each in list(kept):
            self.kept.remove(each)
            remove_tree(each.view)
            if each.kind == "checkpoint":
                self.box.shadow("checkpoint", "--remove", each.name)
            elif each.kind == "fork":
                self.box.shadow("sessions", "--remove", each.name, "--yes")

    def of_kind(self, *kinds):
        return [each for each in self.kept if each.kind in kinds]

    def changes(self):
        """Each with its paths as the model has them."""
        x = os.path.relpath(self.box.elsewhere or self.box.project / "x", self.box.project)
        return [
            change | {key: change[key].replace(x, "x") for key in ("path", "from") if key in change}
            for change in self.box.changes().values()
        ]

    def copy(self, directory):
        kept = self.box.root / f"kept-{os.urandom(6).hex()}"
        return shutil.copytree(directory, kept, symlinks=True)

    def forget(self, stack):
        while stack:
            remove_tree(stack.pop())

    def changing_the_view(self, change):
        before = self.copy(self.view)
        change()
        if snapshot(before) == snapshot(self.view):
            remove_tree(before)
        else:
            self.undoable.append(before)

    @rule(edit=edits)
    def jail_edit(self, edit):
        self.box.jail(edit[0], code=None)
        self.changing_the_view(lambda: self.box.host(edit[0], cwd=self.view, code=None))

    @rule(edit=edits)
    def host_edit(self, edit):
        script, touched = edit
        if overlap(self.staged(), touched):
            return  # merges and conflicts have tests of their own
        self.let_go(e for e in self.kept if overlap(differences(self.host, e.view), touched))
        for directory in (self.box.project, self.host, self.view, *(e.view for e in self.kept)):
            self.box.host(script, cwd=directory, code=None)
        self.forget(self.undoable)
        self.forget(self.applies)

    @rule(top=st.sampled_from([None, "a", "b", "c", "x"]))
    def apply(self, top):
        changes = self.changes()
        renames = [(c["path"][0], c["from"][0]) for c in changes if "from" in c]
        if not any(top in (None, p[0]) for p in self.staged()) or (top and any(map(len, renames))):
            return
        self.let_go(self.kept)
        self.box.apply((top == "x" and self.box.elsewhere) or top or "--all")
        self.applies.append(self.copy(self.host))
        for name in top or "abcx":
            subprocess.run(
                ["sh", "-c", f"rm -rf {name}; cp -a {self.view}/{name} . 2>&-"], cwd=self.host
            )

    @precondition(lambda self: self.applies)
    @rule()
    def rollback(self):
        self.let_go(self.kept)
        self.box.shadow("apply", "--rollback")
        mirror(self.applies[-1], self.host)
        remove_tree(self.applies.pop())

    @rule()
    def discard(self):
        self.box.shadow("discard")
        self.changing_the_view(lambda: mirror(self.host, self.view))

    @precondition(lambda self: self.undoable)
    @rule()
    def undo(self):
        self.box.shadow("undo")
        mirror(self.undoable[-1], self.view)
        remove_tree(self.undoable.pop())

    @precondition(lambda self: self.undoable)
    @rule()
    def undo_and_undo_that(self):
        self.box.shadow("undo")
        self.box.shadow("undo", str(self.box.log()[-1]["id"]))

    @rule(path=paths, script=st.sampled_from(["echo file > {}", "ln -s /proc/none {}"]))
    def replace_a_directory_that_the_host_adds_to(self, path, script):
        """And discard, which must uncover the host's addition."""
        is_directory = (self.host / path).is_dir() and not (self.host / path).is_symlink()
        if self.staged() or not is_directory or os.path.lexists(self.host / path / "c"):
            return
        self.let_go(self.kept)
        self.box.jail(f"rm -r {path}; {script.format(path)}")
        for directory in (self.box.project, self.host, self.view):
            self.box.host(f"echo added > {path}/c", cwd=directory)
        assert "conflict" in next(c for c in self.changes() if c["path"] == path)["flags"]
        self.box.shadow("discard")
        self.forget(self.undoable)
        self.forget(self.applies)

    @rule(is_named=st.booleans())
    def checkpoint(self, is_named):
        if is_named:
            self.box.shadow("checkpoint", name := f"c{os.urandom(4).hex()}")
        else:
            name = str(self.box.log()[-1]["id"])
        self.kept.append(Kept("checkpoint" if is_named else "entry", name, self.copy(self.view)))

    @precondition(lambda self: self.of_kind("checkpoint", "entry"))
    @rule(choice=st.randoms())
    def restore(self, choice):
        kept = choice.choice(self.of_kind("checkpoint", "entry"))
        self.box.shadow("restore", kept.name)
        self.changing_the_view(lambda: mirror(kept.view, self.view))

    @precondition(lambda self: len(self.of_kind("fork")) < 2)
    @rule(choice=st.randoms())
    def fork(self, choice):
        at = choice.choice([None, *self.of_kind("checkpoint", "entry")])
        name = f"f{os.urandom(4).hex()}"
        self.box.shadow("fork", name, *(["--at", at.name] if at else []))
        self.kept.append(Kept("fork", name, self.copy(at.view if at else self.view)))

    @precondition(lambda self: self.of_kind("fork"))
    @rule(choice=st.randoms(), edit=edits, is_killed=st.booleans())
    def work_in_a_fork(self, choice, edit, is_killed):
        fork, script = choice.choice(self.of_kind("fork")), f"{{ {edit[0]}; }} 2>&-; {LISTING}"
        seen = self.box.jail(script, env={"SHADOWSH_SESSION": fork.name})
        assert seen.stdout == self.box.host(script, cwd=fork.view).stdout
        if is_killed:
            self.box.kill_supervisor(fork.name)

    @precondition(lambda self: self.of_kind("checkpoint", "fork"))
    @rule()
    def forget_the_history(self):
        self.box.shadow("gc", "--keep-days", "0", "--session", "default")
        self.let_go(self.of_kind("entry"))
        self.forget(self.undoable)
        self.forget(self.applies)

    @rule(path=paths)
    def hold(self, path):
        script = f"cd {path} || exec < {path}; echo; exec sleep 1000"
        self.holders.enter_context(self.box.started("shadowsh", "-c", script)).stdout.readline()

    @rule(chance=st.integers(0, 2))
    def kill_supervisor(self, chance):
        if chance == 2:
            self.box.kill_supervisor("default")

    @invariant()
    def matches_the_model(self):
        Session.steps += 1
        for top in (".", "x"):
            real, model = (
                snapshot(each / top, skip=["x"]) for each in (self.box.project, self.host)
            )
            assert real == model
        seen = self.box.jail(LISTING)
        if "is stale" in seen.stderr:  # the one case that cannot be repaired while it is held
            self.holders.close()
            wait_until(lambda: not self.box.jail("true").stderr)
            seen = self.box.jail(LISTING)
        assert (seen.stdout, seen.stderr) == (self.box.host(LISTING, cwd=self.view).stdout, "")

    @rule()
    def status(self):
        listed = {c[key] for c in self.changes() for key in ("path", "from") if key in c}
        assert listed == self.staged()


@pytest.mark.long
@pytest.mark.timeout(0)
@pytest.mark.parametrize("roots", [1, 2])
def test_the_view_and_the_project_follow_the_model(box, roots):
    if roots == 2:
        (box.project / "x").symlink_to(box.add_root_elsewhere())
    else:
        (box.project / "x").mkdir()
    runs = int(os.environ.get("SHADOWSH_MODEL_RUNS", 4))
    options = settings(max_examples=runs, stateful_step_count=40)
    Session.steps = 0
    run_state_machine_as_test(lambda: Session(box), settings=options)
    print(f"{Session.steps} steps")
