"""`expose`, `mask` and `publish` count from the next command, while a job goes on running."""

import socket

import pytest

from support import PYTHON, wait_until, write_files

SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 8123))
print("up", flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(b"still here")
"""
TOOL = {"opt/tool/bin/tool": "#!/bin/sh\n", "opt/tool/lib/own": "hush", "opt/tool/lib/plain": "p"}


@pytest.fixture
def serve(box):
    """Starts a server in the background. It must still answer when the test ends."""

    def start():
        with box.started("shadowsh", "-c", '"$0" -c "$1" &', PYTHON, SERVER) as starter:
            assert (starter.stdout.readline(), starter.wait()) == ("up\n", 0)

    yield start
    assert box.jail("cat < /dev/tcp/127.0.0.1/8123").stdout == "still here"


def read(box, *paths, options=()):
    """What the next command reads at each path, with "-" where it cannot."""
    script = "; ".join(f"cat {path} 2> /dev/null || printf -; echo" for path in paths)
    result = box.shadow("run", *options, "--", "bash", "-c", script)
    assert result.stderr == ""
    return [line for line in result.stdout.splitlines() if line]


def install_tool(box, top):
    write_files(top, TOOL)
    (top / "opt/tool/bin/tool").chmod(0o755)
    box.env["PATH"] += f":{top}/opt/tool/bin"
    return top / "opt/tool/lib"


def policy(box, key):
    rules = box.json("status", "--policy")["policy"]
    return {rule["value"]: rule["in_force"] for rule in rules if rule["key"] == key}


@pytest.mark.parametrize("backend_name", ["overlay", "copy"])
def test_the_projects_files_are_shown_and_masked_in_turn(box, serve, backend_name):
    box.env["SHADOWSH_BACKEND"] = backend_name
    box.write({".env": "A=hush\n", "own": "a secret of some length\n"})
    box.configure('mask = ["own"]')
    serve()
    masked = read(box, ".env", "own")
    assert masked[0] == "A=shadowsh-redacted" and "masked" in masked[1]
    for looser in ('expose = [".env"]', 'unmask = ["A"]'):
        box.configure(looser)
        assert read(box, ".env", "own") == ["A=hush", "a secret of some length"]
        box.configure('mask = ["own"]')
        assert read(box, ".env", "own") == masked
    assert box.changes() == {}


def test_an_edit_of_a_masked_file_lands_with_the_real_values_after_it_is_exposed(box, serve):
    box.write({".env": "A=hush\nB=1\nC=2\nPORT=8000\n"})
    serve()
    box.jail("sed -i s/8000/9000/ .env")
    box.configure('expose = [".env"]')
    assert box.jail("cat .env").stdout == "A=hush\nB=1\nC=2\nPORT=9000\n"
    box.apply("--all", "--include-sensitive")
    assert box.read(".env") == "A=hush\nB=1\nC=2\nPORT=9000\n"


@pytest.mark.parametrize("is_there_at_start", [False, True])
def test_paths_outside_come_and_go(box, serve, is_there_at_start):
    write_files(box.home, {"data/set": "one", ".npmrc": "two", ".config/gh/hosts.yml": "hush"})
    write_files(box.home, {".config/plain": "three"})
    write_files(box.root, {"far/file": "four"})
    (box.project / "link").symlink_to(box.root / "far")
    paths = "~/data/set", "~/.npmrc", "~/.config/plain", "link/file", "~/.config/gh/hosts.yml"
    exposing = 'expose = ["~/data", "~/.npmrc", "~/.config", "link"]'
    box.configure(exposing if is_there_at_start else "")
    serve()
    for _ in range(2):
        box.configure(exposing)
        assert read(box, *paths) == ["one", "two", "three", "four", "-"]
        assert "Read-only" in box.jail("echo > ~/data/set", code=1).stderr
        box.configure("")
        assert read(box, *paths) == ["-"] * 5
    assert box.json("status")["outside"] == []


def test_a_run_with_a_cell_of_its_own_follows_too(box, serve):
    write_files(box.home, {"data/set": "one", "data/own": "hush", "more": "two"})
    serve()
    box.configure('expose = ["~/more"]\nmask = ["~/data/own"]')
    paths = "~/more", "~/data/set", "~/data/own"
    assert read(box, *paths, options=["--expose", "~/data"]) == ["two", "one", "-"]
    assert read(box, *paths, options=["--expose", "~/data/own"]) == ["two", "-", "hush"]
    assert read(box, *paths) == ["two", "-", "-"]


def test_an_exposed_path_shows_once_the_host_has_it(box, serve):
    box.configure('expose = ["~/later"]')
    serve()
    write_files(box.home, {"later": "here"})
    assert read(box, "~/later") == ["here"]


def test_exposing_home_leaves_the_view_and_the_toolchains_in_place(box, serve):
    lib = install_tool(box, box.home)
    write_files(box.home, {"notes": "n", ".ssh/key": "hush"})
    serve()
    box.jail(f"printf staged > new; printf installed > {lib}/new")
    box.configure('expose = ["~"]')
    paths = "~/notes", "new", f"{lib}/new", "~/.ssh/key", f"{box.state}/sessions/*/*/session.json"
    assert read(box, *paths) == ["n", "staged", "installed", "-", "-"]


def test_a_mount_that_a_command_has_moved_is_taken_away_all_the_same(box, serve):
    write_files(box.home, {"a/data/set": "one"})
    box.configure('expose = ["~/a/data"]')
    serve()
    assert box.jail("mv ~/a ~/b; cat ~/b/data/set").stdout == "one"
    box.configure("")
    assert read(box, "~/b/data/set") == ["-"]


@pytest.mark.parametrize("place", ["overlay", "bound file", "bound directory", "exposed"])
@pytest.mark.parametrize("is_masked_at_start", [False, True])
def test_a_mask_outside_the_project_comes_and_goes(box, serve, place, is_masked_at_start):
    base = 'expose = ["~/opt"]\n' if place == "exposed" else ""
    if base:
        write_files(box.home, TOOL)
    else:
        install_tool(box, box.home)
    if place.startswith("bound"):  # a toolchain that holds our state cannot be an overlay
        state = "opt/tool/lib/state" if place == "bound file" else "opt/tool/state"
        write_files(box.home, {f"{state}/keep": "", "opt/tool/pyvenv.cfg": ""})
        box.env["XDG_STATE_HOME"] = f"{box.home}/{state}"
    masking = base + 'mask = ["~/opt/tool/lib/own"]'
    box.configure(masking if is_masked_at_start else base)
    serve()
    for _ in range(2):
        box.configure(masking)
        assert box.jail("cd ~/opt/tool/lib; grep -l '' own plain", code=None).stdout == "plain\n"
        box.host("cd ~/opt/tool/lib; printf hush > next; mv next own")
        box.jail("grep -s hush ~/opt/tool/lib/own && exit 9; true")
        box.configure(base)
        assert read(box, "~/opt/tool/lib/own") == ["hush"]


def test_a_job_loses_a_path_at_once_and_gains_one_only_with_a_command(box):
    write_files(box.home, {"old": "x", "new": "x"})
    box.configure('expose = ["~/old"]')
    script = "while test -s ~/old; do sleep 0.05; done; ls ~ > next; mv next seen"
    box.jail(f"({script}) > /dev/null 2>&1 &")
    box.configure('expose = ["~/new"]')
    wait_until(lambda: "seen" in box.changes())
    assert "new" not in box.jail("cat seen").stdout.split()
    assert read(box, "~/new") == ["x"]


def test_a_credential_in_a_home_that_is_the_project_can_be_exposed(box):
    write_files(box.home, {".ssh/key": "hush"})
    here = {"cwd": box.home, "env": {"SHADOWSH_PROJECT": str(box.home)}}
    box.jail("sleep 100 > /dev/null 2>&1 &", **here)
    for config, seen in (('expose = ["~/.ssh"]', "hush"), ("", "")):
        box.configure(config)
        assert box.jail("cat .ssh/key", code=None, **here).stdout == seen


def test_a_port_comes_and_goes_and_is_in_force_only_once_it_is_published(box, serve):
    serve()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        box.configure(f"publish = [{port}]")
        assert policy(box, "publish") == {port: False}
    box.jail("true")
    assert policy(box, "publish") == {port: True}
    socket.create_connection(("127.0.0.1", port)).close()
    box.configure("")
    box.jail("true")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_setting_that_needs_a_new_jail_is_listed_with_the_value_in_force(box, serve):
    serve()
    box.configure("directory_renames = false")
    assert "directory_renames waits" in box.shadow("run", "--", "true").stderr
    assert policy(box, "directory_renames") == {False: False, True: True}
    assert "not in force until: shadow stop" in box.shadow("status", "--policy").stdout


def test_a_mask_says_that_it_cannot_hide_what_the_jail_has_edited(box):
    box.write({"notes": "hush\n"})
    box.jail("echo more >> notes")
    box.configure('mask = ["notes"]')
    assert "cannot hide notes: the jail has its own" in box.jail("true").stderr
    box.apply("notes", "--force", "--include-sensitive")
    assert box.read("notes") == "hush\nmore\n"
    assert "hush" not in box.jail("cat notes").stdout
