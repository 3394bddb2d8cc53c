"""Finding the caches of package managers and compilers, and their output directories."""

import glob
import os
from collections.abc import Iterator, Mapping

from shadowsh import places
from shadowsh.policy.hostpaths import entries_of
from shadowsh.policy.system import SYSTEM

_USUAL = (
    ".cache/uv", ".cache/pip", ".npm/_cacache", ".cargo/registry", ".cargo/git", "go/pkg/mod",
    ".cache/go-build", ".npm/_npx", ".cache/yarn", ".yarn/berry/cache", ".local/share/pnpm/store",
    ".cache/pnpm", ".cache/node/corepack", ".cache/node-gyp", ".bun/install/cache",
    ".cache/pypoetry", ".cache/pre-commit", ".cache/ms-playwright", ".conda/pkgs",
    ".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".cache/ccache",
)  # fmt: skip
# Each variable that moves a cache, and an entry that the directory must hold to be shown, since
# the caller sets the variables and could name any directory.
_CACHES = {
    "UV_CACHE_DIR": "sdists-v*", "PIP_CACHE_DIR": "http*", "POETRY_CACHE_DIR": "artifacts",
    "PYTHONPYCACHEPREFIX": "usr/lib/python*", "MYPY_CACHE_DIR": "CACHEDIR.TAG",
    "RUFF_CACHE_DIR": "CACHEDIR.TAG", "PRE_COMMIT_HOME": "db.db", "CONDA_PKGS_DIRS": "urls.txt",
    "GOMODCACHE": "cache/download", "GOCACHE": "ff", "GOTMPDIR": "go-build*",
    "CCACHE_DIR": "[0-9a-f]/stats", "SCCACHE_DIR": "[0-9a-f]/[0-9a-f]",
    "YARN_CACHE_FOLDER": "v[0-9]/npm-*", "BUN_INSTALL_CACHE_DIR": "*@@@*", "DENO_DIR": "dep_*",
    "npm_config_store_dir": "v[0-9]*/files", "COREPACK_HOME": "lastKnownGood.json",
    "NUGET_PACKAGES": "*/*/.nupkg.metadata", "COMPOSER_CACHE_DIR": "repo/http*",
    "ZIG_GLOBAL_CACHE_DIR": "[hoz]", "TF_PLUGIN_CACHE_DIR": "registry.*",
}  # fmt: skip
# The same for output directories, whose tools would write into the project without the variable.
OUTPUTS = {
    "CARGO_TARGET_DIR": ".rustc_info.json", "CARGO_BUILD_TARGET_DIR": ".rustc_info.json",
    "CARGO_BUILD_BUILD_DIR": ".rustc_info.json", "UV_PROJECT_ENVIRONMENT": "pyvenv.cfg",
}  # fmt: skip
# Each variable that moves a tool's home. That holds settings and logins too, so only these caches
# in it are shown, each with an entry that it must hold.
_TOOL_HOMES = {
    "npm_config_cache": {"_cacache": "index-v*", "_npx": "*/package.json"},
    "CARGO_HOME": {"registry": "index", "git": "db"},
    "GOPATH": {"pkg/mod": "cache/download", "pkg/sumdb": "*/latest"},
    "GRADLE_USER_HOME": {"caches": "modules-*", "wrapper": "dists", "jdks": "*/bin/java"},
    "PNPM_HOME": {"store": "v[0-9]*"},
}


def _spellings(variables: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each way to write each variable, and its key. npm also reads its variables in capitals."""
    return ((name, key) for key in variables for name in dict.fromkeys([key, key.upper()]))


# Without one of these, its tool falls back on a place in home.
MOVING_VARIABLES = ("GOBIN", *(name for name, _ in _spellings(_CACHES | _TOOL_HOMES)))


def in_usual_place(home: str, place: str, environment: Mapping[str, str]) -> list[str]:
    """A place in home, and the same place where an XDG variable has moved it."""
    paths = [f"{home}/{place}"]
    for kind, usual in (("CACHE", ".cache"), ("CONFIG", ".config"), ("DATA", ".local/share")):
        moved = environment.get(f"XDG_{kind}_HOME", "")
        if moved.startswith("/") and places.is_within(place, usual):
            paths.append(moved + place.removeprefix(usual))
    return paths


def _named(variables: Mapping[str, object], values: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The key of each variable that names a directory, and that directory."""
    for name, key in _spellings(variables):
        path = values.get(name, "").partition(":")[0]
        if path.startswith("/") and os.path.isdir(path):
            yield key, path


def _holds(directory: str, sign: str) -> bool:
    return next(glob.iglob(sign, root_dir=directory), None) is not None


def find_caches(home: str, environment: Mapping[str, str]) -> Iterator[str]:
    """The cache directories that exist, in their usual places or where variables move them."""
    for place in _USUAL:
        yield from filter(os.path.isdir, in_usual_place(home, place, environment))
    yield from _moved_caches(environment)


def _moved_caches(environment: Mapping[str, str]) -> Iterator[str]:
    signs = _CACHES | OUTPUTS
    for variable, path in _named(signs, environment):
        if _holds(path, signs[variable]) or not entries_of(path):
            yield path
    for variable, path in _named(_TOOL_HOMES, environment):
        parts = _TOOL_HOMES[variable].items()
        yield from (f"{path}/{part}" for part, sign in parts if _holds(f"{path}/{part}", sign))


def is_provided(variable: str, path: str) -> bool:
    """Whether a variable names a filled cache of the system, which is read-only outside too."""
    if not places.within_any(os.path.realpath(path), SYSTEM) or os.access(path, os.W_OK):
        return False
    return any(entries_of(cache) for cache in _moved_caches({variable: path}))


def find_tool_homes(environment: Mapping[str, str]) -> Iterator[str]:
    """The moved homes of tools that hold one of their caches, or nothing."""
    for variable, path in _named(_TOOL_HOMES, environment):
        parts = _TOOL_HOMES[variable].items()
        if any(_holds(f"{path}/{part}", sign) for part, sign in parts) or not entries_of(path):
            yield path
