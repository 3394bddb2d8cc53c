"""What one short command costs."""

import itertools
import json
import os
import shutil
import statistics
import sys
from pathlib import Path

from bench.chart import draw
from bench.harness import compare, row, spawner, spread, take_turns

TRUE = ("/bin/bash", "-c", "true")
SYSTEM = [
    path for path in ("/usr", "/lib", "/lib64", "/bin", "/etc", "/dev") if Path(path).exists()
]
BWRAP = "bwrap --unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc"
NO_GOAL = ("bash", "shadowsh", "nono (Landlock only)")


def _sandlock(project, **staging):
    from sandlock import Sandbox

    def run():
        assert (
            Sandbox(fs_readable=SYSTEM, fs_writable=[str(project)], **staging)
            .run(list(TRUE))
            .success
        )

    return run


def _nono(project):
    from nono_py import AccessMode, CapabilitySet, sandboxed_exec

    rights = CapabilitySet()
    for path in SYSTEM:
        rights.allow_path(path, AccessMode.READ)
    rights.allow_path(str(project), AccessMode.READ_WRITE)
    rights.block_network()

    def run():
        assert sandboxed_exec(rights, list(TRUE), cwd=str(project)).exit_code == 0

    return run


def beside_peers(bench):
    project, settings = bench.project("project"), bench.scratch / "srt.json"
    files = {"allowWrite": ["."], "denyRead": [], "denyWrite": []}
    settings.write_text(
        json.dumps({"filesystem": files, "network": {"allowedDomains": [], "deniedDomains": []}})
    )
    (codex,) = Path(shutil.which("codex")).resolve().parents[1].glob("**/vendor/*/bin/codex")
    bound = ("--tmpfs", "/tmp", "--bind", project, project)
    quick = {
        "bash": spawner(*TRUE, cwd=project),
        "shadowsh": spawner("shadowsh", *TRUE[1:], cwd=project),
        "nono (Landlock only)": _nono(project),
        "bubblewrap": spawner(*BWRAP.split(), *bound, *TRUE, cwd=project),
        "sandlock": _sandlock(project),
        "sandlock, staged": _sandlock(project, workdir=str(project)),
    }
    home = {"CODEX_HOME": str(bench.project("codex"))}
    slow = {
        "Codex": spawner(codex, "sandbox", "-P", ":workspace", "--", *TRUE, cwd=project, env=home),
        "srt": spawner("srt", "-s", settings, "--", *TRUE, cwd=project),
    }
    times = {name: [] for name in quick | slow}
    for _, (contenders, rounds) in itertools.product(range(25), ((quick, 40), (slow, 1))):
        for name, seconds in take_turns(contenders, rounds).items():
            times[name] += seconds
    ratios = {
        name: statistics.median(each) / statistics.median(times["bash"])
        for name, each in times.items()
    }
    for name in sorted(times, key=ratios.get):
        row(name, spread(times[name]), f"{ratios[name]:.2f}")
    fastest = min(ratios.keys() - NO_GOAL, key=ratios.get)
    compare("warm `shadowsh -c true`", times["shadowsh"], times["bash"], "bash", 1.8)
    compare("the same", times["shadowsh"], times[fastest], fastest, 0.6)
    if bench.chart:
        bench.chart.write_text(draw(ratios))


def at_each_size(bench):
    empty, large = bench.project("empty"), bench.project("large", 100_000)
    bench.stage(large, 50_000)
    for work, script, goal in (
        ("`true`, with 100,000 files and 50,000 staged", "true", 1.15),
        ("writing one file, there", "echo $SRANDOM > one", 1.5),
    ):
        contenders = {each: spawner("shadowsh", "-c", script, cwd=each) for each in (empty, large)}
        times = take_turns(contenders, 500, warm_up=20)
        compare(work, times[large], times[empty], "in an empty project", goal)
    contenders = {
        "run": spawner("shadow", "run", "--", "true", cwd=empty),
        "summary": spawner("shadow", "run", "--", "sh", "-c", "echo $$ > one", cwd=empty),
        "python": spawner(sys.executable, "-c", "pass", cwd=empty),
    }
    times = take_turns(contenders, 200, warm_up=5)
    for name, work in (
        ("run", "warm `shadow run -- true`"),
        ("summary", "one with a change to tell"),
    ):
        compare(work, times[name], times["python"], "`python -c pass`", 2)


def on_a_terminal(bench):
    project, (_, terminal) = bench.project("project"), os.openpty()
    for script, rounds, goal in (
        ("true", 1000, 3),
        ("sleep .03", 100, None),
        ("sleep .2", 30, None),
    ):
        contenders = {
            shell: spawner(shell, "-c", script, cwd=project, terminal=terminal)
            for shell in ("bash", "shadowsh")
        }
        times = take_turns(contenders, rounds, warm_up=5)
        compare(f"`{script}`, on a terminal", times["shadowsh"], times["bash"], "bash", goal)


def first_command(bench):
    empty, large = bench.project("empty"), bench.project("large", 100_000)

    def forget(_name):
        bench.run("shadow", "stop", "--all", cwd=empty)
        shutil.rmtree(bench.scratch / "state/shadowsh/sessions", ignore_errors=True)

    contenders = {each: spawner("shadowsh", "-c", "true", cwd=each) for each in (empty, large)}
    contenders["python"] = spawner(sys.executable, "-c", "pass", cwd=empty)
    contenders["find"] = spawner("find", ".", "-ls", cwd=large)
    times = take_turns(contenders, 15, before=forget)
    compare("first command of a new session", times[empty], times["python"], "`python -c pass`", 10)
    extra = [each - statistics.median(times[empty]) for each in times[large]]
    compare("what 100,000 files add to that", extra, times["find"], "`find . -ls`", 2)


def staged_home(bench):
    home = bench.project("home", 500_000)
    (project := home / "project").mkdir()
    in_home = {"cwd": project, "env": {"HOME": str(home)}}

    def forget(_name):
        bench.run("shadow", "stop", "--all", cwd=project)
        shutil.rmtree(bench.scratch / "state/shadowsh/sessions", ignore_errors=True)

    first = spawner("shadow", "run", "--quiet", "--also", home, "--", "true", **in_home)
    contenders = {"first": first, "find": spawner("find", home, **in_home)}
    contenders["plain"] = spawner("shadow", "run", "--quiet", "--also", project, "true", **in_home)
    times = take_turns(contenders, 9, before=forget)
    work = "first command with `--also ~`, and 500,000 files there"
    compare(work, times["first"], times["find"], "`find ~`", 2)
    extra = [each - statistics.median(times["plain"]) for each in times["first"]]
    compare("what home adds to that", extra, times["find"], "`find ~`")
    forget(None)
    first()
    other = {"HOME": str(home), "SHADOWSH_SESSION": "without"}
    contenders = {
        "with": spawner("shadowsh", "-c", "true", **in_home),
        "without": spawner("shadowsh", "-c", "true", cwd=project, env=other),
    }
    times = take_turns(contenders, 500)
    compare("`true` after that", times["with"], times["without"], "without `--also`", 1.15)
