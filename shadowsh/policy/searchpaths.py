"""The directories that variables put on a compiler's or an interpreter's search path."""

import glob
import os
from collections.abc import Iterator, Mapping

from shadowsh.policy.toolchains import Finder

# Each variable, and the files of which a directory must hold one, at its top or just below.
SEARCH_PATHS = {
    "LD_LIBRARY_PATH": ("*.so", "*.so.*"),
    "LIBRARY_PATH": ("*.so", "*.a"),
    **dict.fromkeys(("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), ("*.h", "*.hpp")),
    "PKG_CONFIG_PATH": ("*.pc",),
    "ACLOCAL_PATH": ("*.m4",),
    "CLASSPATH": ("*.jar", "*.class"),
    "NODE_PATH": ("*/package.json",),
    "PERL5LIB": ("*.pm",),
    "RUBYLIB": ("*.rb",),
    "GEM_PATH": ("*.gemspec",),
    **dict.fromkeys(("R_LIBS", "R_LIBS_USER"), ("*/DESCRIPTION",)),
    "CMAKE_PREFIX_PATH": ("lib/cmake", "lib64/cmake", "lib/pkgconfig", "share/cmake"),
}
_PARTS_OF_A_PREFIX = ("bin", "include", "lib", "lib64", "share")


def directories_in(value: str) -> list[str]:
    """The absolute entries of a search path."""
    return [entry.removesuffix("/*") for entry in value.split(":") if entry.startswith("/")]


def _holds(directory: str, signs: tuple[str, ...]) -> bool:
    patterns = (above + sign for above in ("", "*/") for sign in signs)
    return any(next(glob.iglob(pattern, root_dir=directory), None) for pattern in patterns)


def searched(environment: Mapping[str, str], finder: Finder) -> Iterator[str]:
    """The entries of SEARCH_PATHS that hold what their variable is for."""
    for variable, signs in SEARCH_PATHS.items():
        for path in directories_in(environment.get(variable, "")):
            if finder.is_shared(os.path.realpath(path)) or not finder.provenance.allows(path):
                continue
            if variable == "CLASSPATH" and path.endswith(".jar"):
                yield path
            elif variable == "CMAKE_PREFIX_PATH" and _holds(path, signs):
                parts = (f"{path}/{part}" for part in _PARTS_OF_A_PREFIX)
                yield from filter(finder.provenance.allows, parts)
            elif _holds(path, signs):
                yield path
                if variable == "PKG_CONFIG_PATH":  # its files name the rest of their prefix
                    yield from finder.libraries_around(os.path.dirname(os.path.realpath(path)))
