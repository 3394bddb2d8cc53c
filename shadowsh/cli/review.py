"""shadow review"""

from argparse import Namespace

from shadowsh.cli.common import check_of, location_of
from shadowsh.terminal.review.run import review


def main(options: Namespace) -> int:
    check = check_of(options)
    review(location_of(options), print, check)
    return 0
