"""Changes that apply as any other, but that the person should not overlook."""

import itertools
import os
import stat

from shadowsh.changes.entry import Entry
from shadowsh.places import is_within

# How their paths start. A service runs them after a push, often with the repository's secrets.
_CI = (
    b".github/workflows/", b".github/actions/", b".gitea/workflows/", b".forgejo/workflows/",
    b".gitlab-ci.yml", b".gitlab/ci/", b".circleci/", b".buildkite/", b".woodpecker", b".drone.yml",
    b".travis.yml", b".cirrus.yml", b"Jenkinsfile", b"azure-pipelines.y", b"bitbucket-pipelines.y",
    b"appveyor.yml", b".appveyor.yml", b"cloudbuild.y",
)  # fmt: skip


def _points_outward(project: str, link: bytes, target: bytes) -> bool:
    """By its spelling, since what lies on the way may be only staged."""
    parts = itertools.dropwhile(lambda part: part in (b"", b".", b".."), target.split(b"/"))
    if b".." in parts:  # it may go back from where another link has led
        return True
    start = os.path.dirname(os.path.join(project, os.fsdecode(link)))
    return not is_within(os.path.normpath(os.path.join(start, os.fsdecode(target))), project)


def caution_for(project: str, path: bytes, staged: Entry | None) -> str:
    if staged and stat.S_ISLNK(staged.mode) and _points_outward(project, path, staged.content):
        return "points outside the project"
    if path.startswith(_CI) and not (staged and stat.S_ISDIR(staged.mode)):
        return "configures CI"
    return ""
