"""What the person's links, scripts and variables bring into the jail, and what others' cannot."""

import os
import shutil
import subprocess
import sysconfig

import pytest

from support import PYTHON, write_files

SECRET = "ghp_" + "Zq8rT2mXv9" * 4
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def script(path, text):
    write_files("/", {path: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def python_in(prefix):
    """An install of Python, with a private file beside its parts."""
    write_files(prefix, {"notes": "private"})
    (prefix / "bin").mkdir()
    shutil.copy(os.path.realpath(PYTHON), prefix / "bin/python3")
    link(prefix / "lib" / os.path.basename(STANDARD_LIBRARY), STANDARD_LIBRARY)
    return prefix / "bin/python3"


def make_venv(path, *options, python=PYTHON):
    """Returns its site-packages."""
    subprocess.run([python, "-m", "venv", "--without-pip", *options, path], check=True)
    return next(path.glob("lib/*/site-packages"))


def node_package(path, code="module.exports = 'linked'"):
    write_files(path, {"package.json": "{}", "index.js": code})
    return path


def assert_absent(box, *paths, **options):
    test = "; ".join(f"test -e {path} && echo {path}" for path in paths) + "; true"
    assert box.host(test, **options).stdout.count("\n") == len(paths)
    assert box.jail(test, **options).stdout == ""


@pytest.mark.parametrize(("place", "options"), [(".venv", []), ("api/env", ["--copies"])])
def test_a_virtualenv_brings_its_interpreter_and_nothing_beside_it(box, place, options):
    make_venv(box.project / place, *options, python=python_in(box.home / "opt/python"))
    box.host("git init -q")
    said = box.jail(f"{place}/bin/python -c 'import sys; print(sys.base_prefix)'").stdout
    assert said == f"{box.home}/opt/python\n"
    assert_absent(box, "~/opt/python/notes")


def test_a_linked_virtualenv_and_a_linked_node_modules_show(box):
    make_venv(box.home / "envs/app")
    node_package(box.root / "disk/node_modules/dep")
    write_files(box.root, {"disk/notes": ""})
    link(box.project / ".venv", box.home / "envs/app")
    link(box.project / "node_modules", box.root / "disk/node_modules")
    command = """.venv/bin/python -c 'print(1)'; node -p "require('dep')" """
    assert box.jail(command).stdout == "1\nlinked\n"
    assert_absent(box, box.root / "disk/notes")


def test_a_linked_package_shows_read_only_with_its_dependencies_and_no_secrets(box):
    package = node_package(box.home / "mono/packages/a", "module.exports = require('hoisted')")
    node_package(box.home / "mono/node_modules/hoisted")
    deep = "test/a/b/c/d/settings.json"
    write_files(package, {".env": SECRET, ".git/config": "", deep: f'{{"token": "{SECRET}"}}'})
    write_files(package, {"state/terraform.tfstate": SECRET * 2000, "../b/notes": ""})
    link(box.project / "node_modules/@me/a", "../../../mono/packages/a")
    assert box.jail("""node -p "require('@me/a')" """).stdout == "linked\n"
    assert box.jail(f"cat {package}/{deep}").stdout == '{"token": "shadowsh-redacted"}'
    assert_absent(box, *(package / n for n in (".env", ".git", "../b", "state/terraform.tfstate")))
    assert "Read-only" in box.jail(f"echo > {package}/index.js", code=1).stderr
    assert box.shadow("run", "--expose", package, "--", "ls", package / ".git").stdout == "config\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("_lib.pth", "{lib}\n"),
        ("__editable___lib_finder.py", "MAPPING: dict[str, str] = {{'words': '{lib}/words'}}\n"),
        ("_editable_impl_lib.py", "F.map_module('words', '{lib}/words/__init__.py')\n"),
    ],
)
def test_an_editable_install_shows_only_its_modules(box, name, text):
    lib = box.home / "lib"
    files = {"pyproject.toml": "", "words/__init__.py": "print('edited')", "data/people.csv": ""}
    write_files(lib, files)
    write_files(make_venv(box.project / ".venv"), {name: text.format(lib=lib)})
    assert box.jail(f"cd {lib}; ls; python3 -c 'import words'").stdout == "words\nedited\n"


def test_launchers_on_path_bring_what_they_start(box):
    write_files(box.home, {"apps/a/lib/data": "a ", "apps/notes": "", "apps/c.py": "print('c')"})
    script(box.home / "apps/a/bin/a", 'cat "$(dirname "$0")/../lib/data"')
    script(box.home / "bin/a", 'TOP=$HOME/apps\ncat $TOP/notes\nexec "$TOP/a/bin/a" "$@"')
    node_package(box.home / "apps/b", "module.exports = 'b '")
    write_files(box.home, {"apps/b/cli.js": "#!/usr/bin/env node\nconsole.log(require('.'))"})
    (box.home / "apps/b/cli.js").chmod(0o755)
    link(box.home / "bin/b", "../apps/b/cli.js")
    script(box.home / "bin/c", 'python3 ~/apps/c.py "$@"')
    box.env["PATH"] += f":{box.home}/bin"
    assert box.jail("a; b; c").stdout.split() == ["a", "b", "c"]
    assert_absent(box, "~/apps/notes")


def test_sourced_files_show_recursively_without_their_secrets(box):
    files = {
        "dots/profile": 'D=$(dirname "$(readlink -f "$BASH_SOURCE")")\n'
        'for f in "$D"/parts/*; do . "$f"; done\n'
        "[ -f ~/.secrets ] && source ~/.secrets\nnever() { . ~/.netrc; cat ~/notes; . notes; }",
        "dots/parts/one": f"export API_TOKEN={SECRET}\n. ~/dots/two",
        "dots/two": "greet() { echo hello; }\nagain() { . ~/dots/parts/one; }",
        ".secrets": "export STRIPE=plain-word",
        ".netrc": "",
        "notes": "",
    }
    write_files(box.home, files)
    link(box.home / ".bash_profile", "dots/profile")
    result = box.execute("shadowsh", "-lc", "greet; echo $API_TOKEN $STRIPE")
    assert (result.stdout, result.stderr) == ("hello\nshadowsh-redacted shadowsh-redacted\n", "")
    assert_absent(box, "~/.netrc", "~/notes")


@pytest.mark.parametrize("top", ["home/moved", "outside"])
def test_start_up_files_count_where_variables_put_them(box, top):
    moved = box.root / top
    names = {"bash": "env", "zsh": "z/.zshenv", "fish": "c/fish/config.fish"}
    write_files(moved, {name: f"source {moved}/{shell}.part" for shell, name in names.items()})
    write_files(moved, {f"{shell}.part": f"echo {shell}" for shell in names})
    box.env |= {"BASH_ENV": f"{moved}/env", "ZDOTDIR": f"{moved}/z"}
    box.env["XDG_CONFIG_HOME"] = f"{moved}/c"
    assert box.jail("zsh -c true; fish -c true").stdout == "bash\nzsh\nfish\n"


def test_a_start_up_file_finds_its_parts_in_a_linked_directory(box):
    files = {"config.fish": "source ~/.config/fish/more.fish", "more.fish": "echo more"}
    write_files(box.home / "dots/fish", files)
    link(box.home / ".config/fish", "../dots/fish")
    assert box.jail("fish -c true").stdout == "more\n"


def test_a_search_path_shows_only_what_holds_its_kind_of_file(box):
    write_files(box.home, {"py/word.py": "print('py')", "py/notes": "", "inc/a.h": "", "doc/a": ""})
    box.env |= {"PYTHONPATH": f"{box.home}/py:{box.home}/doc"}
    box.env["CPATH"] = f"{box.home}/inc:{box.home}/doc:{box.home}"
    assert box.jail("python3 -c 'import word'; ls ~/inc").stdout == "py\na.h\n"
    assert_absent(box, "~/py/notes", "~/doc")


def test_moved_caches_and_outputs_are_warm_and_writable_and_never_written_back(box):
    disk = box.root / "disk"
    warm = ["target/.rustc_info.json", "gradle/caches/modules-2/a", "go/pkg/mod/cache/download/a"]
    private = ["gradle/init.d/login.gradle", "go/src/app/main.go", "papers/a"]
    write_files(disk, dict.fromkeys([*warm, *private], "x"))
    (disk / "empty").mkdir()
    named = {"CARGO_TARGET_DIR": "target", "GRADLE_USER_HOME": "gradle", "GOPATH": "go"}
    named |= {"GOTMPDIR": "empty", "UV_CACHE_DIR": "papers"}
    named |= {"CCACHE_DIR": "/srv/none", "CARGO_BUILD_BUILD_DIR": "/srv/none"}
    box.env |= {name: str(disk / place) for name, place in named.items()}
    before = sorted(disk.rglob("*"))
    said = box.jail(
        f"cd {disk}; cat {' '.join(warm)}; touch {{target,gradle,go}}/made $GOTMPDIR/made &&"
        'mkdir -p $CARGO_BUILD_BUILD_DIR && echo " ${CCACHE_DIR-dropped} $GOPATH"'
    )
    assert said.stdout == f"xxx dropped {disk}/go\n"
    assert_absent(box, *(disk / name for name in private))
    assert sorted(disk.rglob("*")) == before and box.changes() == {}


def test_a_later_callers_variables_expose_nothing_and_get_a_hint(box):
    write_files(box.home, {"env": "true", "py/word.py": "", "cache/sdists-v1": ""})
    box.jail("true")
    later = {"BASH_ENV": "env", "PYTHONPATH": "py", "UV_CACHE_DIR": "cache"}
    variables = {name: str(box.home / place) for name, place in later.items()}
    assert_absent(box, *variables.values(), env=variables)
    said = box.jail("python3 -c 'import word'", env=variables, code=1).stderr
    assert "~/py ($PYTHONPATH leads there" in said and "--expose ~/py (or restart" in said


class Private:
    """Folders of home that look like dependencies, and a script that points at each of them."""

    PATHS = ("~/app", "~/node_modules_of/node_modules", "~/python", "~/lib", "~/tool", "~/env")

    def __init__(self, box):
        node_package(box.home / "app")
        node_package(box.home / "node_modules_of/node_modules/a")
        python_in(box.home / "python")
        write_files(box.home, {"lib/setup.py": "", "tool/lib/a": "", "env/pyvenv.cfg": ""})
        script(box.home / "tool/bin/tool", "true")
        box.env["PATH"] += f":{box.project}/bin:{box.project}/scripts"
        self.pointing = """
            mkdir -p node_modules web v/bin v/lib/python3/site-packages scripts
            ln -s ../../app node_modules/app; ln -s ~/node_modules_of/node_modules web/
            echo "home = $HOME/python/bin" > v/pyvenv.cfg; ln -s ~/python/bin/python3 v/bin/python
            echo ~/lib > v/lib/python3/site-packages/a.pth; ln -s ~/env .venv; ln -s ~/tool/bin bin
            echo "#!$HOME/tool/bin/tool" > scripts/run; chmod +x scripts/run"""


def test_the_persons_own_pointers_count_also_after_a_rollback(box):
    box.commit_all()
    box.host(Private(box).pointing)
    box.jail(f"ls -d {' '.join(Private.PATHS)} && rm -r node_modules web v .venv bin scripts")
    box.apply()
    box.shadow("apply", "--rollback", "--yes")
    box.shadow("stop")
    box.jail(f"ls -d {' '.join(Private.PATHS)}")


def test_the_jails_pointers_expose_nothing_before_or_after_an_apply(box):
    box.jail(Private(box).pointing)
    box.shadow("stop")
    assert_absent(box, *Private.PATHS)
    box.apply()
    box.shadow("stop")
    assert_absent(box, *Private.PATHS)
    said = box.jail("false", code=1).stderr
    assert "may have come from the jail or a clone" in said

    box.jail("rm -r node_modules web v .venv bin scripts")
    box.apply()
    box.shadow("apply", "--rollback", "--yes")
    box.shadow("stop")
    shutil.rmtree(box.state)  # no history, and no session, has a record of them
    assert_absent(box, *Private.PATHS)


@pytest.mark.parametrize(
    "arrival",
    [
        "git init -q && git add -A && git commit -qm a && cd .. && mv project origin &&"
        "git clone -q origin project",
        "git init -q && git add -A && git commit -qm a && git rm -rq --cached . &&"
        "git commit -q --amend --allow-empty -m b && git reflog expire --expire=now --all",
        "tar cf ../a.tar --format=gnu . && rm -r * .venv && tar xf ../a.tar",
    ],
    ids=["clone", "untracked since", "archive"],
)
def test_pointers_that_came_with_the_project_expose_nothing(box, arrival):
    box.host(Private(box).pointing)
    box.host(arrival)
    assert_absent(box, *Private.PATHS)


def test_a_link_of_the_persons_stops_counting_when_the_jail_moves_it(box):
    node_package(box.home / "app")
    link(box.project / "a/b/node_modules/app", "../../app")
    box.jail("mv a/b/node_modules .")
    box.apply()
    box.shadow("stop")
    assert (box.project / "node_modules/app/index.js").exists()
    assert_absent(box, "~/app")


def test_not_even_the_persons_link_exposes_what_is_no_dependency(box):
    write_files(box.home, {"papers/a.py": "", "package.json": "{}", "papers/bin/python3": ""})
    for name in ("node_modules/a", "web/node_modules", ".venv", "v/bin/python", "bin"):
        link(box.project / name, box.home / "papers")
    script(box.home / "papers/build", "true")
    box.env["PATH"] += f":{box.project}/bin"
    link(box.project / "node_modules/home", box.home)
    box.write({"v/pyvenv.cfg": f"home = {box.home}/papers/bin"})
    box.write({"v/lib/python3/site-packages/a.pth": f"{box.home}/papers\n/\0\n"})
    assert_absent(box, "~/papers", "~/package.json")


def test_expose_does_not_follow_a_link_that_the_jail_made(box):
    write_files(box.home, {"papers/a": ""})
    box.jail("ln -s ~/papers data")
    box.apply()
    refusal = box.shadow("run", "--expose", "data", "--", "true", code=None)
    assert refusal.returncode and f"--expose {box.home}/papers" in refusal.stderr
    box.configure('expose = ["data"]')
    box.shadow("stop")
    assert_absent(box, "~/papers")


def test_a_start_up_file_in_the_project_brings_nothing_from_outside(box):
    write_files(box.home, {"notes": "true", "project/profile": ". ~/notes"})
    link(box.home / ".bashrc", "project/profile")
    assert_absent(box, "~/notes")
    assert "--expose ~/notes" in box.jail("false", code=1).stderr


def test_what_is_left_out_is_told_once_for_each_program_or_when_named(box):
    write_files(box.home, {"datasets/a": "", "sdk/a": ""})
    link(box.project / "data", box.home / "datasets")
    box.write({"train": "cat data/a 2> /dev/null"})
    box.env |= {"ACME_HOME": f"{box.home}/sdk", "GONE_HOME": f"{box.home}/sdk/gone"}
    assert box.jail("sh train", code=1).stderr == (
        "shadowsh: blocked ~/datasets (data leads there), ~/sdk ($ACME_HOME leads there); "
        "to allow: --expose ~/datasets, --expose ~/sdk\n"
    )
    assert box.jail("sh train", code=1).stderr == ""
    assert box.jail("grep x train", code=1).stderr == ""
    for _ in range(2):
        assert box.jail("test -e data/a", code=1).stderr.endswith("allow: --expose ~/datasets\n")
    box.shadow("run", "--expose", "~/datasets", "--", "sh", "train")


def test_a_virtualenv_that_is_newer_than_the_session_gets_a_hint_that_works(box):
    box.write({"check": ".venv/bin/python -c 'print(1)'"})
    box.jail("true")
    make_venv(box.project / ".venv", python=python_in(box.home / "opt/python"))
    assert "--expose ~/opt/python (or restart" in box.jail("sh check", code=127).stderr
    assert box.shadow("run", "--expose", "~/opt/python", "--", "sh", "check").stdout == "1\n"
