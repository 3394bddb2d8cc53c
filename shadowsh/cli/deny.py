"""shadow deny"""

from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.answering import answer_hosts


def main(options: Namespace) -> int:
    for question in answer_hosts(location_of(options), options.hosts, "no"):
        print(f"refused {question.wish}")
    return 0
