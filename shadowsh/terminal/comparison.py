"""The table that `attempt` and `compare` print."""

import os
import shlex
from collections.abc import Sequence

from shadowsh.client.comparing import PASSED, Standing
from shadowsh.display.style import DIM, GREEN, RED, YELLOW, Style
from shadowsh.text.quoting import printable

_HEADINGS = ("SESSION", "RESULT", "EXIT", "CHECK", "FILES", "LINES", "TIME", "TO LAND IT")
_RESULT, _FIGURES = 1, range(2, 7)


def colour_of(verdict: str) -> str:
    if verdict == PASSED:
        return GREEN
    return RED if verdict.endswith("failed") else YELLOW


def duration(seconds: float) -> str:
    """As in 4.2s, or 3m07s."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.1f}s"


def _command(verb: str, project: str | None, rest: str) -> str:
    where = f" --project {printable(os.fsencode(shlex.quote(project)))}" if project else ""
    return f"shadow {verb}{where} {rest}"


def _cells(standing: Standing, project: str | None) -> list[str]:
    row = standing.row
    return [
        row["session"],
        standing.verdict or "-",
        *("-" if code is None else str(code) for code in (row["exit_code"], row["check"])),
        f"{row['files']:,}",
        f"+{row['insertions']:,} -{row['deletions']:,}",
        "-" if row["seconds"] is None else duration(row["seconds"]),
        _command("apply", project, f"--all --session {row['session']}"),
    ]


def table(standings: Sequence[Standing], project: str | None, style: Style) -> str:
    """A line for each session. `project` is for the commands, if they must name it."""
    rows = [list(_HEADINGS), *(_cells(each, project) for each in standings)]
    for column in range(len(_HEADINGS) - 1):
        width = max(len(row[column]) for row in rows)
        for row in rows:
            row[column] = (str.rjust if column in _FIGURES else str.ljust)(row[column], width)
    for row, standing in zip(rows[1:], standings, strict=True):
        if standing.verdict:
            row[_RESULT] = style(row[_RESULT], colour_of(standing.verdict))
    return "".join("  ".join(row) + "\n" for row in rows)


def next_steps(standings: Sequence[Standing], project: str | None, style: Style) -> str:
    """How to read an attempt, to land it as a branch, and to remove the others."""
    best = next((each for each in standings if each.verdict == PASSED), standings[0])
    which = f"--session {best.row['session']}"
    other = next((each for each in standings if each is not best), best).row["session"]
    steps = {
        "to read one's changes:": _command("diff", project, which),
        "to read what it printed:": _command("output", project, which),
        "to land it as a branch:": _command("apply", project, f"--branch NAME {which}"),
        "to remove one:": _command("sessions", project, f"--remove {other}"),
        "to remove them all:": _command("sessions", project, f"--remove {other.partition('.')[0]}"),
    }
    if len(standings) == 1:
        del steps["to remove them all:"]
    width = max(map(len, steps))
    return "".join(f"{style(what.ljust(width), DIM)} {how}\n" for what, how in steps.items())
