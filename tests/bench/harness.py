"""Taking turns, and printing rows of a Markdown table."""

import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

QUIET = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]


def spawner(*argv, cwd, env=(), code=0, terminal=None):
    """A function that runs the program once, with as little of our own time as can be."""
    argv, program = [*map(str, argv)], shutil.which(argv[0])
    assert program, f"{argv[0]} is not installed"
    variables = {**os.environ, **dict(env)}
    files = [(os.POSIX_SPAWN_DUP2, terminal, number) for number in range(3)] if terminal else QUIET

    def run():
        os.chdir(cwd)
        _, status = os.waitpid(os.posix_spawn(program, argv, variables, file_actions=files), 0)
        assert os.waitstatus_to_exitcode(status) == code, f"{argv} failed"

    return run


def take_turns(contenders, rounds, *, warm_up=1, before=lambda _name: time.sleep(0.002)):
    """Each one's seconds. The pause keeps one from paying for another's tidying up."""
    times = {name: [] for name in contenders}
    names = list(contenders)
    for number in range(warm_up + rounds):
        for name in names[::-1] if number % 2 else names:
            before(name)
            started = time.perf_counter()
            contenders[name]()
            times[name].append(time.perf_counter() - started)
    return {name: each[warm_up:] for name, each in times.items()}


def spread(seconds):
    """The median, with the quartiles."""
    low, median, high = statistics.quantiles(seconds, method="inclusive")
    scale, unit = (1, "s") if median >= 1 else (1000, "ms")
    digits = 2 if median * scale < 10 else 1 if median * scale < 100 else 0
    low, median, high = (f"{each * scale:.{digits}f}" for each in (low, median, high))
    return f"{median} {unit} ({low}-{high})"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def verdict(figure, goal):
    return f"{goal:g}, {'met' if figure <= goal else '**missed**'}"


def compare(work, ours, theirs, beside, goal=None):
    ratio = statistics.median(ours) / statistics.median(theirs)
    row(
        work,
        spread(ours),
        f"{beside}: {spread(theirs)}",
        f"{ratio:.2f}",
        verdict(ratio, goal) if goal else "",
    )


def fill(directory, count, size=200):
    """With small files, 100 to a directory."""
    for number in range(count):
        if number % 100 == 0:
            os.makedirs(below := f"{directory}/d{number // 10000}/d{number // 100}", exist_ok=True)
        with open(f"{below}/f{number}.txt", "w") as file:
            file.write(f"line of file {number}\n" * (size // 20))


def memory_and_ticks(pid):
    """Bytes of PSS, clock ticks of CPU, and the pids, of a process and all below it."""
    pids = [pid]
    for each in pids:
        for task in Path(f"/proc/{each}/task").iterdir():
            pids += map(int, (task / "children").read_text().split())
    memory = ticks = 0
    for each in pids:
        fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
        try:
            memory += (
                int(Path(f"/proc/{each}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
                << 10
            )
        except PermissionError:  # a cell's init; its RSS is an upper bound
            memory += int(fields[21]) * os.sysconf("SC_PAGESIZE")
    return memory, ticks, pids


class Bench:
    def __init__(self, scratch, chart):
        self.scratch, self.chart = scratch, chart

    def project(self, name, files=0):
        (path := self.scratch / name).mkdir()
        fill(path, files)
        return path

    def archive(self, count):
        if not (path := self.scratch / f"{count}.tar").exists():
            fill(self.scratch / f"source{count}/new", count)
            self.run("tar", "cf", path, "new", cwd=self.scratch / f"source{count}")
        return path

    def stage(self, project, count):
        with open(self.archive(count)) as archive:
            self.run("shadowsh", "-c", "tar x", cwd=project, stdin=archive)
        self.run("shadow", "status", cwd=project)

    def run(self, *argv, cwd, stdin=subprocess.DEVNULL):
        return subprocess.run(argv, cwd=cwd, stdin=stdin, stdout=subprocess.PIPE, check=True).stdout

    def supervisor(self, project):
        sessions = json.loads(self.run("shadow", "sessions", "--json", cwd=project))["sessions"]
        return next(each["pid"] for each in sessions if each["project"] == str(project))
