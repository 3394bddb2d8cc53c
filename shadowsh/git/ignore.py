"""Which changes are build output, by the host's own rules. Staged rules hide nothing."""

from collections import defaultdict
from collections.abc import Iterable

from shadowsh.linux.tree import ROOT, join, split, top_of
from shadowsh.store.entry import Entry, is_directory
from shadowsh.view.checkignore import Question
from shadowsh.view.gitplaces import inner_path, is_in_usual_git_directory
from shadowsh.view.staging import Staging

_AT_ONCE = 500  # questions to git, between which commands may have the turn


class IgnoreRules:
    """What `git check-ignore` says on the host. It caches, so make a new one for each pass."""

    def __init__(self, staging: Staging) -> None:
        self._checkers, self._project = staging.ignore_checkers, staging.project
        self._turn = staging.turn
        self._checkers.begin_pass(staging.refreshes)
        self._tops = {ROOT: ROOT} | {root.name: root.name for root in staging.roots.added}
        self._deciding: dict[bytes, bytes | None] = {}  # the top whose rules a directory has
        self._matches: dict[Question, bool] = {}

    def _top_of(self, directory: bytes) -> bytes:
        """The top of the host's innermost repository around a directory, or else the project's."""
        unknown = []
        while directory not in self._tops:
            unknown.append(directory)
            directory = split(directory)[0]
        top = self._tops[directory]
        for each in reversed(unknown):
            top = self._tops[each] = each if self._project.entry(join(each, b".git")) else top
        return top

    def learn(self, entries: Iterable[tuple[bytes, Entry | None]]) -> None:
        """Ask about many paths at once, which is quicker than `ignores` asking about each."""
        asked: dict[bytes, list[Question]] = defaultdict(list)
        for path, entry in self._turn.with_pauses(entries, "listing"):
            question, parent = (path, is_directory(entry)), split(path)[0]
            if parent not in self._deciding:
                has_rules = top_of(parent) in self._tops
                is_gits = is_in_usual_git_directory(parent + b"/")
                self._deciding[parent] = self._top_of(parent) if has_rules and not is_gits else None
            top = self._deciding[parent]
            is_top = parent == ROOT and path in (top_of(path), b".git")
            if top is None or is_top or path.endswith(b"/.git"):
                self._matches[question] = False
            elif question not in self._matches:
                asked[top].append(question)
        for top, questions in asked.items():
            for at in self._turn.with_pauses(range(0, len(questions), _AT_ONCE), "listing"):
                some = questions[at : at + _AT_ONCE]
                inner = (
                    some if top == ROOT else [(inner_path(p, top), is_dir) for p, is_dir in some]
                )
                self._matches.update(zip(some, self._checkers.at(top).match(inner), strict=True))

    def ignores(self, path: bytes, entry: Entry, *, is_new: bool) -> bool:
        """Whether git ignores the path. A directory that `is_new` holds nothing that git tracks."""
        if (question := (path, is_directory(entry))) not in self._matches:
            self.learn([(path, entry)])
        if not self._matches[question]:
            return False
        if is_new and is_directory(entry):
            return True
        top = self._top_of(split(path)[0])
        return not self._checkers.at(top).tracks(inner_path(path, top))
