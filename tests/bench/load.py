"""A session at rest, and sessions under load."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from bench.harness import memory_and_ticks, row, verdict


def idle(bench):
    project = bench.project("project", 1000)
    bench.run("shadowsh", "-c", "touch a", cwd=project)
    bench.run("shadow", "diff", cwd=project)
    pid = bench.supervisor(project)
    time.sleep(5)
    _, before, _ = memory_and_ticks(pid)
    time.sleep(10)
    memory, after, _ = memory_and_ticks(pid)
    used = f"{memory / 1e6:.0f} MB PSS; {after - before} ticks of CPU in 10 s"
    row("an idle session", used, "", "", verdict(memory / 1e6, 30))


def _footprint(pid):
    time.sleep(3)
    memory, _, pids = memory_and_ticks(pid)
    descriptors, threads = (len(os.listdir(f"/proc/{pid}/{name}")) for name in ("fd", "task"))
    counts = f"{descriptors} descriptors, {threads} threads, {len(pids)} processes"
    return f"{counts}, {memory / 1e6:.0f} MB"


def _echo_all(bench, projects, count):
    """Returns how many answers were not the command's own."""

    def is_wrong(number):
        script = f"echo {number}; echo {number} > f{number % 10}"
        project = projects[number % len(projects)]
        return bench.run("shadowsh", "-c", script, cwd=project) != b"%d\n" % number

    with ThreadPoolExecutor(64) as clients:
        return sum(clients.map(is_wrong, range(count)))


def under_load(bench):
    project = bench.project("one")
    wrong = _echo_all(bench, [project], 2_000)
    pid = bench.supervisor(project)
    row("64 clients, after 2,000 commands", f"{wrong} wrong", _footprint(pid))
    wrong = _echo_all(bench, [project], 20_000)
    row("after 20,000 more", f"{wrong} wrong", _footprint(pid))
    projects = [bench.project(f"side{number}") for number in range(30)]
    wrong = _echo_all(bench, projects, 3_000)
    row(
        "30 sessions, 3,000 commands",
        f"{wrong} wrong",
        f"each {_footprint(bench.supervisor(projects[-1]))}",
    )
