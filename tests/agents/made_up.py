"""A made-up agent that runs the Python it is given, under any profile's command name."""

import textwrap

from agents.test_rings import AGENT, executable


def run_as(box, command, program, *arguments, options=(), **more):
    executable(box.home / "tools/bin" / command, AGENT)
    more["env"] = {"PATH": f"{box.env['PATH']}:{box.home}/tools/bin"} | more.get("env", {})
    argv = [command, *arguments, textwrap.dedent(program)]
    return box.shadow("run", *options, "--", *argv, **more)
