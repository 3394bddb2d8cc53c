"""What ten times the size costs."""

import os
import statistics
import time
from pathlib import Path

from bench.harness import row

STEPS = {
    "scan (`status`)": ("status",),
    "`diff`": ("diff",),
    "`log`": ("log",),
    "`checkpoint`": ("checkpoint", "all"),
    "`fork`": ("fork", "other"),
    "`discard`": ("discard",),
    "`undo`": ("undo",),
    "": ("discard",),
    "`restore`": ("restore", "all"),
    "`apply`": ("apply", "--all", "--yes"),
    "`apply --rollback`": ("apply", "--rollback"),
    "`gc`": ("gc", "--project", ".", "--session", "default"),
}


def _measure(bench, count, turn):
    project, found = bench.project(f"{count}-{turn}"), {}
    bench.stage(project, count)
    supervisor = Path(f"/proc/{bench.supervisor(project)}")
    for name, arguments in STEPS.items():
        os.sync()  # or only the larger set would be on the disk, where deleting costs more
        (supervisor / "clear_refs").write_text("5")  # forgets the peak
        started = time.perf_counter()
        bench.run("shadow", *arguments, cwd=project)
        seconds = time.perf_counter() - started
        found[name] = (
            seconds,
            int((supervisor / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024,
        )
    bench.run("shadow", "stop", "--all", cwd=project)
    return found


def ten_times(bench):
    turns = [[_measure(bench, count, turn) for count in (5_000, 50_000)] for turn in range(3)]
    for name in filter(None, STEPS):
        cells = []
        for which, shape in enumerate(("{:.2f} s", "{:.0f} MB")):
            small, large = (
                statistics.median(turn[size][name][which] for turn in turns) for size in (0, 1)
            )
            cells += [f"{shape.format(small)}, {shape.format(large)}", f"{large / small:.1f}"]
        row(name, *cells)
