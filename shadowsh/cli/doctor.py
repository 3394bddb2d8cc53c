"""shadow doctor"""

from argparse import Namespace

from shadowsh.cli.common import print_json
from shadowsh.display import style
from shadowsh.display.style import Style
from shadowsh.doctor.apparmor import profile
from shadowsh.doctor.checks import run_checks
from shadowsh.errors import EXIT_FAILED


def main(options: Namespace) -> int:
    if options.apparmor:
        print(profile(), end="")
        return 0
    checks = run_checks(options.project, options.session)
    is_well = all(check.ok for check in checks)
    if options.json:
        print_json(None, ok=is_well, checks=[check._asdict() for check in checks])
    else:
        paint = Style(1)
        for check in checks:
            mark = paint("ok  ", style.GREEN) if check.ok else paint("FAIL", style.RED)
            print(f"{mark}  {check.name:<10}  {check.detail}")
            if check.fix:
                print(f"{'':<18}fix: {check.fix}")
    return 0 if is_well else EXIT_FAILED
