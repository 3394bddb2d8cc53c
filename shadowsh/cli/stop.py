"""shadow stop"""

import os
from argparse import Namespace

from shadowsh.cli.mistyped import warn_of_session
from shadowsh.client.locate import choose
from shadowsh.client.moves import moved_to
from shadowsh.client.stop import stop
from shadowsh.store.manifest import manifest_paths
from shadowsh.text.quoting import counted


def main(options: Namespace) -> int:
    if options.all:
        directories = [os.path.dirname(path) for path in manifest_paths()]
    else:
        location = choose(options.project, options.session)
        directories = [location.directory]
        if moved := moved_to([location.project]):  # its session cannot follow it while in use
            directories.append(f"{moved[1].directory}/{location.name}")
    count = sum(map(stop, directories))
    if not (count or options.all):
        warn_of_session(options)
    print(
        f"stopped {counted(count, 'session')}; changes stay staged" if count else "nothing to stop"
    )
    return 0
