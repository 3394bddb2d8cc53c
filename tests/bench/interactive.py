"""Times what a person waits for: the summary, the review screen, and the echo of a key."""

import os
import subprocess
import time

import pexpect

from bench.harness import compare


def spawn(*argv):
    child = pexpect.spawn(argv[0], list(argv[1:]), timeout=300, dimensions=(40, 120))
    child.delaybeforesend = child.delayafterread = None
    return child


def seconds_until(child, keys, text):
    started = time.perf_counter()
    child.send(keys)
    child.expect_exact(text)
    return time.perf_counter() - started


def stage(session, count):
    os.environ["SHADOWSH_SESSION"] = session
    script = "for d in $(seq $0); do mkdir d$d; for f in {1..499}; do echo $f > d$d/$f; done; done"
    subprocess.run(["shadowsh", "-c", script, str(count // 500)], stdin=subprocess.DEVNULL)
    subprocess.run(["shadow", "status"], stdout=subprocess.DEVNULL, check=True)


def summary(staged):
    stage(f"summary-{staged}", staged)
    shell = spawn("shadow", "shell")
    times = []
    for number in range(40):
        shell.expect_exact("[shadow")
        time.sleep(0.1)
        times.append(seconds_until(shell, f"echo x > new{number}\r", "staged"))
        shell.expect_exact("keep?")
        shell.send("\r")
    shell.close(force=True)
    return times


def review(staged):
    stage(f"review-{staged}", staged)
    times = []
    for _ in range(7):
        started = time.perf_counter()
        screen = spawn("shadow", "review")
        screen.expect_exact("help")
        times.append(time.perf_counter() - started)
        screen.close(force=True)
    return times


def echoes():
    shells = [spawn("bash", "--norc"), spawn("shadow", "shell", "--session", "echo")]
    times = [[], []]
    time.sleep(3)
    for _ in range(500):
        for shell, own in zip(shells, times, strict=True):
            own.append(seconds_until(shell, "%", "%"))
            shell.send("\x7f")
            time.sleep(0.003)
    for shell in shells:
        shell.close(force=True)
    return times


def terminal(bench):
    before = dict(os.environ)
    os.environ.update(HOME=str(bench.project("home")), TERM="xterm")
    os.chdir(bench.project("project"))
    try:
        bare, jailed = echoes()
        compare("until a key is echoed", jailed, bare, "bash")
        compare("from Enter to the summary, 50,000 staged", summary(50_000), summary(0), "none")
        compare("until review shows, 10,000 staged", review(10_000), review(500), "500")
    finally:
        del os.environ["SHADOWSH_SESSION"]
        os.environ.update(before)
