"""The loop of an agent whose commands are jailed. Run it in a project:

    python examples/custom_agent.py 'echo hello > greeting' 'test -s greeting'

Each argument stands for a command that a model has asked for. The changes are applied if the last
command succeeds, and discarded otherwise.
"""

import subprocess
import sys

from shadowsh import ConflictError, Session


def shell_tool(session: Session, command: str) -> tuple[int, str]:
    """What the model is told."""
    try:
        result = session.run(
            command,
            shell=True,
            timeout=60,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except subprocess.TimeoutExpired:
        return 124, "timed out"
    return result.returncode, result.stdout


def main(commands: list[str]) -> int:
    with Session(name="example") as session:
        code = 0
        for command in commands:
            code, output = shell_tool(session, command)
            print(f"exit {code}: {output!r}")
        if code:
            print(f"discarded {len(session.discard())}")
            return 1
        try:
            outcome = session.apply()
        except ConflictError as conflict:
            print(conflict)
            return 3
        print(f"applied {len(outcome['applied'])}, held {len(outcome['held'])}")
        return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
