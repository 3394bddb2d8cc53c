"""Times shadowsh beside bare programs and other sandboxes, which take turns in one run."""

import argparse
import os
import tempfile
from pathlib import Path

from bench import (
    attempts,
    bulk,
    commands,
    credentials,
    interactive,
    landing,
    load,
    network,
    scale,
    states,
    waiting,
    work,
)
from bench.harness import Bench

SECTIONS = {
    "peers": commands.beside_peers,
    "commands": commands.at_each_size,
    "pty": commands.on_a_terminal,
    "start": commands.first_command,
    "home": commands.staged_home,
    "work": work.real_projects,
    "files": work.many_files,
    "output": work.output,
    "reading": bulk.reading,
    "writing": bulk.writing,
    "waiting": waiting.beside_bookkeeping,
    "git": landing.one_commit,
    "forks": states.forks_and_checkpoints,
    "idle": load.idle,
    "attempts": attempts.sixteen_at_once,
    "network": network.relay,
    "credentials": credentials.proxy,
    "terminal": interactive.terminal,
    "scale": scale.ten_times,
    "load": load.under_load,
}

parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
parser.add_argument("--chart", type=Path, help="write the chart of the peers to this SVG file")
options = parser.parse_args()
if unknown := set(options.sections) - SECTIONS.keys():
    parser.error(f"no such section: {', '.join(unknown)}")

for name in options.sections or SECTIONS:
    print(f"\n## {name}\n", flush=True)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        os.environ |= {"XDG_STATE_HOME": f"{scratch}/state", "XDG_CONFIG_HOME": f"{scratch}/config"}
        bench = Bench(Path(scratch), options.chart and options.chart.absolute())
        try:
            SECTIONS[name](bench)
        finally:
            bench.run("shadow", "stop", "--all", cwd="/")
