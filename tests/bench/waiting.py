"""What a command costs while the supervisor does long work for another client."""

import statistics
import subprocess
import time

from bench.harness import row, spawner, spread, take_turns, verdict

STAGED, LINES, COMMANDS, MOST_ROUNDS = 25_000, 300_000, 500, 8


def _during(command, start):
    """The seconds of each command, run one after another during work that `start` begins."""
    times = []
    for number in range(MOST_ROUNDS):
        with start(number) as work:
            while work.poll() is None:
                times += take_turns({"": command}, 1, warm_up=0)[""]
        assert work.returncode == 0
        if len(times) >= COMMANDS:
            break
    return times


def _percentile(times):
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


def beside_bookkeeping(bench):
    project = bench.project("project")
    for name in ("long", "merged"):
        (project / name).write_text("".join(f"line {number}\n" for number in range(LINES)))
    bench.stage(project, STAGED)
    bench.run("shadowsh", "-c", "sed -i '0~100s/$/ jail/' long merged", cwd=project)
    command = spawner("shadowsh", "-c", "true", cwd=project)
    rewrite = "shadowsh -c 'find new -type f -exec truncate -s +1 {} +'; shadow status"
    works = {
        "`status`": ("", "shadow status"),
        "`diff`": ("", "shadow diff new"),
        "`diff` of a long file": ("", "shadow diff long"),
        "a merge of 3,000 edits with 3,000": ("", "sed -i '50~100s/$/!/' merged; shadowsh -c :"),
        "`checkpoint`": (rewrite, "shadow checkpoint c$0"),
        "`gc`": ("", "shadow gc"),
    }
    for name, (before, script) in works.items():

        def start(number, before=before, script=script):
            bench.run("sh", "-ec", before, cwd=project)
            time.sleep(0.1)
            argv = ["sh", "-ec", script, str(number)]
            return subprocess.Popen(argv, cwd=project, stdout=subprocess.DEVNULL)

        usual = take_turns({"": command}, 300)[""]
        times = _during(command, start)
        ratio = _percentile(times) / statistics.median(usual)
        slow = f"{1000 * _percentile(times):.1f} ms; at worst {1000 * max(times):.0f} ms"
        row(name, spread(times), slow, spread(usual), f"{ratio:.1f}", verdict(ratio, 3))
