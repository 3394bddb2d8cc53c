"""The start-up files and git settings of home, where an added root holds them.

They are redacted whatever they hold, as their copies in the jail's own home are.
"""

import os

from shadowsh import places
from shadowsh.guards import autorun, names
from shadowsh.linux.survey import Survey
from shadowsh.linux.tree import has_graft_name
from shadowsh.secrets.filenames import Kind, names_a_store
from shadowsh.secrets.files import LARGEST
from shadowsh.store.roots import Roots


def _kind_of_script(survey: Survey, real: str, stores: set[str]) -> Kind | None:
    text = survey.read(real, LARGEST)
    if text is None or b"\0" in text:  # a program that a start-up file runs
        return None
    return Kind.DOTENV if real in stores or names_a_store(real) else Kind.SCRIPT


def settings_in_home(survey: Survey, roots: Roots) -> dict[bytes, Kind]:
    """How to redact each such file that lies in an added root."""
    tops = tuple(root.directory for root in roots.added)
    if not tops:
        return {}
    found = autorun.start_up_files(survey, tops)
    started = [p for p, why in (found.files | found.trees).items() if why == names.STARTS_A_SHELL]
    started += [entry.path for path in started for entry in survey.entries(path)]
    scripts = {path: os.path.realpath(path) for path in started}
    stores = {real for path, real in scripts.items() if names_a_store(path)}
    kinds = {real: _kind_of_script(survey, real, stores) for real in scripts.values()}
    config = places.xdg_directory("XDG_CONFIG_HOME", ".config")
    for path in (f"{places.home()}/.gitconfig", f"{config}/git/config"):
        kinds[survey.resolve(path, os.path.realpath(places.home()))[0]] = Kind.SETTINGS
    located = ((roots.locate(real), kind) for real, kind in kinds.items())
    return {path: kind for path, kind in located if path and kind and has_graft_name(path)}
