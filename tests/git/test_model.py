"""Random work with real git on both sides, with every kind of apply, rollbacks and kills.

SHADOWSH_MODEL_RUNS sets the number of seeds. Each makes STEPS steps.
"""

import json
import os
import random
from collections import defaultdict

import pytest
from tripwire import install_tripwire

from git.repositories import has_reftable

STEPS = 50
RUNS = int(os.environ.get("SHADOWSH_MODEL_RUNS", "4"))
FORMATS = ["", "--object-format=sha256", "", "--ref-format=reftable" * has_reftable()]

# Each may fail, as git's commands do. None leaves a merge or a rebase half done.
WORK = {
    "echo $N > $N; git add $N; git commit -qm $N": 10,
    "sed -i 1s/.*/$N/ shared; git commit -qm $N shared": 2,
    "echo $N > $N; git add $N": 1,
    "echo $N >> notes-$WHO": 2,
    "git commit -qam $N": 2,
    "git commit -q --amend -m $N": 2,
    "git branch $B": 2,
    "git branch -qD $B": 1,
    "git switch -q $B || git switch -qc $B": 3,
    "git switch -q main": 3,
    "git rebase -q $B || git rebase --abort": 2,
    "git rebase -q shadowsh/main || git rebase --abort": 1,
    "git merge -q --no-edit $B || git merge --abort": 1,
    "echo $N >> notes-$WHO; git stash -q -m $N": 2,
    "git stash pop -q || git reset -q --hard": 1,
    "git tag $N": 1,
    "git tag -fam $N latest": 1,
    "git gc -q --prune=now": 2,
    "git reflog expire --expire=now --all --exclude=refs/stash; git gc -q --prune=now": 1,
    "git worktree add -q -b $N trees/$WHO": 1,
    "cd trees/$WHO && echo $N > $N && git add $N && git commit -qm $N": 1,
    "git worktree remove --force trees/$WHO": 1,
}
APPLIES = ["--all", "--all", "--all --rebase", "--all --force", "--branch $N", ".git", "notes-jail"]
# Prints each ref and HEAD with the commits that it reaches.
REACHED = """
    for tip in $(git for-each-ref --format='%(refname)') $(git stash list --format=%H) \
        $(git worktree list --porcelain | sed -n 's/^HEAD //p')
    do echo $tip $(git rev-list $tip --); done
"""
JOB = """
    while [ ! -e /tmp/stop ] && [ $((count += 1)) -le 200 ]; do
        git commit -q --allow-empty -m job-$count; sleep 0.02
    done > /dev/null 2>&1
    touch /tmp/stopped
"""


def reached(listing):
    return {tip: set(commits) for tip, *commits in map(str.split, listing.splitlines())}


def all_of(by_tip):
    return set().union(*by_tip.values())


class Model:
    """Tracks which commits may leave the person's refs, and checks that no other does."""

    def __init__(self, box, seed):
        self.box, self.random, self.fuse = box, random.Random(seed), install_tripwire(box)
        self.dropped = set()  # by the jail, from one of its refs
        self.landed = set()  # by an apply, and so a rollback's to take back
        self.has_job, self.number, self.outcomes = False, 0, defaultdict(int)
        box.write({"shared": "1\n2\n3\n", "notes-jail": "", "notes-host": ""})
        box.write({".gitignore": "trees\n"})
        box.host(f"git init -q -b main {FORMATS[seed % 4]}; git add .; git commit -qm first")
        # A newer git repacks in the background after a commit, and fsck trips over that.
        box.host("git config gc.autoDetach false")

    def _variables(self, who):
        self.number += 1
        return f"WHO={who} N={who}{self.number} B={self.random.choice(['main', 'one', 'two'])}"

    def _script(self, who):
        (work,) = self.random.choices(list(WORK), WORK.values())
        print(script := f"({self._variables(who)}; {work})")
        return script + " >&2"

    def host_commits(self):
        return all_of(reached(self.box.host(f"git fsck --no-dangling >&2 && {REACHED}").stdout))

    def work_on_the_host(self):
        added = "git diff --cached --name-only"
        before = self.box.jail(added).stdout.split()
        self.box.host(self._script("host"), code=None)
        now = self.box.jail(added).stdout.split()
        if not self.has_job:  # whose commits change what counts as added
            assert set(now) - set(before) <= set(self.box.host(added).stdout.split())

    def work_in_the_jail(self):
        script = f"{REACHED} echo ==; {self._script('jail')}; {REACHED}"
        before, after = map(reached, self.box.jail(script).stdout.split("==\n"))
        for tip, commits in before.items():
            self.dropped |= commits - after.get(tip, set())

    def _write(self, *arguments):
        """Returns the commits that have left the person's refs, and the outcome unless killed."""
        before = self.host_commits()
        if self.random.random() < 0.3:
            self.fuse.write_text(f"kill {self.random.randrange(30)}")
        print("shadow apply", *arguments, self.fuse.exists() and self.fuse.read_text())
        is_armed = self.fuse.exists()
        result = self.box.apply(*arguments, "--json", code=None)
        was_killed = is_armed and not self.fuse.exists()
        self.fuse.unlink(missing_ok=True)
        print(result.returncode, result.stderr)
        assert result.returncode in ((1,) if was_killed else (0, 3))
        self.outcomes["killed" if was_killed else result.returncode] += 1
        if was_killed:
            self.has_job = False
            self.host_commits()  # sound even before the recovery
            self.box.changes()
        after = self.host_commits()
        self.landed |= after - before
        outcome = json.loads(result.stdout or "{}") | {"code": result.returncode}
        return before - after, None if was_killed else outcome

    def apply(self):
        self.number += 1
        form = self.random.choice(APPLIES).replace("$N", f"landed{self.number}")
        commits = self.box.json("status")["commits"]
        lost, outcome = self._write(*form.split())
        assert lost <= self.dropped
        if outcome and lost:
            events = [event for change in outcome["applied"] for event in change.get("events", ())]
            assert any(event["loses_history"] for event in events)
        if outcome and outcome["code"] == 0 and form in ("--all", "--all --force"):
            assert {commit["id"] for commit in commits} <= self.host_commits()
            assert self.has_job or not self.box.json("status")["commits"]

    def roll_back(self):
        lost, _ = self._write("--rollback")
        assert lost <= self.landed

    def discard(self):
        print("shadow discard")
        self.stop_the_job()
        self.box.shadow("discard")
        state = f"{REACHED} git status --porcelain --branch"
        assert self.box.jail(state).stdout == self.box.host(state).stdout

    def stop_the_job(self):
        if self.has_job:
            self.box.jail("touch /tmp/stop; until [ -e /tmp/stopped ]; do sleep 0.01; done")
        self.has_job = False

    def start_or_stop_a_job(self):
        print("job", not self.has_job)
        if self.has_job:
            return self.stop_the_job()
        self.box.jail(f"rm -f /tmp/stop /tmp/stopped; ({JOB}) &")
        self.has_job = True
        return None

    def weights(self):
        return {
            self.work_in_the_jail: 20,
            self.work_on_the_host: 12,
            self.apply: 10,
            self.roll_back: 3,
            self.discard: 1,
            self.start_or_stop_a_job: 8 if self.has_job else 1,
        }

    def step(self):
        weights = self.weights()
        self.random.choices(list(weights), weights.values())[0]()
        self.host_commits()
        if not self.has_job:
            self.box.jail("git fsck --no-dangling --no-reflogs")


class Rewinding(Model):
    """With checkpoints. A restore must give what a new session gets from the same checkpoint."""

    STATE = f"{REACHED} git status --porcelain --branch; git diff HEAD; git diff --cached"

    def __init__(self, box, seed):
        super().__init__(box, seed)
        self.checkpoints = {}  # the jail's state; None once the person may have changed something

    def work_on_the_host(self):
        self.checkpoints = dict.fromkeys(self.checkpoints)
        super().work_on_the_host()

    def _write(self, *arguments):
        self.checkpoints = dict.fromkeys(self.checkpoints)
        return super()._write(*arguments)

    def states(self):
        return self.box.host(self.STATE).stdout, self.box.jail(self.STATE).stdout

    def checkpoint(self):
        print("shadow checkpoint", name := f"c{len(self.checkpoints)}")
        self.checkpoints[name] = self.states()[1]
        self.box.shadow("checkpoint", name)

    def restore(self):
        print("shadow restore", name := self.random.choice(list(self.checkpoints)))
        before = self.states()
        entry = self.box.api().restore(name)
        after = self.states()
        assert after[0] == before[0]
        assert self.checkpoints[name] in (None, after[1])
        self.box.shadow("fork", twin := f"twin{entry['id']}", "--at", name)
        assert self.box.jail(self.STATE, env={"SHADOWSH_SESSION": twin}).stdout == after[1]
        self.box.shadow("stop", "--session", twin)
        if self.random.random() < 0.3:
            print("shadow undo")
            self.box.shadow("undo", str(entry["id"]))
            assert self.states() == before

    def weights(self):
        own = {self.checkpoint: 5, self.restore: 8 * bool(self.checkpoints)}
        return super().weights() | own | {self.start_or_stop_a_job: 0, self.apply: 4}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(RUNS // 2))
def test_a_restore_keeps_both_sides_commits(box, seed):
    model = Rewinding(box, seed)
    for _ in range(STEPS):
        model.step()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(RUNS))
def test_no_commit_is_lost_and_the_repository_stays_sound(box, seed):
    model = Model(box, seed)
    for _ in range(STEPS):
        model.step()
    print("outcomes", dict(model.outcomes))
