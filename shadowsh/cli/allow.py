"""shadow allow"""

from argparse import Namespace

from shadowsh.api.session import Session


def main(options: Namespace) -> int:
    Session(options.project, options.session).allow(*options.hosts)
    print(f"allowed {', '.join(options.hosts)}, until the session is stopped")
    return 0
