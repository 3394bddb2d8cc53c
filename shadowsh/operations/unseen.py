"""A place for the temporary files of secrets, where no jail reads them.

A mask covers a secret only under its own name. So on its way in or out, a secret lies in the
session's directory. Where it cannot be renamed to there, it lies in a directory of the project that
has no permissions, which does not stop the supervisor.
"""

import os
from contextlib import suppress

from shadowsh.linux.tree import Tree, closing, is_under, join, open_beneath
from shadowsh.view import write

IN_SESSION = write.TEMPORARY_PREFIX + b"session"


class ProjectAndSession(Tree):
    """The project's tree, in which IN_SESSION is a directory of the session."""

    def __init__(self, project: Tree, session: str) -> None:
        vars(self).update(vars(project))  # the descriptors stay the project's to close
        self._session = session

    def open(self, path: bytes, flags: int, mode: int = 0) -> int:
        if not is_under(path, IN_SESSION):
            return super().open(path, flags, mode)
        with closing(os.open(self._session, os.O_PATH | os.O_DIRECTORY)) as session:
            return open_beneath(session, path, flags, mode)

    def unseen_directory(self, near: bytes, prefix: bytes) -> bytes:
        """A directory whose entries can be renamed to `near`. New names start with `prefix`."""
        name, closed = prefix + b"probe", join(near, prefix + b"closed")
        if self.status(closed):
            return closed
        try:
            os.makedirs(os.path.join(os.fsencode(self._session), IN_SESSION), 0o700, exist_ok=True)
            os.close(self.open(join(IN_SESSION, name), os.O_CREAT, 0o600))
            write.move(self, join(IN_SESSION, name), join(near, name))
            self.remove(join(near, name))
        except OSError:
            self.remove(join(IN_SESSION, name))
        else:
            return IN_SESSION
        with suppress(FileNotFoundError, NotADirectoryError):  # the step will find that out
            with self.parent(closed) as (directory, last):
                os.mkdir(last, 0, dir_fd=directory)
            try:
                self.names(closed)
            except PermissionError:  # a server has the last word
                self.set_mode(closed, 0o700)
        return closed
