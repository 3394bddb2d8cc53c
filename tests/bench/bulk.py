"""Listing, comparing, applying and discarding many files, beside the native tools.

Each verb is called in this process, which leaves out the start of its client.
"""

import itertools
import os
import statistics
import time
from contextlib import redirect_stdout

from shadowsh.cli.dispatch import dispatch

from bench.harness import compare, row, spawner, spread, take_turns, verdict

STAGED, LINES = 10_000, 300_000


def _verb(*arguments, cwd):
    def run():
        os.chdir(cwd)
        with open(os.devnull, "w") as nothing, redirect_stdout(nothing):
            assert dispatch([*arguments]) == 0

    return run


def _git_diff(old, new, cwd):
    return spawner("git", "diff", "--no-index", old, new, cwd=cwd, code=1)


def _reading(bench):
    project, source = bench.project("listed"), bench.scratch / f"source{STAGED}"
    bench.stage(project, STAGED)
    contenders = {
        "status": _verb("status", cwd=project),
        "find": spawner("find", ".", "-ls", cwd=source),
        "diff": _verb("diff", cwd=project),
        "git": _git_diff(bench.project("empty"), ".", source),
    }

    def edit(_name):  # so that no answer can be the one before
        bench.run("shadowsh", "-c", "echo >> new/d0/d0/f1.txt", cwd=project)

    times = take_turns(contenders, 15, before=edit)
    compare(f"`status`, {STAGED:,} staged", times["status"], times["find"], "`find -ls`", 2)
    compare(f"`diff`, {STAGED:,} staged", times["diff"], times["git"], "`git diff --no-index`", 1.5)


def _long_file(bench):
    project = bench.project("long")
    (project / "file").write_text("".join(f"line {number}\n" for number in range(LINES)))
    edit = "sed -e '1000s/$/!/' -e '290000s/$/!/'"
    bench.run("sh", "-ec", f'{edit} file > ../edited; shadowsh -c "{edit} -i file"', cwd=project)
    contenders = {
        "ours": _verb("diff", cwd=project),
        "git": _git_diff("file", "../edited", project),
    }
    times = take_turns(contenders, 15)
    work = f"`diff` of two lines in a file of {LINES:,}"
    compare(work, times["ours"], times["git"], "`git diff --no-index`", 2)


def writing(bench):
    bench.archive(STAGED)
    numbers, next_turn, copy = itertools.count(), {}, f"cp -a ../source{STAGED}/new ."

    def prepare(name):
        place = bench.project(f"turn{next(numbers)}")
        if name == "cp":
            next_turn[name] = spawner("sh", "-c", f"{copy} && sync", cwd=place)
        elif name == "rm":
            bench.run(*copy.split(), cwd=place)
            next_turn[name] = spawner("sh", "-c", "rm -r new && sync", cwd=place)
        else:
            bench.stage(place, STAGED)
            next_turn[name] = _verb(name, "--yes", *["--all"] * (name == "apply"), cwd=place)
        time.sleep(1)
        os.sync()

    names = ("apply", "cp", "discard", "rm")
    times = take_turns({n: lambda n=n: next_turn[n]() for n in names}, 7, before=prepare)
    work = f"`apply` of {STAGED:,} files, durable"
    compare(work, times["apply"], times["cp"], "`cp -a` and `sync`", 1.5)
    compare("`discard` of as many", times["discard"], times["rm"], "`rm -r` and `sync`", 1)


def reading(bench):
    _reading(bench)
    _long_file(bench)
    project = bench.project("large")
    bench.stage(project, 50_000)
    seconds = take_turns({"": spawner("shadow", "status", cwd=project)}, 7)[""]
    work = "`shadow status`, 50,000 staged, with its start"
    row(work, spread(seconds), "", "", verdict(statistics.median(seconds), 1))
