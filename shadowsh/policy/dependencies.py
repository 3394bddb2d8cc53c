"""What a project's virtualenvs and linked dependencies need from outside it.

Each rule has two conditions: the person made the pointer, and its target looks like what it claims
to be. Then only the parts that are needed show.
"""

import ast
import glob
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from shadowsh.linux.survey import Survey
from shadowsh.places import within_any
from shadowsh.policy.hostpaths import entries_of, read_small
from shadowsh.policy.provenance import applied_link
from shadowsh.policy.toolchains import Finder, python_install

_DEPTH, _MOST_ENTRIES = 3, 5000  # of the search in the project
_MOST_PACKAGES, _MOST_OTHER_LINKS = 200, 10
_NOT_SEARCHED = (".git", "node_modules", "vendor", "lib", "target", "__pycache__")
_SIGNS_OF_A_FOLDER = {
    "node_modules": (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"),
    "vendor": ("autoload.php", "modules.txt"),
}
_SIGNS_OF_A_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg")
_PYTHON_MODULE = re.compile(r"\w+(?:\.py|\.pyi|(?:\.[\w-]+)?\.so)|.*\.(?:egg|dist)-info")
_MAPPING = re.compile(rb"(?m)^MAPPING\b[^=\n]*= *(\{.*\})$")  # of setuptools
_MAPPED_MODULE = re.compile(rb"(?m)^F\.map_module\(.*, *('.*')\)$")  # of the `editables` package
_VENV_HOME = re.compile(rb"(?m)^home *= *(/.*?) *$")


def _holds_any(directory: str, names: Collection[str]) -> bool:
    return any(os.path.exists(f"{directory}/{name}") for name in names)


def package_links(folder: str) -> Iterator[str]:
    """The links among the packages in a node_modules."""
    for entry in entries_of(folder):
        packages = entries_of(entry.path) if entry.name.startswith("@") else [entry]
        yield from (each.path for each in packages if each.is_symlink() and each.name[0] != ".")


def python_modules(directory: str) -> list[str]:
    """The entries of a directory that Python can import, with their metadata."""

    def is_package(entry: os.DirEntry[str]) -> bool:
        if not entry.name.isidentifier() or not entry.is_dir(follow_symlinks=False):
            return False
        # A folder of data can hold a script too, so a namespace package must hold a real one.
        signs = ("__init__.py*", "*/__init__.py", "*/*/__init__.py")
        return any(next(glob.iglob(sign, root_dir=entry.path), None) for sign in signs)

    entries = entries_of(directory)
    return [
        each.path for each in entries if _PYTHON_MODULE.fullmatch(each.name) or is_package(each)
    ]


def _editable_paths(file: str) -> list[str]:
    """The paths that a .pth file, an egg-link or an editable install's finder names."""
    text = read_small(file) or b""
    if not file.endswith(".py"):
        named = [os.fsdecode(line.strip()) for line in text.splitlines()]
    else:
        named = []
        with suppress(ValueError, TypeError, SyntaxError, AttributeError, RecursionError):
            named += (ast.literal_eval(each.decode()) for each in _MAPPED_MODULE.findall(text))
            for mapping in _MAPPING.findall(text):
                named += ast.literal_eval(mapping.decode()).values()
    return [
        os.path.join(os.path.dirname(file), path)
        for path in named
        if isinstance(path, str) and path.startswith(("/", "../")) and path.isprintable()
    ]


class Dependencies:
    """Follows the pointers to dependencies.

    `installs` are shown as toolchains are. `packages` are folders of source code, each with the
    entries of it that are needed. `shown` are the real paths that the jail sees anyway.
    """

    def __init__(self, project: str, finder: Finder, shown: Collection[str]) -> None:
        self._project, self._finder, self._provenance = project, finder, finder.provenance
        self._shown = [project, *shown]
        self._seen: set[str] = set()
        self.installs: list[str] = []
        self.packages: dict[str, set[str]] = {}

    def search_project(self) -> None:
        """Follow the virtualenvs and dependency folders near the top of the project."""
        others = []
        for entry in Survey().walk(
            self._project, _DEPTH, _MOST_ENTRIES, _NOT_SEARCHED.__contains__
        ):
            if entry.name in _SIGNS_OF_A_FOLDER:
                self._add_folder(entry.path, entry.name)
            elif os.path.isdir(entry) and os.path.isfile(f"{entry.path}/pyvenv.cfg"):
                if self._may_follow(entry.path, entry.path, looks_right=True):
                    self.installs.append(entry.path)
                self.add_virtualenv(entry.path)
            elif entry.is_symlink() and not within_any(os.path.realpath(entry), self._shown):
                others.append(entry.path)
        for link in others[:_MOST_OTHER_LINKS]:
            # A hint must not tell the jail whether its own link has a target.
            is_folder = not applied_link(link, self._project) and os.path.isdir(link)
            if is_folder and self._provenance.allows(link):
                self._provenance.leave_out(link, link, "leads there")

    def _may_follow(self, path: str, pointer: str, *named_by: str, looks_right: bool) -> bool:
        """Whether a path is to be shown, and is not yet."""
        real = os.path.realpath(path)
        if within_any(real, self._shown) or not self._provenance.allows(path, *named_by):
            return False
        if self._finder.is_shared(real) or not looks_right or len(self.packages) > _MOST_PACKAGES:
            self._provenance.leave_out(path, pointer, "leads there, but it is no dependency")
            return False
        return True

    def _is_new(self, path: str) -> bool:
        """Whether a folder is to be searched for pointers, and has not been."""
        real = os.path.realpath(path)
        if real in self._seen or not self._provenance.allows(path):
            return False
        self._seen.add(real)
        return True

    def add_virtualenv(self, path: str) -> None:
        """Follow a virtualenv to its interpreter, and to its editable installs."""
        if not self._is_new(path):
            return
        program, settings = f"{path}/bin/python", f"{path}/pyvenv.cfg"
        if os.path.islink(program):
            self._add_interpreter(program, program)
        for home in _VENV_HOME.findall(read_small(settings) or b"")[:1]:
            if (directory := os.fsdecode(home)).isprintable():
                self._add_interpreter(f"{directory}/python3", settings, settings)
        for packages in glob.glob(f"{glob.escape(path)}/lib/*/site-packages"):
            self.add_editable_installs(packages)

    def _add_interpreter(self, program: str, pointer: str, *named_by: str) -> None:
        parts = python_install(os.path.realpath(program), self._finder.is_shared)
        if self._may_follow(program, pointer, *named_by, looks_right=bool(parts)):
            self.installs += [program, *parts]
        elif self._provenance.allows(program, *named_by) and parts:
            self.installs.append(program)  # only the links that lead there are new

    def add_editable_installs(self, site_packages: str) -> None:
        """Follow the editable installs in a site-packages."""
        for entry in entries_of(site_packages):
            is_finder = entry.name.startswith(("__editable__", "_editable_impl_"))
            if entry.name.endswith((".pth", ".egg-link")) or (is_finder and entry.is_file()):
                for path in _editable_paths(entry.path):
                    self._add_editable(path, entry.path)

    def _add_editable(self, path: str, file: str) -> None:
        if not file.endswith(".py"):
            directory, needed = path, None
        else:  # it names one module or package
            path = path.removesuffix("/__init__.py")
            path = path if os.path.exists(path) else f"{path}.py"
            directory, needed = os.path.dirname(path), os.path.realpath(path)
        real = os.path.realpath(directory)
        tops = (real, os.path.dirname(real), os.path.dirname(os.path.dirname(real)))
        is_source = any(
            _holds_any(top, _SIGNS_OF_A_PYTHON_PROJECT) and not self._finder.is_shared(top)
            for top in tops
        )
        if self._may_follow(directory, file, file, looks_right=is_source):
            modules = python_modules(real)
            wanted = modules if needed is None else {needed}.intersection(modules)
            self._add_package(directory, wanted)

    def add_python_path(self, directory: str, variable: str) -> None:
        """Show the modules in a directory that a variable puts on Python's path."""
        modules = python_modules(os.path.realpath(directory))
        if self._may_follow(directory, variable, looks_right=bool(modules)):
            self._add_package(directory, modules)

    def _add_package(self, directory: str, needed: Collection[str]) -> None:
        self.packages.setdefault(directory, set()).update(needed)
        self._provenance.add_checkout(os.path.realpath(directory))

    def _add_folder(self, path: str, name: str) -> None:
        """Follow a folder of dependencies, if it is a link, and the links in it."""
        real = os.path.realpath(path)
        is_named = os.path.basename(real) == name == "node_modules"
        looks_right = is_named or _holds_any(real, _SIGNS_OF_A_FOLDER[name])
        if self._may_follow(path, path, looks_right=looks_right):
            self.installs.append(path)
            self._provenance.add_checkout(real)
        elif not within_any(real, self._shown):
            return
        if name == "node_modules":
            self.add_linked_packages(path)

    def add_linked_packages(self, folder: str) -> None:
        """Follow the links that `npm link` and `file:` dependencies leave in a node_modules."""
        if self._is_new(folder):
            for link in package_links(folder):
                self.add_node_package(link)

    def add_node_package(self, path: str) -> None:
        """Show a package without its dot-files, and the dependencies that it loads."""
        real = os.path.realpath(path)
        if not self._may_follow(path, path, looks_right=os.path.isfile(f"{real}/package.json")):
            return
        self._add_package(path, [each.path for each in entries_of(real) if each.name[0] != "."])
        # Node looks in each node_modules above a package's real path, as in a workspace.
        while not self._finder.is_shared(real):
            folder = real if real.endswith("/node_modules") else f"{real}/node_modules"
            if os.path.isdir(folder) and os.path.realpath(folder) not in self._seen:
                self._add_folder(folder, "node_modules")
            real = os.path.dirname(real)
