"""Telling git's own files from the others, for a patch that must not hold them."""

from shadowsh.gitrepo.parts import Part, part_of
from shadowsh.linux.tree import split
from shadowsh.store.entry import Entry, is_directory
from shadowsh.view.gitplaces import GitPlaces, inner_path
from shadowsh.view.staging import Staging


def _are_directories(old: Entry | None, new: Entry | None) -> bool:
    return all(is_directory(each) for each in (old, new) if each)


class GitFiles:
    """It caches, so make a new one for each patch."""

    def __init__(self, staging: Staging) -> None:
        self._places = GitPlaces(staging.masked_project, staging.ledger)

    def around(self, path: bytes, old: Entry | None, new: Entry | None) -> bytes | None:
        """The outermost git directory that holds a changed path. A `.git` file is its own."""
        directory, name = split(path)
        found = self._places.around(path if _are_directories(old, new) else directory)
        return found[0] if found else path if name.lower() == b".git" else None

    def place_of(self, path: bytes) -> tuple[Part, bytes]:
        """What a file is to its git directory, and its name there."""
        directory = self._places.common_around(split(path)[0])
        inner = inner_path(path, directory) if directory else path
        return part_of(inner) if directory else Part.PLAIN, inner

    def is_worth_naming(self, path: bytes, old: Entry | None, new: Entry | None) -> bool:
        """Whether a path of a git directory is a file such as a hook, which no ref stands for."""
        if _are_directories(old, new) or path.endswith(b".sample"):
            return False
        return self.place_of(path)[0] in (Part.PLAIN, Part.PROGRESS)
