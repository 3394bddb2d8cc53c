import json
import os

import pytest

from support import assert_cause_and_hint, snapshot

EDIT = """
    shadowsh -c 'echo new >> d/file'; cat d/file; shadow status --json
    shadow apply --all --yes > /dev/null; cat d/file; shadow stop > /dev/null
"""


def backend_that_edits(result):
    untouched, status, *applied = result.stdout.splitlines()
    assert (untouched, applied) == ("old", ["old", "new"])
    return json.loads(status)["backend"]


def test_an_ordinary_project_gets_an_overlay(box):
    assert backend_that_edits(box.host(f"mkdir d; echo old > d/file; {EDIT}")) == "overlay"


@pytest.mark.parametrize(
    "setup",
    [
        "mount -t tmpfs none d",
        "mkdir -p ~/.local ~/o/{l,u,w}; cd ~/o; "
        "mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,userxattr none ~/.local; cd ~/project",
    ],
    ids=["a mount point in the project", "state that cannot be an upper layer"],
)
def test_a_copy_serves_where_an_overlay_cannot(box, setup):
    script = f"set -e; mkdir d; {setup}; echo old > d/file; {EDIT}"
    assert backend_that_edits(box.execute("unshare", "-rm", "bash", "-c", script)) == "copy"


@pytest.mark.also_as_root
def test_a_file_of_another_group_can_be_edited(box):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        assert not os.environ.get("CI"), "the tester needs a second group"
        pytest.skip("the tester has no second group")
    box.write({"d/file": "old\n"})
    for path in ("d", "d/file"):
        os.chown(box.project / path, -1, min(groups))
    assert backend_that_edits(box.host(EDIT)) == "copy"


@pytest.mark.parametrize("chosen", ["overlay", "copy"])
def test_home_can_be_the_project(box, chosen):
    box.write({"file": "old"})
    home = {"cwd": box.home}
    script = "echo new > project/file; echo x > .bashrc; ls -A .local/state/shadowsh 2>&-; true"
    assert box.shadow("run", "--backend", chosen, "--", "sh", "-c", script, **home).stdout == ""
    box.apply(code=3, **home)
    assert snapshot(box.project) == {"file": ("0o100644", b"new\n")}
    assert [change["path"] for change in box.json("status", **home)["changes"]] == [".bashrc"]


def test_a_session_keeps_its_backend(box):
    box.shadow("run", "--backend", "copy", "--", "touch", "file")
    box.shadow("stop")
    assert box.json("status")["backend"] == "copy"
    assert_cause_and_hint(box.shadow("run", "--backend", "overlay", "--", "true", code=125), "copy")
