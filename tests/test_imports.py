import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import shadowsh

from support import PYTHON

PACKAGE = Path(shadowsh.__file__).parent
DOWNWARD = [
    *("cli", "mcp", "api", "terminal", "doctor", "client", "supervisor", "agents", "operations"),
    *("changes", "git", "view", "jail", "net", "policy", "guards", "secrets", "store"),
    *(
        "gitrepo",
        "config",
        "display",
        "proxy",
        "protocol",
        "the modules at the top",
        "text",
        "linux",
    ),
]
HEAVY = {"asyncio", "pathspec", "prompt_toolkit", "pyroute2", "pyseccomp", "rapidfuzz"}
HEAVY |= {"cryptography", "h11", "mcp", "pexpect", "ptyprocess", "pygments", "watchdog"}
HEAVY |= {"tomlkit"}


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


MODULES = {module_name(path): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
del MODULES["shadowsh"]  # the public names, which come from `api`


def imports_of(module):
    """Those inside functions and those for annotations count too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            for whole in (f"{node.module}.{each.name}" for each in node.names):
                if whole in MODULES or node.module in MODULES:
                    yield whole if whole in MODULES else node.module


def rank(module):
    package = module.split(".")[1]
    return DOWNWARD.index(package if package in DOWNWARD else "the modules at the top")


def test_imports_point_one_way():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert packages == set(DOWNWARD) - {"the modules at the top"}
    upward = [(own, name) for own in MODULES for name in imports_of(own) if rank(name) < rank(own)]
    assert upward == []


def test_no_imports_form_a_cycle():
    graph = {module: set(imports_of(module)) for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_module_has_a_hook_for_a_higher_layer_to_set():
    """As in `on_change: Callable | None = None`, which an import test cannot see through."""
    hooks = [
        (module, ast.unparse(node.target))
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.AnnAssign)
        and ast.unparse(node.annotation).startswith("Callable")
        and (isinstance(node.target, ast.Attribute) or node in tree.body)
    ]
    assert hooks == []


def test_no_module_uses_what_a_python_built_for_an_old_libc_lacks():
    """As conda's does. linux/handles.py makes these calls itself."""
    lacking = {"memfd_create", "pidfd_open", "pidfd_send_signal"}
    for name, tree in MODULES.items():
        used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        assert not used & lacking, name


def test_only_the_store_speaks_sql():
    def speaks_sql(tree):
        names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        return names & {"execute", "executemany", "executescript"}

    assert {name.split(".")[1] for name, tree in MODULES.items() if speaks_sql(tree)} == {"store"}


def test_the_front_ends_reach_a_session_through_the_client_alone():
    for module in MODULES:
        if module.split(".")[1] in ("cli", "mcp", "terminal", "api"):
            reached = {name.split(".")[1] for name in imports_of(module)}
            assert not reached & {"supervisor", "view", "changes", "net"}, module
            # `export` alone also works on a session whose supervisor cannot start.
            assert "operations" not in reached or module == "shadowsh.cli.export"


def imported(box, *argv):
    report = box.execute(*argv, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return set(re.findall(r"\| +([\w.]+)\n", report))


def test_a_warm_command_starts_no_python(box):
    box.jail("true")
    trace = box.execute("strace", "-e", "trace=execve", "shadowsh", "-c", "true").stderr
    assert trace.count("execve(") == 1


@pytest.mark.parametrize("options", [[], ["--quiet"]])
def test_a_plain_run_imports_only_the_entry_point(box, options):
    box.jail("true")
    bare = imported(box, PYTHON, "-c", "import re")  # which the installer's script may
    ours = imported(box, "shadow", "run", *options, "--", "true") - bare
    assert ours == {"shadowsh", "shadowsh.cli", "shadowsh.cli.main"}


def test_no_other_run_and_no_supervisor_imports_anything_heavy(box):
    box.jail("true")
    client = imported(box, "shadow", "run", "--timeout=100", "--", "true")
    assert "argparse" in client and not client & {*HEAVY, "msgspec", "sqlite3", "subprocess"}
    assert not imported(box, PYTHON, "-c", "import shadowsh.supervisor.server") & HEAVY
    assert "rapidfuzz" not in Path(f"/proc/{box.session['pid']}/maps").read_text()
