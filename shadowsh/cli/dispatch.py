"""Calling a verb, and reporting its failure."""

import gc
import os
import signal
import sys
from contextlib import ExitStack, suppress
from importlib import import_module

from shadowsh.errors import EXIT_SANDBOX, ShadowError, explain

# Their exit code is a command's, so every failure of ours must have the one reserved code.
_RUNS_A_COMMAND = ("run", "shell", "--launch", "--launch-run")
_MAY_TAKE_LONG = (
    *("status", "diff", "apply", "discard", "undo", "checkpoint", "restore", "fork", "export"),
    *("log", "show", "gc"),
)


def _call(arguments: list[str]) -> int:
    if arguments[:1] in (["--launch"], ["--launch-run"]):
        from shadowsh.cli.launch import launch

        # Nothing is buffered, and tidying up takes 10 ms.
        os._exit(launch(*map(int, arguments[1:])))

    if arguments[:1] == ["--complete"] and len(arguments) > 1:
        from shadowsh.cli.completions import complete

        return complete(arguments[1], arguments[2:])

    from shadowsh.cli.parser import parse
    from shadowsh.linux.seccomp import answers_probe

    options = parse(arguments)
    if options.verb != "completions" and answers_probe():
        from shadowsh.cli.inside import check_allowed

        check_allowed(options)
    elif options.session is not None:
        from shadowsh.cli.mistyped import check_session

        check_session(options)
    with ExitStack() as stack:
        if options.verb in _MAY_TAKE_LONG and os.isatty(2):
            from shadowsh.terminal.progress import showing_progress

            stack.enter_context(showing_progress())
        code: int = import_module(f"shadowsh.cli.{options.verb}").main(options)
    if sys.stdout:
        sys.stdout.flush()
    return code


def dispatch(arguments: list[str]) -> int:
    gc.set_threshold(100_000)  # or it goes over a long list of changes again and again
    verb = arguments[0] if arguments else ""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _call(arguments)
    except ShadowError as error:
        failure = error
    except KeyboardInterrupt as interrupt:
        from shadowsh.terminal.interrupts import die_of_interrupt

        sys.stderr.writelines(f"shadow: {note}\n" for note in getattr(interrupt, "__notes__", ()))
        if verb in _RUNS_A_COMMAND:  # as when Ctrl-C comes while the session starts
            die_of_interrupt()
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        failure = explain("run the command" if verb in _RUNS_A_COMMAND else "finish", error)
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"{'shadowsh' if verb == '--launch' else 'shadow'}: {failure}\n")
        sys.stderr.flush()
        sys.stdout.flush()
    # Without the flush at exit, which would fail again, noisily, if the output is the trouble.
    os._exit(EXIT_SANDBOX if verb in _RUNS_A_COMMAND else failure.exit_code)
