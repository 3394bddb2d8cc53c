"""Asking the host's `git check-ignore` about paths that may exist only in the view.

Git looks at the disk to tell a directory from a file, and refuses a path beyond a symlink. So it
runs in a scratch work tree, which has the host's .gitignore files and the directories in question.
It stays running, since starting it would cost more than a small command does.
"""

import os
import socket
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from shadowsh import places
from shadowsh.hostgit import ask_git, start_git
from shadowsh.linux.survey import Survey
from shadowsh.linux.tree import ROOT, Tree, all_above, as_named, join, remove_tree
from shadowsh.linux.waiting import READABLE, WRITABLE, wait_for
from shadowsh.logs import logged
from shadowsh.view.ignorepatterns import PlainPatterns

Question = tuple[bytes, bool]  # a path, and whether it is a directory

_MOST_RUNNING = 64
_MOST_REMEMBERED = 100_000
_LARGEST_RULES = 100 << 20  # git skips a larger file
_PATIENCE_SECONDS = 10
_FIELDS = 4  # of an answer: the rule's file, its line, its pattern, and the path


class _Conversation:
    """One running `git check-ignore`."""

    def __init__(self, project: str, options: list[str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self.has_answered = False
        asking = ("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
        with theirs, ExitStack() as unless_started:
            unless_started.enter_context(self._socket)
            self._git = start_git(project, theirs.fileno(), *options, *asking)
            unless_started.pop_all()

    def ask(self, paths: list[bytes]) -> list[bool]:
        """Whether a rule ignores each path. Raises OSError if git does not answer."""
        unsent = memoryview(b"".join(b"./%b\0" % path for path in paths))  # ./ disarms a colon
        received, missing = [], len(paths) * _FIELDS
        while missing:
            wanted = READABLE | WRITABLE if unsent else READABLE
            ready = wait_for({self._socket.fileno(): wanted}, _PATIENCE_SECONDS)
            if not ready:
                raise TimeoutError
            if ready[self._socket.fileno()] == WRITABLE:
                unsent = unsent[self._socket.send(unsent) :]
            elif block := self._socket.recv(1 << 16):
                received.append(block)
                missing -= block.count(0)
            else:
                raise ConnectionResetError
        self.has_answered |= bool(paths)
        patterns = b"".join(received).split(b"\0")[2::_FIELDS]
        return [pattern[:1] not in (b"", b"!") for pattern in patterns]

    def close(self) -> None:
        self._git.kill()
        self._git.wait()
        self._socket.close()


class IgnoreChecker:
    """The rules and the tracked files of the repository at or around one directory."""

    def __init__(self, project: str, directory: str, scratch: str) -> None:
        self._project, self._directory, self._scratch = project, directory, scratch
        self._unwatched = Survey()  # what the answers depend on, and may lie outside the project
        self._watched = Survey()  # the same, inside it
        self._has_lost_git = False
        self._prefix = b""  # of the directory in its work tree
        self._top, self._index = directory, ""
        self._copied: set[bytes] = set()  # the directories whose rules the scratch tree has
        self._known: dict[Question, bool] = {}  # git's answers, which last as long as its rules
        self._tracked: tuple[Survey, list[bytes]] | None = None
        self._git: _Conversation | None = None
        self._without_git = PlainPatterns(directory)
        with logged("start git check-ignore"):
            self._start()

    def _ask(self, *arguments: str) -> bytes:
        return ask_git(self._project, "-C", self._directory, *arguments)

    def _start(self) -> None:
        def path_of(*option: str) -> str:
            return os.fsdecode(self._ask("rev-parse", *option).removesuffix(b"\n"))

        # A git directory's own time changes with every commit.
        entry = f"{self._directory}/.git"
        self._unwatched.note(f"{entry}/config" if os.path.isdir(entry) else entry)
        top = path_of("--show-toplevel")
        # A repository of dotfiles in home ignores every project, and says nothing about it.
        if top and (top == self._directory or not self._ask("check-ignore", self._directory)):
            own = path_of("--absolute-git-dir")
            self._top, self._index = top, f"{own}/index"
            self._prefix = os.fsencode(f"{self._directory}/"[len(top.rstrip("/")) + 1 :])
            self._note(os.path.join(self._directory, path_of("--git-path", "info/exclude")))
        else:
            own = f"{self._scratch}/git"
            for name in ("objects", "refs"):
                os.makedirs(f"{own}/{name}")
            with open(f"{own}/HEAD", "w") as head:
                head.write("ref: refs/heads/main\n")
        os.makedirs(f"{self._scratch}/tree")
        options = [f"--git-dir={own}", f"--work-tree={self._scratch}/tree"]
        excludes = self._follow_config(own)
        with suppress(FileNotFoundError):  # this machine has no git
            chosen = ["-c", f"core.excludesFile={excludes}", "-C", f"{self._scratch}/tree"]
            self._git = _Conversation(self._project, [*chosen, *options])

    def _note(self, path: str) -> None:
        self._unwatched.note(path)
        self._unwatched.note(os.path.realpath(path))

    def _follow_config(self, own: str) -> str:
        """Note each config file, and return the absolute path of the file of global rules."""
        usual = places.xdg_directory("XDG_CONFIG_HOME", ".config")
        files = {f"{usual}/git/config", f"{places.home()}/.gitconfig"}
        excludes = f"{usual}/git/ignore"
        listed = self._ask(f"--git-dir={own}", "config", "--list", "--show-origin", "-z")
        fields = iter(os.fsdecode(listed).split("\0"))
        for origin, setting in zip(fields, fields, strict=False):
            key, _, value = setting.partition("\n")
            if origin.startswith("file:"):
                files.add(os.path.join(self._top, origin.removeprefix("file:")))
            if key.startswith("includeif.onbranch:"):
                files.add(f"{own}/HEAD")
            elif key == "core.excludesfile":
                excludes = value and os.path.join(self._top, os.path.expanduser(value))
        for path in filter(None, (*files, excludes)):
            self._note(path)
        return excludes

    def _copy_rules(self, scratch: Tree, directories: set[bytes]) -> None:
        with Tree(self._top) as host:
            for directory in directories - self._copied:
                path = join(directory, b".gitignore")
                is_above = len(directory) + 1 < len(self._prefix) or directory == ROOT
                survey = self._unwatched if is_above else self._watched
                survey.note(f"{self._top}/{os.fsdecode(path)}")
                if rules := host.read(path, _LARGEST_RULES):
                    scratch.write(path, rules, 0o600)
                self._copied.add(directory)

    def _answers(self, git: _Conversation, questions: list[Question]) -> Iterator[bool]:
        files = [self._prefix + path for path, is_directory in questions if not is_directory]
        directories = [self._prefix + path for path, is_directory in questions if is_directory]
        with Tree(f"{self._scratch}/tree") as scratch:
            self._copy_rules(scratch, all_above([*files, *directories]))
            answers = {False: iter(git.ask(files))}
            made: list[bytes] = []
            try:
                for directory in directories:
                    made += reversed(scratch.clear_way(directory))
                answers[True] = iter(git.ask(directories))
            finally:
                for directory in reversed(made):  # it may be a file next time
                    scratch.remove(directory)
        return (next(answers[is_directory]) for _, is_directory in questions)

    def match(self, questions: list[Question]) -> list[bool]:
        """Whether a rule ignores each path, be it tracked or not."""
        if self._git:
            with logged("ask git what it ignores"):
                if len(self._known) > _MOST_REMEMBERED:
                    self._known.clear()
                if new := [each for each in questions if each not in self._known]:
                    self._known.update(zip(new, self._answers(self._git, new), strict=True))
                return [self._known[each] for each in questions]
            self._has_lost_git = self._git.has_answered  # otherwise a new one would fail too
            self._git.close()
            self._git = None
        return [self._without_git.match(*question) for question in questions]

    def is_current(self, *, has_project_changed: bool) -> bool:
        """Whether a new checker would answer as this one does."""
        if self._has_lost_git or not self._unwatched.is_current():
            return False
        return not has_project_changed or self._watched.is_current()

    def begin_pass(self) -> None:
        """Forget the plain patterns, and the tracked files if the index has changed."""
        self._without_git = PlainPatterns(self._directory)
        if self._tracked and not self._tracked[0].is_current():
            self._tracked = None

    def tracks(self, path: bytes) -> bool:
        """Whether the index has the path, or anything below it."""
        if not self._index:
            return False
        if self._tracked is None:
            survey = Survey()
            survey.note(self._index)
            self._tracked = survey, self._ask("ls-files", "-z").split(b"\0")[:-1]
        files = self._tracked[1]  # git sorts them by their bytes

        def first_from(start: bytes) -> bytes:
            position = bisect_left(files, start)
            return files[position] if position < len(files) else b""

        return first_from(path) == path or first_from(path + b"/").startswith(path + b"/")

    def close(self) -> None:
        if self._git:
            self._git.close()
        with logged("remove a scratch work tree"):
            remove_tree(self._scratch)


class IgnoreCheckers:
    """A session's checkers, each kept until a file that it depends on changes."""

    def __init__(self, project: str, scratch: str) -> None:
        self._project, self._scratch = project, scratch
        self._running: dict[bytes, IgnoreChecker] = {}
        self._refreshes = self._started = 0
        with logged("remove scratch work trees"):
            remove_tree(scratch)

    def begin_pass(self, refreshes: int) -> None:
        """Close the checkers that are out of date. `refreshes` grows as the project changes."""
        has_changed, self._refreshes = refreshes != self._refreshes, refreshes
        for top, checker in list(self._running.items()):
            if checker.is_current(has_project_changed=has_changed):
                checker.begin_pass()
            else:
                self._running.pop(top).close()

    def at(self, top: bytes) -> IgnoreChecker:
        """The checker of the project, or of the repository at `top`."""
        if top not in self._running:
            if len(self._running) >= _MOST_RUNNING:
                self._running.pop(next(iter(self._running))).close()
            self._started += 1
            directory = os.path.normpath(os.path.join(self._project, os.fsdecode(as_named(top))))
            scratch = f"{self._scratch}/{self._started}"
            self._running[top] = IgnoreChecker(self._project, directory, scratch)
        return self._running[top]

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].close()
