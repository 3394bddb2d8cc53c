"""The real shell says which word it runs: each of A and B is a script that prints its name."""

import shutil
import subprocess

import pytest

from shadowsh.protocol.request import IS_SHELL, RunRequest, join_strings

EVERY_SH = [
    "-c A", "-c A B", "-c A -c B", "-ec A", "-ce A", "-c -e A", "-c -- A", "-c - A", "-c +x A",
    "+x -c A", "+c A", "-o errexit -c A", "-c -o errexit A", "-co errexit A", "-c +o errexit A B",
    "-eo nounset -c A", "script", "script -c A", "-e script -c A", "-- script -c A",
    "- script -c A", "-o errexit script -c A", "-s", "-s x -c A", "-s -- -c A", "-c", "-o errexit",
]  # fmt: skip
CALLS = {
    "dash": EVERY_SH,
    "bash": [
        *EVERY_SH, "-o pipefail -c A", "-c -O extglob A", "-O extglob -c A", "-oc errexit A",
        "-coO errexit extglob A", "--rcfile script -c A", "--rcfile -c script A", "-s -c A",
        "--init-file -c script A", "-norc script A", "-rcfile script -c A", "--norc -posix -c A",
    ],
    "zsh": [*EVERY_SH, "-onoclobber script A", "-cO A B", "--emulate sh -c A", "--no-rcs -c A"],
    "fish": [
        "-c A", "-c A B", "-Nc A", "--command A", "--command=A", "-C true -c A", "-c A -N",
        "script -c A", "-d exec script A",
    ],
}  # fmt: skip


def request_for(*argv):
    request = RunRequest()
    request.flags, request.program = IS_SHELL, argv[0].encode()
    request.argv = join_strings([word.encode() for word in argv])
    return request


@pytest.mark.parametrize(("shell", "call"), [(s, call) for s in CALLS for call in CALLS[s]])
def test_the_command_is_the_word_that_the_shell_runs(tmp_path, shell, call):
    (tmp_path / "script").write_text("true\n")
    argv = [shutil.which(shell)]
    argv += [w[:-1] + f"echo ran {w[-1]}" if w[-1] in "AB" else w for w in call.split()]
    ran = subprocess.run(
        argv, input=b"", capture_output=True, cwd=tmp_path, env={"HOME": str(tmp_path)}
    ).stdout.strip()
    line = request_for(*argv).command_line()
    assert line == b"echo " + ran if ran else line.startswith(argv[0].encode())


def test_a_script_may_start_with_a_dash_or_be_empty():
    assert request_for("bash", "-c", "--", "-x").command_line() == b"-x"
    assert request_for("bash", "-c", "", "name").command_line() == b""


@pytest.mark.parametrize(
    ("call", "reads_stdin"),
    [("-i", True), ("--rcfile f -o vi +x", True), ("-c -- -x", False), ("-e script", False)],
)
def test_an_options_value_is_no_command(call, reads_stdin):
    assert request_for("bash", *call.split()).has_only_options == reads_stdin
