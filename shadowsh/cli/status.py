"""shadow status"""

from argparse import Namespace

from shadowsh.cli.common import ask, location_of, print_json
from shadowsh.quoting import counted, quote
from shadowsh.session.locate import DEFAULT_NAME
from shadowsh.terminal import summary
from shadowsh.terminal.style import Style


def main(options: Namespace) -> int:
    location = location_of(options)
    status = ask(location, "status", {"backend": "overlay", "changes": []})
    changes = status["changes"]
    if options.json:
        print_json(location, **status)
        return 0
    where = quote(location.project)
    if location.name != DEFAULT_NAME:
        where += f" (session {location.name})"
    if changes:
        print(f"{counted(len(changes), 'change')} staged in {where}")
        print(summary.render(changes, Style(1)), end="")
    else:
        print(f"nothing staged in {where}")
    return 0
