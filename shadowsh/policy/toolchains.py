"""Finding the installs that the programs on PATH need, without showing what lies beside them."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from shadowsh.places import is_within, within_any
from shadowsh.policy.caches import in_usual_place
from shadowsh.policy.hostpaths import links_along
from shadowsh.policy.provenance import Provenance
from shadowsh.policy.shellpaths import ShellPaths

# Each is the variable that moves it, its place in home, and an entry that it must hold.
# The caller sets the variables, so without that entry one could name any directory.
KNOWN = (
    ("PYENV_ROOT", ".pyenv", "shims"),
    ("RBENV_ROOT", ".rbenv", "shims"),
    ("NODENV_ROOT", ".nodenv", "shims"),
    ("GOENV_ROOT", ".goenv", "shims"),
    ("ASDF_DATA_DIR", ".asdf", "shims"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs"),
    ("NVM_DIR", ".nvm", "nvm.sh"),
    ("FNM_DIR", ".local/share/fnm", "node-versions"),
    ("VOLTA_HOME", ".volta", "tools"),
    ("RUSTUP_HOME", ".rustup", "toolchains"),
    ("CARGO_HOME", ".cargo", "bin/cargo"),
    ("SDKMAN_DIR", ".sdkman", "candidates"),
    ("JAVA_HOME", "", "bin/java"),
    ("GOROOT", "", "bin/go"),
    ("UV_PYTHON_INSTALL_DIR", "", ".lock"),
    ("CONDA_PREFIX", "", "conda-meta"),
    ("MAMBA_ROOT_PREFIX", "micromamba", "pkgs"),
    ("VIRTUAL_ENV", "", "pyvenv.cfg"),
    *((name, "", "bin/mvn") for name in ("MAVEN_HOME", "M2_HOME")),
    ("GRADLE_HOME", "", "bin/gradle"),
    *((name, "", "platform-tools/adb") for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT")),
    *((name, "", "ndk-build") for name in ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT")),
    *((name, "", "bin/nvcc") for name in ("CUDA_HOME", "CUDA_PATH")),
    ("DOTNET_ROOT", "", "host/fxr"),
    ("FLUTTER_ROOT", "", "bin/flutter"),
    ("EMSDK", "", "emsdk_env.sh"),
    ("VCPKG_ROOT", "", ".vcpkg-root"),
    ("PLAYWRIGHT_BROWSERS_PATH", "", ".links"),
    ("GEM_HOME", "", "specifications"),
    *(("", place, "conda-meta") for place in ("miniconda3", "anaconda3", "miniforge3")),
    *(("", place, "") for place in (".conda/envs", ".conda/environments.txt", "go/bin")),
    ("", ".local/share/uv/python", ""),
    ("", ".config/mise/config.toml", ""),
    ("", ".tool-versions", ""),
    ("", ".terminfo", ""),
    *(("", f".oh-my-zsh/{part}", "") for part in ("oh-my-zsh.sh", "lib", "plugins", "themes")),
    *(("", f".oh-my-zsh/{part}", "") for part in ("tools", "custom/plugins", "custom/themes")),
)
_PROGRAM_DIRECTORIES = ("bin", "sbin", "shims", "condabin")
_LIBRARY_DIRECTORIES = ("lib", "lib64", "libexec", "include")
_SIGNS_OF_AN_INSTALL = (*_LIBRARY_DIRECTORIES, "share", "pyvenv.cfg", "versions", "installs")
# Each shows that a directory is an install and nothing else, so that all of it can be shown.
_SIGNS_OF_A_WHOLE_INSTALL = (
    "pyvenv.cfg", "conda-meta", "Cellar", "shims", "bin/java", "bin/mvn", "bin/gradle", "pkg/tool",
    "lib/node_modules/npm", "lib/rustlib", "lib/googlecloudsdk", "lib/ruby", "lib/erlang",
    "share/julia", "lib/R", "lib/dart", "lib/nim", "bin/dart", "bin/nvcc", "nvm.sh", "condabin",
)  # fmt: skip
# Of any other directory with programs in it, only these parts are shown.
_NEEDED_PARTS = (*_LIBRARY_DIRECTORIES, "lib32", "share", "sbin")
_SIGNS_OF_A_PACKAGE = ("package.json", "pyproject.toml")
_MOST_PROGRAMS = 5000
_LARGEST_WRAPPER = 8 << 10
_SHELL_SCRIPT = re.compile(rb"#!.*\b(?:ba|z|da)?sh\b")


def is_whole_install(directory: str) -> bool:
    """Whether a directory is recognised as an install and nothing else."""
    signs = (
        *_SIGNS_OF_A_WHOLE_INSTALL,
        *(sign for variable, _, sign in KNOWN if variable and sign),
    )
    return any(os.path.exists(os.path.join(directory, sign)) for sign in signs)


def _programs(directory: str) -> list[str]:
    try:
        names = os.listdir(directory)[:_MOST_PROGRAMS]
    except OSError:
        return []
    return [path for name in names if _is_program(path := os.path.join(directory, name))]


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def python_install(program: str, is_shared: Callable[[str], bool]) -> list[str]:
    """The parts of the install of a real Python interpreter. Empty if it is not one."""
    directory, name = os.path.split(program)
    prefix = os.path.dirname(directory)

    def parts(*patterns: str) -> list[str]:
        names = (name for each in patterns for name in glob.glob(each, root_dir=prefix))
        return [f"{prefix}/{name}" for name in names]

    is_python = name.startswith(("python", "pypy")) and _is_program(program)
    if not is_python or not parts("lib*/py*/os.py"):
        return []
    if is_shared(prefix):
        return [program, *parts("lib*/python[23]*", "lib*/libpython*", "include/python*")]
    if parts("conda-meta"):
        return [prefix]
    return [program, *parts("bin/python*", "bin/pypy*", "lib", "lib64", "include")]


def _start_of(program: str) -> bytes:
    try:
        with open(program, "rb") as file:
            return file.read(_LARGEST_WRAPPER + 1)
    except OSError:
        return b""


def _interpreter(start: bytes) -> list[str]:
    """The interpreter that a script names, if any."""
    words = start[:512].partition(b"\n")[0].removeprefix(b"#!").split()[:1]
    return [os.fsdecode(word) for word in words if word.startswith(b"/") and b"\0" not in word]


class Finder:
    """Finds the paths that installed programs need in order to run.

    `is_shared` says whether a real directory holds more than an install, as home does.
    """

    def __init__(self, project: str, system: Iterable[str], is_shared: Callable[[str], bool]):
        self._project = project
        self._system = tuple(system)
        self.is_shared = is_shared
        self.provenance = Provenance(project)
        self.node_packages: list[str] = []  # that programs on PATH belong to
        self._seen: set[str] = set()
        self._followed: set[str] = set()

    def known(self, home: str, environment: Mapping[str, str]) -> Iterator[str]:
        """The installs and settings in KNOWN that exist on this host."""
        for variable, place, sign in KNOWN:
            named = environment.get(variable)
            usual = in_usual_place(home, place, environment) if place else []
            for path in [named] if named else usual:
                is_there = path[0] == "/" and os.path.exists(os.path.join(path, sign).rstrip("/"))
                if is_there and not self.is_shared(os.path.realpath(path)):
                    yield path

    def on_path(self, directory: str, environment: Mapping[str, str]) -> Iterator[str]:
        """What must be visible for the programs in a PATH entry to run."""
        if not self.provenance.allows(directory):
            return
        real = os.path.realpath(directory)
        in_system = any(is_within(real, root) for root in self._system)
        if in_system and not is_within(real, "/usr/local"):
            yield directory  # only the links that lead there are new
            return
        is_linked = not is_within(real, self._project) and any(
            is_within(link, self._project) for link in links_along(directory)
        )
        if is_linked and os.path.basename(real) not in (*_PROGRAM_DIRECTORIES, ".bin"):
            return  # one executable file does not make a folder an install
        programs = _programs(directory)
        if self.is_shared(real):
            yield from (program for program in programs if not os.path.islink(program))
        elif programs:
            yield directory
            yield from self._install_around(real)
        for program in programs:
            yield from self._follow(program, environment)

    def around(self, program: str) -> Iterator[str]:
        """What must be visible for one program, which the person has named, to run."""
        if not self.provenance.allows(program):
            return
        yield program
        yield from self._install_around(os.path.realpath(os.path.dirname(program)))
        yield from self._follow(program, os.environ)
        yield from self._package_around(os.path.realpath(program), _SIGNS_OF_A_PACKAGE)

    def libraries_around(self, directory: str) -> Iterator[str]:
        """The libraries and headers of the prefix that a real `lib` or `share` belongs to."""
        prefix, name = os.path.split(directory)
        if name in ("lib", "lib64", "share"):
            yield from self._parts(prefix, _LIBRARY_DIRECTORIES)

    def _parts(self, prefix: str, names: Iterable[str]) -> Iterator[str]:
        """Those of the named entries of a directory that exist, unless one is a link to home."""
        for path in (os.path.join(prefix, name) for name in names):
            is_too_much = os.path.islink(path) and self.is_shared(os.path.realpath(path))
            if os.path.exists(path) and not is_too_much:
                yield from filter(self.provenance.allows, [path])

    def _package_around(self, real: str, signs: Iterable[str]) -> Iterator[str]:
        while not self.is_shared(real) and real != "/":
            if any(os.path.exists(f"{real}/{name}") for name in signs):
                yield real
                break
            real = os.path.dirname(real)

    def _follow(self, program: str, environment: Mapping[str, str]) -> Iterator[str]:
        """What a program's links, interpreter and wrapped programs need."""
        if os.path.islink(program):
            if self.provenance.allows(program):
                target = os.path.join(os.path.dirname(program), os.readlink(program))
                yield program
                yield from self._lead_to(target, environment, is_strict=self._is_projects(program))
            return
        start = _start_of(program)
        targets = list(filter(_is_program, _interpreter(start)))
        is_wrapper = len(start) <= _LARGEST_WRAPPER and _SHELL_SCRIPT.match(start)
        if is_wrapper and not self._is_projects(program) and "/shims/" not in program:
            targets += ShellPaths(environment).started(start, [program])
        for target in targets:
            if target not in self._seen and self.provenance.allows(target, program):
                yield from self._lead_to(target, environment, is_strict=self._is_projects(program))

    def _is_projects(self, program: str) -> bool:
        return is_within(os.path.realpath(os.path.dirname(program)), self._project)

    def _lead_to(
        self, target: str, environment: Mapping[str, str], *, is_strict: bool
    ) -> Iterator[str]:
        """What a program needs that another leads to. With `is_strict` it must be in an install."""
        directory = os.path.realpath(os.path.dirname(target))
        program = os.path.join(directory, os.path.basename(target))
        install = list(self._install_around(directory))
        if is_strict and not (install or is_within(directory, self._project)):
            return
        yield target
        self._seen.add(target)
        if program in self._followed:
            return
        self._followed.add(program)
        yield from install
        if not (install or os.path.islink(program) or within_any(program, self._system)):
            self.node_packages += self._package_around(directory, ["package.json"])
            if not self.is_shared(directory):  # an application that keeps its libraries beside it
                libraries = glob.glob("lib*.so*", root_dir=directory)
                yield from self._parts(directory, ["lib", *libraries])
        yield from self._follow(program, environment)

    def _install_around(self, directory: str) -> Iterator[str]:
        """The parts of the install that a directory of programs belongs to, if any."""
        packages, inside, _ = (directory + "/").partition("/node_modules/")
        if inside:
            yield packages + "/node_modules"
            return
        prefix, name = os.path.split(directory)

        def holds(entry: str) -> bool:
            return os.path.exists(os.path.join(prefix, entry))

        if name not in _PROGRAM_DIRECTORIES or not any(map(holds, _SIGNS_OF_AN_INSTALL)):
            return
        is_checkout = holds(".git") and name != "shims"
        is_shared = is_checkout or self.is_shared(prefix)
        if not is_shared and any(map(holds, _SIGNS_OF_A_WHOLE_INSTALL)):
            yield prefix
        else:
            parts = _LIBRARY_DIRECTORIES if is_shared else _NEEDED_PARTS
            yield from (directory, *self._parts(prefix, parts))
