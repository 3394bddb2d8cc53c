"""Times a warm `shadowsh -c true` beside bare bash and bubblewrap, taking turns in one run."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

MOST_TIMES_BASH = 3
QUIET = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]


def seconds_for(argv):
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, os.environ, file_actions=QUIET), 0)
    elapsed = time.perf_counter() - started
    if status:
        sys.exit(f"{argv[0]} failed")
    return elapsed


def commands(project):
    bash, shadowsh, bwrap = (shutil.which(name) for name in ("bash", "shadowsh", "bwrap"))
    if not (shadowsh and bwrap):
        sys.exit("needs shadowsh and bwrap on PATH")
    wrapping = "--unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc"
    peer = [bwrap, *wrapping.split(), "--tmpfs", "/tmp", "--bind", project, project, bash]
    starts = {"bash": [bash], "shadowsh": [shadowsh], "bwrap": peer}
    return {name: [*start, "-c", "true"] for name, start in starts.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as project:
        os.environ["XDG_STATE_HOME"] = state
        os.chdir(project)
        contenders = commands(project)
        times = {name: [] for name in contenders}
        try:
            for _ in range(20 + rounds):
                for name, argv in contenders.items():
                    times[name].append(seconds_for(argv))
                    time.sleep(0.002)  # so that no contender pays for another's tidying up
        finally:
            subprocess.run(["shadow", "stop"], stdout=subprocess.DEVNULL)

    quartiles = {name: statistics.quantiles(each[20:]) for name, each in times.items()}
    medians = {name: each[1] for name, each in quartiles.items()}
    print(f"{'':10}{'median':>10}{'quartiles':>18}{'x bash':>9}")
    for name, (low, median, high) in quartiles.items():
        spread = f"{low * 1000:.2f}-{high * 1000:.2f} ms"
        print(f"{name:10}{median * 1000:7.2f} ms{spread:>18}{median / medians['bash']:9.2f}")
    is_met = medians["shadowsh"] <= min(MOST_TIMES_BASH * medians["bash"], medians["bwrap"])
    print(
        f"goal ({MOST_TIMES_BASH}x bash at most, and below bwrap): {'met' if is_met else 'missed'}"
    )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
