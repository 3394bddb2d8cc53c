"""Real work, in the jail and outside it."""

import os
import shutil
import sys
import time

from bench.harness import compare, spawner, take_turns

MAKEFILE = """\
CFLAGS = -O1 -Ic/include
brotli: $(patsubst %.c,%.o,$(wildcard c/common/*.c c/dec/*.c c/enc/*.c c/tools/*.c))
\t$(CC) -o $@ $^ -lm
"""
GIGABYTE = "dd if=/dev/zero bs=1M count=1000"


def _both(bench, project, work, script, rounds, goal, tidy="true"):
    """Each side has a copy of its own. `tidy` runs before each turn, untimed."""
    places = {
        "bash": shutil.copytree(project, f"{project}-native", dirs_exist_ok=True),
        "shadowsh": project,
    }

    def prepare(shell):
        bench.run(shell, "-c", tidy, cwd=places[shell])
        bench.run("shadowsh", "-c", "true", cwd=project)  # which waits for the session's tidying up
        os.sync()

    contenders = {shell: spawner(shell, "-c", script, cwd=place) for shell, place in places.items()}
    times = take_turns(contenders, rounds, before=prepare)
    compare(work, times["shadowsh"], times["bash"], "native", goal)


def _source_of(bench, name, version):
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name]
    bench.run(*pip, "-d", name, f"{name}=={version}", cwd=bench.scratch)
    (archive,) = (bench.scratch / name).iterdir()
    bench.run("tar", "xf", archive, "--strip-components=1", cwd=archive.parent)
    return archive.parent


def real_projects(bench):
    tests = f"PYTHONPATH=src {sys.executable} -m pytest -q -W ignore"
    _both(bench, _source_of(bench, "click", "8.1.8"), "the tests of click 8.1.8", tests, 21, 1.03)
    brotli = _source_of(bench, "brotli", "1.1.0")
    (brotli / "Makefile").write_text(MAKEFILE)
    _both(bench, brotli, "building brotli 1.1.0", "make -j2", 5, 1.03, "rm -f c/*/*.o")


def many_files(bench):
    tracked = bench.project("tracked", 50_000)
    commit = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm a"
    bench.run("sh", "-c", f"git init -q && git add . && {commit} && git gc -q", cwd=tracked)
    time.sleep(1)  # git distrusts the index for files that are as new as it
    refresh = "test -e .git/fresh || { git update-index -q --refresh; touch .git/fresh; }"
    _both(bench, tracked, "warm `git status`, 50,000 files", "git status", 30, 1.4, refresh)
    project = bench.project("unpacked")
    shutil.copy(bench.archive(25_000), project / "files.tar")
    # Into a new directory each time, since ext4 is slow to reuse the inodes of deleted files.
    _both(bench, project, "unpacking 25,000 files", "tar xf files.tar -C $(mktemp -dp .)", 7, 1.4)
    _unpacking_on_a_bare_overlay(bench)


def _unpacking_on_a_bare_overlay(bench):
    """The least that any overlay adds. Mounting is not timed, and unmounting syncs nothing."""
    unpack = f"time tar xf {bench.archive(25_000)} -C $(mktemp -dp .)"
    options = "userxattr,volatile,lowerdir=lower,upperdir=upper,workdir=work"
    mount = f"mkdir lower upper work view; mount -t overlay -o {options} none view; cd view"
    times = {mount: [], ":": []}
    for turn in range(7):
        for number, (start, seconds) in enumerate(times.items()):
            os.sync()
            script = f"exec 2>&1; TIMEFORMAT=%R; {start}; {unpack} --no-same-owner"
            place = bench.project(f"bare-{turn}-{number}")
            seconds.append(float(bench.run("unshare", "-rm", "bash", "-ec", script, cwd=place)))
    compare("the same, on a bare overlay mount", times[mount], times[":"], "native")


def output(bench):
    project, file = bench.project("project"), bench.scratch / "output"
    for work, end, goal in (("a pipe", "| cat > /dev/null", 1.1), ("a file", f"> {file}", 1.5)):
        contenders = {
            shell: spawner("bash", "-c", f"{shell} -c '{GIGABYTE}' {end}", cwd=project)
            for shell in ("bash", "shadowsh")
        }
        times = take_turns(contenders, 11, before=lambda _: file.unlink(missing_ok=True))
        compare(f"1 GB through stdout, as {work}", times["shadowsh"], times["bash"], "native", goal)
