"""A throw-away home and project, and ways to drive the installed programs in them."""

import ast
import base64
import hashlib
import inspect
import io
import json
import os
import re
import select
import shutil
import signal
import stat
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import zipfile
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pexpect
import pyte

import shadowsh
from shadowsh.cli.parser import parse
from shadowsh.client.stop import stop

SCRIPTS = Path(sysconfig.get_path("scripts"))
PYTHON = sys.executable
OTHER_GIT = os.environ.get("SHADOWSH_TEST_GIT")  # the directory of a git to use, not the system's
SLOWNESS = int(os.environ.get("SHADOWSH_TEST_PATIENCE", "1"))  # for an emulated machine
PATIENCE = 120 * SLOWNESS
EVENT_SECONDS = 60  # the longest wait for one event
UNTIL_STOPPED = "until grep -q stopped /proc/$$/status; do :; done"

_PROCESS_STATE = threading.Lock()  # held while a sandbox borrows our environment, cwd and stdout


def snapshot(root, skip=()):
    """Every entry below `root`, with its type, mode and content."""
    found = {}
    for directory, directories, files in os.walk(os.fsencode(root)):
        directories[:] = [name for name in directories if os.fsdecode(name) not in skip]
        for name in directories + files:
            path = os.path.join(directory, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode) and mode & stat.S_IRUSR:
                with open(path, "rb") as file:
                    content = file.read()
            found[os.fsdecode(os.path.relpath(path, os.fsencode(root)))] = (oct(mode), content)
    return found


def write_files(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def make_wheel(directory, name):
    """Returns its file's name. Its one module has `WORD = NAME`."""
    file, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    Path(directory).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(Path(directory, file), "w") as wheel:
        wheel.writestr(f"{name}.py", f"WORD = {name!r}\ndef main(): print(WORD)\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file


def make_npm_package(directory, name, url, files=(), **manifest):
    """As a registry at `url` would serve it from `directory`."""
    manifest |= {"name": name, "version": "1.0.0"}
    contents = {"package.json": json.dumps(manifest), "index.js": f"console.log('{name}')"}
    with tempfile.TemporaryDirectory() as source:
        write_files(Path(source, "package"), contents | dict(files))
        subprocess.run(
            ["tar", "czf", Path(directory, f"{name}.tgz"), "-C", source, "package"], check=True
        )
    digest = base64.b64encode(hashlib.sha512(Path(directory, f"{name}.tgz").read_bytes()).digest())
    manifest["dist"] = {"tarball": f"{url}/{name}.tgz", "integrity": f"sha512-{digest.decode()}"}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    Path(directory, name).write_text(json.dumps(listing))


def remove_tree(path):
    subprocess.run(["chmod", "-R", "u+rwX", path], check=True)
    subprocess.run(["rm", "-rf", path], check=True)


def wait_until(condition, seconds=EVENT_SECONDS):
    deadline = time.monotonic() + seconds * SLOWNESS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def processes_with(word):
    """The pids of live processes that have `word` among their arguments."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(word) in (entry / "cmdline").read_bytes().split(b"\0"):
                found.append(int(entry.name))
    return found


def unique_seconds():
    """An argument for `sleep` by which the process can be found."""
    return f"100.{int.from_bytes(os.urandom(4)):010}"


class Screen:
    """What a person would see of a program on a terminal."""

    def __init__(self, child):
        self.child = child
        rows, columns = child.getwinsize()
        self.cells = pyte.Screen(columns, rows)
        self.cells.write_process_input = child.send
        self._stream = pyte.ByteStream(self.cells)
        self.raw = b""

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.cells.display).rstrip()

    def wait_for(self, pattern):
        """Until the regular expression matches the screen."""
        deadline = time.monotonic() + EVENT_SECONDS * SLOWNESS
        while not (match := re.search(pattern, self.text)):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{self.text}"
            # Pexpect's own timeout gives EOF, and drops the output, if the child ends just then.
            if select.select([self.child], [], [], 0.1)[0]:
                output = self.child.read_nonblocking(1 << 16)
                self.raw += output
                self._stream.feed(output)
        return match

    def press(self, keys, then):
        self.child.send(keys)
        return self.wait_for(then)


class Sandbox:
    def __init__(self, root, project_name="project", backend=""):
        self.root = Path(root).resolve()
        self.home = self.root / "home"
        self.project = self.home / project_name
        self.project.mkdir(parents=True)
        self.backend = backend or "overlay"
        self.state = self.home / ".local/state/shadowsh"
        self.scripts = SCRIPTS
        self.prefix = []  # of every command
        self.elsewhere = None
        self.env = {
            "HOME": str(self.home),
            "PATH": ":".join(
                filter(None, [str(SCRIPTS), OTHER_GIT, "/usr/local/bin:/usr/bin:/bin"])
            ),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "SHADOWSH_BACKEND": backend,
        }
        write_files(self.home, {".gitconfig": "[user]\nname = Test\nemail = test@example.com\n"})

    def close(self):
        if self.prefix or "XDG_STATE_HOME" in self.env:
            self.shadow("stop", "--all", cwd="/")
        else:  # the same, without the cost of starting Python
            for manifest in self.state.glob("sessions/*/*/session.json"):
                stop(str(manifest.parent))
        for log in self.root.glob("home/.local/state/shadowsh/sessions/*/*/supervisor.log"):
            assert "Traceback" not in (text := log.read_text()), text
        for directory in filter(None, (self.root, self.elsewhere)):
            remove_tree(directory)

    def add_root_elsewhere(self):
        """Stage a new directory on another file system, and return it."""
        self.elsewhere = Path(tempfile.mkdtemp(dir="/dev/shm"))
        self.elsewhere.chmod(0o755)
        assert self.elsewhere.stat().st_dev != self.project.stat().st_dev
        self.shadow("run", "-q", "--also", self.elsewhere, "--", "true")
        return self.elsewhere

    def _options(self, options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        if options.setdefault("text", True):
            options["errors"] = "surrogateescape"
        options["env"] = self.env | options.get("env", {})
        return {"cwd": self.project} | options

    def execute(self, *argv, code=0, **options):
        """`code` is the exit code to insist on; None for any."""
        result = subprocess.run([*self.prefix, *argv], timeout=PATIENCE, **self._options(options))
        assert code in (None, result.returncode), result
        assert "Traceback" not in str(result.stderr) or "shadowsh/" not in str(result.stderr)
        return result

    def shadow(self, *arguments, **options):
        return self.execute(self.scripts / "shadow", *arguments, **options)

    def jail(self, script, **options):
        return self.execute(self.scripts / "shadowsh", "-c", script, **options)

    def host(self, script, **options):
        return self.execute("bash", "-c", script, **options)

    def at_mnt(self, script, *, mounts="true"):
        """Run a script on the host with this sandbox at /mnt, so that home is /mnt/home."""
        enter = f"""mount --bind {self.root} /mnt; {mounts}; cd /mnt/home/project
            HOME=/mnt/home exec setpriv --ambient-caps=-all --inh-caps=-all bash -ec "$0" """
        whole = f"trap 'shadow stop >&2' EXIT\n{script}"
        return self.execute("unshare", "-cm", "--keep-caps", "bash", "-ec", enter, whole)

    @contextmanager
    def started(self, *argv, **options):
        with subprocess.Popen([*self.prefix, *argv], **self._options(options)) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def terminal(self, *argv, env=None, size=(24, 100), **options):
        argv = [*self.prefix, *argv]
        child = pexpect.spawn(
            str(argv[0]),
            [str(word) for word in argv[1:]],
            cwd=self.project,
            env=self.env | (env or {}),
            dimensions=size,
            timeout=EVENT_SECONDS * SLOWNESS,
            **options,
        )
        child.delaybeforesend = None
        try:
            yield child
        finally:
            child.close(force=True)

    @contextmanager
    def screen(self, *argv, **options):
        with self.terminal(*argv, **options) as child:
            yield Screen(child)

    def log(self):
        return self._query("log")["entries"]

    def write(self, files):
        write_files(self.project, files)

    def read(self, name):
        return (self.project / name).read_text()

    def configure(self, text):
        write_files(self.home, {".config/shadowsh/config.toml": text})

    def commit_all(self):
        self.host("git init -q -b main && git add -A && git commit -q --allow-empty -m first")

    def json(self, *arguments, **options):
        return json.loads(self.shadow(*arguments, "--json", **options).stdout)

    def _query(self, verb):
        """As `json`, but the verb runs in this process, which saves starting Python."""
        if self.prefix or self.scripts != SCRIPTS:
            return self.json(verb)
        with (
            _PROCESS_STATE,
            patch.dict(os.environ, self.env, clear=True),
            chdir(self.project),
            redirect_stdout(io.StringIO()) as output,
        ):
            assert import_module(f"shadowsh.cli.{verb}").main(parse([verb, "--json"])) == 0
        return json.loads(output.getvalue())

    def api(self, name=None):
        """The session as a Python object, which is quicker than `shadow`. It must be running."""
        with _PROCESS_STATE, patch.dict(os.environ, self.env, clear=True):
            return shadowsh.Session(self.project, name)

    @contextmanager
    def job(self, script, *, jailed=True):
        """A script that has printed a line, and waits for one. Leaving the block sends that."""
        with self.started("shadowsh" if jailed else "bash", "-c", script, stdin=-1) as process:
            process.stdout.readline()
            yield process
            if process.returncode is None:
                assert process.communicate("\n", PATIENCE) and process.returncode == 0

    def changes(self):
        return {change["path"]: change for change in self._query("status")["changes"]}

    def kinds(self):
        return {path: change["kind"] for path, change in self.changes().items()}

    def apply(self, *arguments, **options):
        return self.shadow("apply", "--yes", *(arguments or ["--all"]), **options)

    def view(self, directory="."):
        """A snapshot of the project, or of another directory, as the jail sees it."""
        script = f"import os, stat\n{inspect.getsource(snapshot)}\n"
        script += f"print(ascii(snapshot({str(directory)!r})))"
        shown = self.execute(self.scripts / "shadowsh", "-c", '"$0" -Ic "$1"', PYTHON, script)
        return ast.literal_eval(shown.stdout)

    def copy_of_project(self):
        copy = self.root / f"copy-{os.urandom(4).hex()}"
        subprocess.run(["cp", "-a", self.project, copy], check=True)
        return copy

    @property
    def session(self):
        (only,) = self._query("sessions")["sessions"]
        return only

    def kill_supervisor(self, name=None):
        session = self.json("sessions", "--session", name)["sessions"][0] if name else self.session
        pid = session["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in processes_with("shadowsh.supervisor.daemon"))

    def use_altered_install(self, additions):
        """From now on, run a copy of the package with code added to the end of some modules."""
        venv = self.root / f"altered-{os.urandom(4).hex()}"
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
        (packages,) = venv.glob("lib/*/site-packages")
        shutil.copytree(Path(shadowsh.__file__).parent, packages / "shadowsh")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        for module, code in additions.items():
            path = packages / "shadowsh" / module
            start, guard, end = path.read_text().partition('if __name__ == "__main__":')
            path.write_text(f"{start}\n{code}\n{guard}{end}")
        self.scripts = venv / "bin"
        shutil.copy(SCRIPTS / "shadowsh", self.scripts)
        entry = "import sys\nfrom shadowsh.cli.main import main\nsys.exit(main())\n"
        (self.scripts / "shadow").write_text(f"#!{self.scripts}/python\n{entry}")
        (self.scripts / "shadow").chmod(0o755)


def assert_cause_and_hint(result, *words):
    cause, hint = result.stderr.splitlines()
    assert cause.startswith(("shadow: ", "shadowsh: ")) and hint.startswith("hint: ")
    for word in words:
        assert word in result.stderr
