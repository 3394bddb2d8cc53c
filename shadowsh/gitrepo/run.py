"""Running git on the person's repository, or on a scratch one that has only our own config."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.hostgit import git_environment
from shadowsh.linux.handles import memory_file
from shadowsh.text.quoting import printable

_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "safe.directory=*", "gc.auto=0"),
    *("core.useReplaceRefs=false", "maintenance.auto=false", "advice.graftFileDeprecated=false"),
)
_DURABLE = ("core.fsync=objects,pack-metadata,reference,index", "core.fsyncMethod=batch")
_PERSONS_VARIABLES = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_")
_TIMEOUT_SECONDS = 600


class GitFailed(ShadowError):
    """Git did not do what was asked. `said` is its own reason, in one line."""

    def __init__(self, command: str, said: str) -> None:
        super().__init__(f"git {command} failed: {said}", "shadow status")
        self.said = said


class Git(NamedTuple):
    """One git directory, and the environment in which git runs on it."""

    directory: str
    environment: Mapping[str, str]
    settings: tuple[str, ...]

    def with_variables(self, **variables: str) -> "Git":
        return self._replace(environment={**self.environment, **variables})

    def of_checkout(self, head: bytes, work_tree: str | None = None) -> "Git":
        """The same repository, as seen from the checkout whose HEAD has that name."""
        own = self._replace(directory=os.path.dirname(f"{self.directory}/{os.fsdecode(head)}"))
        return own.with_variables(GIT_WORK_TREE=work_tree) if work_tree else own

    def run(
        self,
        *arguments: str | bytes,
        feed: bytes | IO[bytes] = b"",
        output: IO[bytes] | None = None,
        allowed: tuple[int, ...] = (0,),
    ) -> bytes:
        """Return git's stdout, unless that goes to `output`. Raises GitFailed."""
        options = [word for setting in self.settings for word in ("-c", setting)]
        # Input comes from a file, so that git reads all of it even if we are killed.
        with open(memory_file(b"git input"), "w+b") as given:
            if isinstance(feed, bytes):
                given.write(feed)
                feed = given
            feed.seek(0)
            try:
                done = subprocess.run(
                    ["git", *options, f"--git-dir={self.directory}", *arguments],
                    cwd=self.environment.get("GIT_WORK_TREE", self.directory),
                    env=self.environment,
                    stdin=feed,
                    stdout=output or subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    timeout=_TIMEOUT_SECONDS,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise GitFailed(os.fsdecode(arguments[0]), str(error)) from None
        if done.returncode not in allowed:
            lines = done.stderr.splitlines() or [b"exit code %d" % done.returncode]
            reason = next((x for x in lines if x.startswith((b"error:", b"fatal:"))), lines[-1])
            raise GitFailed(os.fsdecode(arguments[0]), printable(reason.split(b": ", 1)[-1][:300]))
        return done.stdout or b""

    def line(self, *arguments: str | bytes, feed: bytes = b"") -> bytes:
        """The answer to a question that git answers with one line, or with exit code 1."""
        return self.run(*arguments, feed=feed, allowed=(0, 1)).strip()


def as_lines(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\n" for item in items)


def is_installed(project: str) -> bool:
    return shutil.which("git", path=git_environment(project)["PATH"]) is not None


def _environment(project: str, *kept: str) -> dict[str, str]:
    inherited = git_environment(project).items()
    plain = {k: v for k, v in inherited if not k.startswith("GIT_") or k.startswith(kept)}
    return plain | {"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}


def host_git(project: str, directory: str) -> Git:
    """Git on a real repository, with the person's config and none of their hooks."""
    return Git(directory, _environment(project, *_PERSONS_VARIABLES), (*_SETTINGS, *_DURABLE))


def make_repository(
    project: str, directory: str, algorithm: str, borrows: str | None, *, is_reftable: bool = False
) -> Git:
    """Make an empty repository of our own, or set an existing one up again.

    It reads no config but ours, and borrows the objects of the git directory `borrows`.
    """
    for name in ("objects/info", "objects/pack", "refs"):
        os.makedirs(f"{directory}/{name}", exist_ok=True)
    config = f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {algorithm}\n"
    files = {
        "HEAD": "ref: refs/heads/none\n",
        "config": config + "refstorage = reftable\n" * is_reftable,
        "objects/info/alternates": f"{borrows}/objects\n" if borrows else "",
    }
    for name, text in files.items():
        with open(f"{directory}/{name}", "wb") as file:
            file.write(os.fsencode(text))
    environment = _environment(project) | {
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_ATTR_NOSYSTEM": "1",
    }
    own = ("user.name=shadowsh", "user.email=shadowsh@localhost", "core.attributesFile=/dev/null")
    return Git(directory, environment, (*_SETTINGS, *own))


@contextmanager
def scratch_repository(
    project: str, beside: Git, algorithm: str, files: Mapping[bytes, bytes]
) -> Iterator[Git]:
    """A short-lived repository that holds `files`, and borrows the objects of `beside`."""
    with TemporaryDirectory(dir=beside.directory, prefix="scratch-") as top:
        is_reftable = b"reftable/tables.list" in files
        git = make_repository(
            project, f"{top}/git", algorithm, beside.directory, is_reftable=is_reftable
        )
        heads = (name for name in files if name.endswith(b"/HEAD") and name.count(b"/") == 2)
        common = {h[:-4] + b"commondir": b"../..\n" for h in heads if h.startswith(b"worktrees/")}
        for name, data in {**files, **common}.items():
            path = f"{git.directory}/{os.fsdecode(name)}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
        os.mkdir(f"{top}/empty")
        yield git.with_variables(GIT_WORK_TREE=f"{top}/empty")
