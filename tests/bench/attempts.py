"""Many attempts at once."""

import json
import subprocess
import time
from pathlib import Path

from bench.harness import memory_and_ticks, row, verdict

COUNT = 16


def _memory_of_shadowsh(driver, supervisors):
    """Bytes of PSS of the driver, and of each supervisor with its jail. `cat` is in there too."""
    return sum(memory_and_ticks(pid)[0] for pid in (driver, *supervisors))


def _all_have_begun(sessions):
    logs = list(sessions.glob("*/*/attempt.log"))
    return len(logs) == COUNT and all(log.read_bytes() for log in logs)


def sixteen_at_once(bench):
    """Each attempt waits for the end of its input, so all are measured while they run."""
    project = bench.project("project", 1000)
    bench.run("git", "init", "-q", cwd=project)
    bench.run("shadowsh", "-c", "echo staged > inherited", cwd=project)
    script = "echo $SHADOWSH_ATTEMPT > mine; echo begun; exec cat"
    argv = ["shadow", "attempt", "-q", "--json", "-n", str(COUNT), "--", "sh", "-c", script]
    started = time.perf_counter()
    with subprocess.Popen(argv, cwd=project, stdin=-1, stdout=-1) as driver:
        while not _all_have_begun(Path(bench.scratch, "state/shadowsh/sessions")):
            assert driver.poll() is None, "the attempts ended early"
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        time.sleep(2)  # for the supervisors to record the change
        listed = json.loads(bench.run("shadow", "sessions", "--json", cwd=project))["sessions"]
        supervisors = [each["pid"] for each in listed if each["session"] != "default"]
        each = _memory_of_shadowsh(driver.pid, supervisors) / COUNT / 1e6
        results = json.loads(driver.communicate()[0])["sessions"]
    assert [(result["exit_code"], result["files"]) for result in results] == [(0, 2)] * COUNT
    used = f"{each:.0f} MB PSS each; all running after {seconds:.1f} s"
    row(f"{COUNT} attempts at once", used, "", "", verdict(each, 40))
