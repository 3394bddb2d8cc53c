"""shadow review"""

from argparse import Namespace

from shadowsh.cli.apply import check_of
from shadowsh.cli.common import location_of
from shadowsh.terminal.review.run import review


def main(options: Namespace) -> int:
    check = check_of(options)
    review(location_of(options), print, check)
    return 0
