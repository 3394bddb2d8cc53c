"""A checked copy of the jail's objects, in which git can be asked about its commits.

The jail's object files are copied to `incoming`, and reach the mirror only as a pack that git has
hashed and checked. Neither repository reads any config, graft or replace ref of the jail's.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from shadowsh.gitrepo import index
from shadowsh.gitrepo.run import Git, GitFailed, as_lines, make_repository, scratch_repository
from shadowsh.linux.tree import Tree

OBJECT_FILE = re.compile(rb"objects/(?:[0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(?:pack|idx))")
MOST_COMMITS = 10_000
SUBMODULE = 0o160000

_RAW = re.compile(rb"(:+)([^\0]+)\0([^\0]+)\0")
_MOST_REMEMBERED = 256


class Commit(NamedTuple):
    id: bytes
    parents: list[bytes]
    subject: bytes


class Blob(NamedTuple):
    """What a tree has at one path."""

    mode: int
    id: bytes


def _blob(mode: bytes, id_: bytes) -> Blob | None:
    return Blob(int(mode, 8), id_) if int(mode, 8) else None


def _range(tips: Iterable[bytes], without: Iterable[bytes]) -> bytes:
    return as_lines([*sorted(tips), *(b"^" + each for each in sorted(without))])


def count_objects(pack: IO[bytes]) -> int:
    return int.from_bytes(os.pread(pack.fileno(), 4, 8))


class Mirror:
    """Our own repository beside one of the project's. `host` is that one's git directory."""

    def __init__(self, project: str, directory: str, algorithm: str, host: str | None) -> None:
        self._project, self.algorithm, self._host = project, algorithm, host
        self.git = make_repository(project, f"{directory}/checked", algorithm, host)
        self._incoming = make_repository(
            project, f"{directory}/incoming", algorithm, self.git.directory
        )
        self._answers: dict[object, bytes] = {}
        self._whole: set[bytes] = set()  # tips that have been checked
        self._reached: set[bytes] = set()  # all that the last check went through

    def scratch(self, files: Mapping[bytes, bytes]) -> AbstractContextManager[Git]:
        """A short-lived repository with these files and every object, checked or not."""
        return scratch_repository(self._project, self._incoming, self.algorithm, files)

    def _ask(self, *arguments: str | bytes, feed: bytes = b"") -> bytes:
        """Ask a question about objects. They never change, so the answer is remembered."""
        if (question := (arguments, feed)) not in self._answers:
            if len(self._answers) > _MOST_REMEMBERED:
                self._answers.clear()
            self._answers[question] = self.git.run(*arguments, feed=feed, allowed=(0, 1))
        return self._answers[question]

    def start_again(self, shallow: bytes | None) -> None:
        """Forget what was checked, since the host may have pruned it. `shallow` is its file."""
        self._whole.clear()
        self._reached.clear()
        self._answers.clear()
        for git in (self.git, self._incoming):
            with Tree(git.directory) as tree:
                tree.remove(b"shallow")
                if shallow:
                    tree.write(b"shallow", shallow, 0o600)

    def receive(self, name: bytes, source: Tree, path: bytes) -> None:
        """Copy one of the jail's object files, unless that is done or the file has gone."""
        target = f"{self._incoming.directory}/{os.fsdecode(name)}"
        if os.path.exists(target):
            return
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with suppress(FileNotFoundError), open(source.open_regular(path), "rb") as file:
            with open(f"{self._incoming.directory}/part", "wb") as copy:
                shutil.copyfileobj(file, copy)
            os.rename(copy.name, target)

    def keep_host_objects(self) -> None:
        """Hard-link the host's object files, so that a `gc` there cannot take what the jail needs.

        That is not possible across file systems. What is pruned then stops the apply instead.
        """
        with suppress(OSError), Tree(self._host or "") as host:
            for name in filter(OBJECT_FILE.fullmatch, host.descendants(b"objects")):
                target = f"{self._incoming.directory}/{os.fsdecode(name)}"
                if not os.path.exists(target):
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    with suppress(FileNotFoundError):  # a gc is running
                        os.link(name, target, src_dir_fd=host.root, follow_symlinks=False)

    def _present(self, git: Git, ids: Iterable[bytes]) -> set[bytes]:
        found = git.run("cat-file", "--batch-check=%(objectname)", feed=as_lines(ids))
        return {line for line in found.splitlines() if not line.endswith(b" missing")}

    def received(self, ids: Iterable[bytes]) -> set[bytes]:
        """Those of these objects that the jail or the host has."""
        return self._present(self._incoming, ids)

    def is_whole(self, tips: Iterable[bytes]) -> bool:
        return all(tip in self._whole or tip in self._reached for tip in tips)

    def admit(self, tips: set[bytes], known: set[bytes]) -> None:
        """Check and take in all that `tips` reach. `known` are whole on the host already.

        Raises GitFailed if an object is missing or malformed.
        """
        self._whole |= known
        if not (tips := tips - self._whole):
            return
        wanted = _range(tips, self._whole)
        with self._packed(self._incoming, wanted) as pack:
            if count_objects(pack):
                self.git.run("index-pack", "--stdin", "--fsck-objects", feed=pack)
        # A file of the jail's may have held another object than its name says.
        if self._present(self.git, tips) != tips:
            raise GitFailed("cat-file", "a ref or the index names a missing object")
        options = ("--objects", "--no-object-names", "--ignore-missing", "--stdin")
        self._reached = set(self.git.run("rev-list", *options, feed=wanted).split())
        self._whole |= tips

    @contextmanager
    def _packed(self, git: Git, wanted: bytes) -> Iterator[IO[bytes]]:
        """A pack of the objects in a range, less those that `git` only borrows."""
        listed = git.run("rev-list", "--objects", "--ignore-missing", "--stdin", feed=wanted)
        with TemporaryFile(dir=git.directory) as pack:
            git.run("pack-objects", "--local", "--quiet", "--stdout", feed=listed, output=pack)
            yield pack

    def pack(self, tips: set[bytes], known: set[bytes]) -> AbstractContextManager[IO[bytes]]:
        """A pack of the admitted objects that `tips` reach, and that the host lacks."""
        return self._packed(self.git, _range(tips, known))

    def has_all(self, ids: set[bytes]) -> bool:
        return self._present(self.git, ids) == ids

    def merge_base(self, one: bytes | None, other: bytes | None) -> bytes | None:
        if not one or not other or one == other:
            return one and other
        try:
            return self._ask("merge-base", one, other).strip() or None
        except GitFailed:  # one of them is no commit, or has been pruned
            return None

    def is_ancestor(self, one: bytes | None, other: bytes | None) -> bool:
        """Whether `other` holds all of `one`. None is a branch with no commits."""
        return one is None or self.merge_base(one, other) == one

    def commits(self, tips: Iterable[bytes], without: Iterable[bytes]) -> list[Commit]:
        """The commits that `tips` reach and `without` do not, children first."""
        options = ("--topo-order", f"--max-count={MOST_COMMITS}", "--ignore-missing", "--stdin")
        listed = self._ask(
            "rev-list", "--format=%P%x00%s%x00", *options, feed=_range(tips, without)
        )
        found = re.findall(rb"commit (\w+)\n([^\0]*)\0([^\0]*)\0", listed)
        return [Commit(id_, parents.split(), subject) for id_, parents, subject in found]

    def written_by(self, commits: Iterable[Commit]) -> list[tuple[bytes, Blob | None]]:
        """Each path that the commits change, with what they put there.

        A merge counts for what it has from none of its parents.
        """
        feed = as_lines(commit.id for commit in commits)
        options = ("-r", "-z", "-c", "--raw", "--root", "--no-renames", "--no-commit-id")
        written = []
        for colons, line, path in _RAW.findall(
            feed and self._ask("diff-tree", *options, "--stdin", feed=feed)
        ):
            fields = line.split()
            written.append((path, _blob(fields[len(colons)], fields[-2])))
        return written

    def tree_of(self, commit: bytes | None) -> bytes:
        return commit or self._ask("hash-object", "-t", "tree", "--stdin").strip()

    def differences(
        self, old: bytes | None, new: bytes | None
    ) -> dict[bytes, tuple[Blob | None, Blob | None]]:
        """What two commits have at each path where they differ."""
        listed = self._ask("diff-tree", "-r", "-z", "--no-renames", *map(self.tree_of, (old, new)))
        split = ((path, line.split()) for _, line, path in _RAW.findall(listed))
        return {path: (_blob(f[0], f[2]), _blob(f[1], f[3])) for path, f in split}

    def read(self, ids: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Each of these objects that is there, with its contents."""
        with TemporaryFile(dir=self.git.directory) as found:
            self.git.run("cat-file", "--batch", feed=as_lines(ids), output=found)
            found.seek(0)
            while fields := found.readline().split():
                if fields[1] != b"missing":
                    yield fields[0], found.read(int(fields[2]) + 1)[:-1]

    def entries_of(self, commit: bytes | None) -> index.Entries:
        """The index that a clean checkout of the commit has."""
        listed = self._ask("ls-tree", "-r", "-z", self.tree_of(commit))
        return frozenset(
            b"H %b %b 0\t%b" % e for e in re.findall(rb"(\d+) \w+ (\w+)\t([^\0]+)", listed)
        )

    def show(self, commits: list[bytes], paths: list[bytes], output: IO[bytes]) -> None:
        """Write the commits as `git log -p` shows them. With `paths`, only what they do there."""
        options = ("--no-walk=unsorted", "--patch", "--cc", "--root", "--no-notes", "--stdin")
        git = self.git.with_variables(GIT_LITERAL_PATHSPECS="1")
        git.run("log", *options, "--", *paths, feed=as_lines(commits), output=output)
