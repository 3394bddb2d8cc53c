"""The `shadow` command. It imports next to nothing until it knows that it must."""

import os
import sys


def _leave_to_launcher(arguments: list[str]) -> None:
    """A run with no option but these needs no more Python. Returns if this is not one."""
    where, quiet, rest = {"--project": "", "--session": ""}, "", arguments[1:]
    while arguments[:1] == ["run"] and len(rest) > 1:
        word = rest.pop(0)
        if word in ("-q", "--quiet"):
            quiet = word
        elif word in where and rest[0][:1] not in ("", "-"):
            where[word] = rest.pop(0)
        elif word == "--":
            launcher = os.path.join(os.path.dirname(os.path.realpath(sys.argv[0])), "shadowsh")
            with open("/proc/self/environ", "rb") as file:  # without what Python has added
                entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
            environment = {name: value for name, sign, value in entries if name and sign}
            os.execve(launcher, ["shadow run", *where.values(), quiet, *rest], environment)
        else:
            return


def main() -> int:
    arguments = sys.argv[1:]
    try:
        if sys.platform == "linux":
            _leave_to_launcher(arguments)
    except OSError:
        pass
    from shadowsh.errors import EXIT_SANDBOX, unsupported_system

    if refusal := unsupported_system():
        print(f"shadow: {refusal}", file=sys.stderr)
        runs = ("run", "shell", "--launch", "--launch-run")
        return EXIT_SANDBOX if arguments and arguments[0] in runs else 1
    import gc

    from shadowsh.cli.dispatch import dispatch

    code = dispatch(arguments)
    gc.freeze()  # or the interpreter collects every module as it exits, which takes 5 ms
    return code
