"""A toolchain or a cache can rename the directories that it has on the host."""

import pytest

from support import PYTHON, snapshot, write_files

RENAME = f"{PYTHON} -c 'import os, sys; os.rename(*sys.argv[1:])'"  # mv would copy instead
LIST = "find . -printf '%p %m %l\\n' | sort; find . -type f | sort | xargs cat"


@pytest.mark.parametrize(
    ("place", "kind"), [(".rustup", "overlay"), ("go/pkg/mod", "overlay"), (".rustup", "copy")]
)
def test_directories_move_as_outside_and_the_hosts_stay(box, place, kind):
    box.env["SHADOWSH_BACKEND"] = kind
    top = box.home / place
    write_files(top, {"toolchains/a/lib/deep/x": "x", "toolchains/a/y": "y", "tmp/z": "z"})
    (top / "toolchains/a/link").symlink_to("y")
    (top / "toolchains/a/lib/deep").chmod(0o555)
    before = snapshot(top)
    script = f"""set -e; cd {top}; echo new > toolchains/a/lib/new
        {RENAME} toolchains/a/lib tmp/lib; {RENAME} {top}/toolchains/a/ toolchains/b
        {RENAME} tmp toolchains/a; {RENAME} toolchains/a/lib toolchains/b/lib; {LIST}"""
    inside = box.jail(script).stdout
    assert snapshot(top) == before and box.changes() == {}
    box.shadow("stop")
    assert box.jail(f"cd {top}; {LIST}").stdout == inside == box.host(script).stdout


def test_a_credential_does_not_come_along(box):
    top = box.home / ".nvm/versions/node/v1"
    write_files(top, {"bin/tool": "#!/bin/sh\n", "lib/data": "", "lib/node_modules/npm/a": ""})
    write_files(top, {"etc/npmrc": "made-up", "etc/kept": ""})
    (top / "bin/tool").chmod(0o755)
    box.env["PATH"] += f":{top}/bin"
    script = f"cd {top}; {RENAME} etc moved && mkdir etc && find moved etc -type f | sort"
    assert box.jail(script).stdout.split() == ["moved/kept"]
    assert box.host(script).stdout.split() == ["moved/kept", "moved/npmrc"]


def test_an_agent_renames_in_its_own_directory_of_settings(box):
    write_files(box.root, {"skills/one/SKILL.md": "text"})
    (box.home / ".codex").mkdir()
    (box.home / ".codex/prompts").symlink_to(box.root / "skills")
    program = """import os
os.chdir(os.path.expanduser("~/.codex/prompts"))
os.rename("one", "two"); print(os.listdir("two"))"""
    write_files(box.home, {"tools/bin/agent": f"#!{PYTHON}\n{program}\n"})
    (agent := box.home / "tools/bin/agent").chmod(0o755)
    said = box.shadow("run", "--agent", "codex", "--", agent).stdout
    assert said == "['SKILL.md']\n" and (box.root / "skills/one").is_dir()
