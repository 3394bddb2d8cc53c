"""Random work by writers on both sides at once. Every line is unique, so none can go unnoticed.

The person's lines must stay in the project, unless the jail removed them knowingly. The jail's must
stay in the view, or else be in the log. SHADOWSH_MODEL_RUNS sets how many runs of 40 steps there
are.
"""

import itertools
import os
import re
from collections import Counter
from contextlib import ExitStack, closing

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

from shadowsh import ShadowError
from shadowsh.store.entry import is_file
from shadowsh.store.roots import Roots
from shadowsh.store.session import SessionStore

from support import Sandbox, snapshot

FILES = ["a", "b", "d/a", "d/b"]
files, places = st.sampled_from(FILES), st.sampled_from(["1", "4", "$"])
BURST = 8
TALLY, RUNS = Counter(), itertools.count()
APPENDERS = {
    "held": "exec 3>> {path} || exit; for n in {lines}; do echo $n >&3; echo $n; sleep .002; done",
    "reopened": "for n in {lines}; do echo $n >> {path} && echo $n; sleep .002; done; true",
}
appenders = st.none() | st.tuples(files, st.sampled_from(sorted(APPENDERS)))


def lines_in(text, side="[hj]"):
    return set(re.findall(rf"\b{side}\d+\b", text))


def lines_of(tree):
    return lines_in(" ".join(content.decode() for _, content in tree.values() if content))


class Writers(RuleBasedStateMachine):
    def __init__(self, root, backend):
        super().__init__()
        self.box = Sandbox(root / str(next(RUNS)), backend=backend)
        self.box.write(dict.fromkeys(FILES, "-\n" * 6))
        self.box.jail("true")
        self.session, self.jobs = self.box.api(), ExitStack()
        self.numbers = itertools.count()
        self.in_project, self.in_view, self.somewhere = set(), set(), set()
        self.host_wrote = set()  # paths
        self.has_raced = False  # then a version may have changed before it could be kept
        self.readers = []  # jobs that will write back what they have read

    def teardown(self):
        with closing(self.box):
            self.jobs.close()
            present = self.viewed() | lines_of(snapshot(self.box.project))
            self.session.stop()
            assert self.somewhere - present - self.logged() == set()

    def logged(self):
        location = self.session.location
        with closing(SessionStore(location, Roots(location.project))) as store:
            steps = [step for entry in store.history.last(None) for step in entry.steps]
            sides = [side for step in steps for side in (step.before, step.after) if is_file(side)]
            kept = filter(store.contents.has, sides)
            return lines_in(" ".join(store.contents.read(side).decode() for side in kept))

    def line(self, side):
        return f"{side}{next(self.numbers)}"

    def viewed(self, path="."):
        return lines_in(self.box.jail(f"grep -rhs '' {path}", code=None).stdout)

    def wrote(self, lines):
        self.in_project |= lines_in(" ".join(lines), "h")
        self.in_view |= lines_in(" ".join(lines), "j")
        self.somewhere |= set(lines)

    def verb(self, name, *arguments, **options):
        """Its result, or None if it was held back. It must never fail."""
        try:
            result = getattr(self.session, name)(*arguments, **options)
        except ShadowError as error:
            assert error.exit_code == 3, error
            assert self.has_raced or "too much to keep" not in error.message
            result = None
        TALLY[name, "done" if result else "refused or empty"] += 1
        if name in ("discard", "undo") or options.get("force"):
            self.in_view &= self.viewed()
        return result

    @rule(path=files, place=places, is_in_place=st.booleans())
    def host_inserts(self, path, place, is_in_place):
        line = self.line("h")
        self.host_wrote.add(path)
        save = f"cat ~/new > {path}" if is_in_place else f"mv ~/new {path}"
        script = f"sed '{place}a {line}' {path} > ~/new && grep -q {line} ~/new && {save}"
        if self.box.host(script, code=None).returncode == 0:
            self.wrote([line])

    @rule(path=st.sampled_from([*FILES, "d/c"]))
    def host_appends(self, path):
        line = self.line("h")
        self.host_wrote.add(path)
        if self.box.host(f"mkdir -p d; echo {line} >> {path}", code=None).returncode == 0:
            self.wrote([line])

    @rule(path=files, place=places)
    def jail_inserts(self, path, place):
        line = self.line("j")
        script = f"sed -i '{place}a {line}' {path} && grep -q {line} {path}"
        if self.box.jail(script, code=None).returncode == 0:
            self.wrote([line])

    @rule(path=st.sampled_from([*FILES, "d"]), then=st.sampled_from(["true", "touch", "mkdir"]))
    def jail_removes(self, path, then):
        removed = self.viewed(path)
        self.box.jail(f"rm -r {path} && {then} {path}", code=None)
        self.in_project -= removed
        self.in_view -= removed

    @precondition(lambda self: len(self.readers) < 2)
    @rule(path=files, is_background=st.booleans())
    def job_reads(self, path, is_background):
        line = self.line("j")
        script = f'old=$(cat {path}); echo; read && echo "$old\n{line}" > {path} && echo {line}'
        script = f"exec 3<&0; ({script}) <&3 &" if is_background else script
        job = self.jobs.enter_context(self.box.started("shadowsh", "-c", script, stdin=-1))
        job.stdout.readline()
        self.readers.append((job, path))

    @precondition(lambda self: self.readers)
    @rule()
    def job_writes_back(self):
        job, path = self.readers.pop(0)
        self.in_view -= self.viewed(path)  # as in bash, one job can overwrite another's work
        self.wrote(job.communicate("\n")[0].split())

    @rule(host=appenders, jail=appenders, verb=st.sampled_from(["apply", "status", "rollback"]))
    def race(self, host, jail, verb):
        self.has_raced |= bool(jail)
        self.host_wrote |= {host[0]} if host else set()
        with ExitStack() as stack:
            writers = []
            for side, shell, chosen in (("h", "bash", host), ("j", "shadowsh", jail)):
                if chosen:
                    lines = " ".join(self.line(side) for _ in range(BURST))
                    script = "echo; " + APPENDERS[chosen[1]].format(path=chosen[0], lines=lines)
                    writers.append(stack.enter_context(self.box.started(shell, "-c", script)))
            for writer in writers:
                writer.stdout.readline()
            self.verb(verb)
            for writer in writers:
                self.wrote(writer.stdout.read().split())

    @rule(
        path=st.none() | st.sampled_from(["a", "b", "d"]),
        verb=st.sampled_from(["apply", "discard"]),
    )
    def apply_or_discard(self, path, verb):
        if path is None or any(each.startswith(path) for each in self.box.changes()):
            self.verb(verb, path)

    @rule(verb=st.sampled_from(["apply", "rollback", "undo"]))
    def other_verb(self, verb):
        self.verb(verb)

    @rule()
    def undo_an_undo(self):
        undos = [e for e in self.session.log(5) if e["kind"] == "undo" and not e["reverted"]]
        if undos:
            self.verb("undo", undos[-1]["id"])

    @rule(chance=st.integers(0, 3))
    def kill_supervisor(self, chance):
        if chance == 3:
            self.box.kill_supervisor()
            self.readers.clear()
            self.box.jail("true")

    @invariant()
    def no_line_is_lost(self):
        TALLY["steps"] += 1
        project, viewed = snapshot(self.box.project), self.viewed()
        assert not [path for path in project if ".shadowsh" in path]
        assert self.in_project - lines_of(project) == set()
        assert self.in_view - viewed == set()
        changes = self.session.status()["changes"]
        conflicts = [f"{c['path']}/" for c in changes if "conflict" in c["flags"]]
        touched = [f"{path}/" for path in self.host_wrote]
        for path in conflicts:  # none is false
            assert any(path.startswith(each) or each.startswith(path) for each in touched)
        merged = {
            p: each for p, each in project.items() if not f"{p}/".startswith(tuple(conflicts))
        }
        assert self.in_project & lines_of(merged) <= viewed


@pytest.mark.long
@pytest.mark.timeout(0)
def test_no_line_of_either_side_is_lost(tmp_path, backend):
    runs = int(os.environ.get("SHADOWSH_MODEL_RUNS", 8))
    options = settings(max_examples=runs, stateful_step_count=40)
    TALLY.clear()
    run_state_machine_as_test(lambda: Writers(tmp_path, backend), settings=options)
    print(dict(TALLY))
