"""Forks and checkpoints, beside a git worktree and a plain copy."""

import itertools

from bench.harness import compare, spawner, take_turns

FILES, STAGED = 50_000, 25_000


def _numbered(script, cwd):
    """A function that runs a script, each time with the next number as $0."""
    numbers = itertools.count()
    return lambda: spawner("sh", "-ec", script, next(numbers), cwd=cwd)()


def _fork_beside_worktree(bench):
    project = bench.project("large", FILES)
    identity = "-c user.name=A -c user.email=a@example.com -c gc.auto=0"
    setup = f"git init -q; git add -A; git {identity} commit -qm first; git gc -q; shadowsh -c true"
    bench.run("sh", "-ec", setup, cwd=project)
    contenders = {
        "ours": _numbered("shadow fork f$0; SHADOWSH_SESSION=f$0 shadowsh -c true", project),
        "git": _numbered("git worktree add -q --detach ../w$0", project),
    }

    def settle(_name):
        bench.run("sh", "-ec", "sync; shadow status", cwd=project)

    times = take_turns(contenders, 5, before=settle)
    work = f"a fork and its first command, {FILES:,} files"
    compare(work, times["ours"], times["git"], "`git worktree add`", 0.5)


def _with_files_staged(bench):
    """Each round has a new project, so that the store has none of the contents."""
    bench.archive(STAGED)
    times = {}
    for number in range(4):
        steps = {"copy": ("", f"cp -a ../source{STAGED}/new ../copy{number}")}
        one, other = (bench.project(f"{name}{number}") for name in ("one", "other"))
        for project in (one, other):
            bench.stage(project, STAGED)
        steps |= {
            "first": ("", "shadow checkpoint a"),
            "further": ("shadowsh -c 'echo >> new/d0/d0/f1.txt'", "shadow checkpoint b"),
            "fork": ("", f"shadow fork f --project {other}"),
            "start": ("", f"shadow run -q --session f --project {other} -- true"),
        }
        for name, (before, script) in steps.items():
            bench.run("sh", "-ec", f"{before or 'true'}; sync", cwd=one)
            timed = take_turns({name: spawner("sh", "-ec", script, cwd=one)}, 1, warm_up=0)
            times.setdefault(name, []).extend(timed[name])
        bench.run("shadow", "stop", "--all", cwd="/")
    for name, work, goal in (
        ("first", f"a first checkpoint, {STAGED:,} staged", 1.5),
        ("further", "a further one, after one edit", 0.15),
        ("fork", "a fork of as many", 1.5),
        ("start", "that fork's first command", None),
    ):
        compare(work, times[name], times["copy"], "`cp -a`", goal)


def forks_and_checkpoints(bench):
    _fork_beside_worktree(bench)
    _with_files_staged(bench)
