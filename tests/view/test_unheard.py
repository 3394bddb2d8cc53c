"""A project on a file system that can change without a word to inotify."""

import pytest
from asroot import in_own_mounts, run, sandbox_of_account

pytestmark = pytest.mark.only_as_root


@pytest.mark.parametrize("at", [".", "mounted"])
@in_own_mounts
def test_each_command_sees_what_was_written_behind_fuse(tmp_path, at):
    box = sandbox_of_account(tmp_path / "box")
    behind, point = box.home / "behind", box.project / at
    box.host(f"mkdir -p {at} {behind}; seq 5 > {behind}/file")
    run("bindfs", "-o", "entry_timeout=0,attr_timeout=0,negative_timeout=0", behind, point)
    try:
        box.jail(f"cd {at}; ls new; sed -i 1s/1/jail/ file")
        box.host("echo new > new; sed -i 5s/5/host/ file; echo KEY=made-up > .env", cwd=behind)
        seen = box.jail(f"cd {at}; cat new file .env").stdout.split()
        assert seen == ["new", "jail", "2", "3", "4", "host", "KEY=shadowsh-redacted"]
        assert "scanned before each command" in box.shadow("doctor", code=None).stdout
        box.apply()
        assert (behind / "file").read_text() == "jail\n2\n3\n4\nhost\n"
        box.shadow("apply", "--rollback")
        assert (behind / "file").read_text() == "1\n2\n3\n4\nhost\n"
    finally:
        box.shadow("stop")
        run("umount", "--lazy", point)
