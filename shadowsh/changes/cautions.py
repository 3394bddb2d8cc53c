"""Changes that apply as any other, but that the person should not overlook."""

import itertools
import os
import re
import stat

from shadowsh.linux.tree import top_of
from shadowsh.places import is_within
from shadowsh.secrets.filenames import is_installed
from shadowsh.secrets.redaction import MARK
from shadowsh.store.entry import Entry
from shadowsh.store.roots import Roots

HOLDS_A_PLACEHOLDER = f"holds {MARK.decode()} in the place of a secret"

# CI files, at any depth. A service runs them after a push, often with the repository's secrets.
_CI = re.compile(
    rb"""(?x) (?:^|/) (?:
        (?: \.(?:github|gitea|forgejo)/(?:workflows|actions) | \.gitlab/ci | \.azure-pipelines
          | \.(?:circleci|buildkite|woodpecker|semaphore|teamcity|tekton|builds) ) /
      | (?: [^/]*\.(?:gitlab-ci|cloudbuild) | \.(?:woodpecker|drone|travis|cirrus|build)
          | \.?(?:azure-pipelines|bitbucket-pipelines|appveyor|cloudbuild|buildkite|buildspec
                 |codemagic|bitrise|readthedocs) ) (?:[._-][^/]*)? \.(?:ya?ml|json|jsonnet|star) \Z
      | Jenkinsfile[^/]* \Z )"""
)
_CI_ENDINGS = (b".yml", b".yaml", b".json", b".jsonnet", b".star")


def _configures_ci(path: bytes) -> bool:
    may_match = path.endswith(_CI_ENDINGS) or b"/." in b"/" + path or path.find(b"Jenkins") >= 0
    return may_match and bool(_CI.search(path)) and not is_installed(path)


def _points_outward(roots: Roots, link: bytes, target: bytes) -> bool:
    """Whether a symlink may lead out of its root.

    It is judged by its text alone, since what lies on the way may be only staged.
    """
    parts = itertools.dropwhile(lambda part: part in (b"", b".", b".."), target.split(b"/"))
    if b".." in parts:  # it may go back from where another link has led
        return True
    start, top = os.path.dirname(roots.real(link)), roots.real(top_of(link))
    return not is_within(os.path.normpath(os.path.join(start, os.fsdecode(target))), top)


def caution_for(roots: Roots, path: bytes, staged: Entry | None) -> str:
    """The warning to show beside a change. Empty if there is none."""
    if staged and stat.S_ISLNK(staged.mode) and _points_outward(roots, path, staged.content):
        return "points outside the project"
    if _configures_ci(path) and not (staged and stat.S_ISDIR(staged.mode)):
        return "configures CI"
    return ""
