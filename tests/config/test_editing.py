import codecs

import pytest

from shadowsh.config.editing import add_allowed_host
from shadowsh.errors import ShadowError

NEW = '"a.test:443"'
EDITS = [
    ("", f"allow_host = [{NEW}]\n"),
    ("allow_host = ['b']  # mine\n", f"allow_host = ['b', {NEW}]  # mine\n"),
    ('allow_host = [\n  "b",  # why\n]\n', f'allow_host = [\n  "b",  # why\n  {NEW},\n]\n'),
    (f"allow_host = [{NEW}]", f"allow_host = [{NEW}]"),
    (
        "# top\r\nquiet = true\r\n\r\n[agents.mine]\r\nhosts = []\r\n",
        f"# top\r\nquiet = true\r\nallow_host = [{NEW}]\r\n\r\n[agents.mine]\r\nhosts = []\r\n",
    ),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("before", "after"), EDITS)
def test_a_host_is_added_and_the_rest_stays_as_it_was(tmp_path, before, after, encoding):
    (real := tmp_path / "real").write_bytes(codecs.encode(before, encoding))
    real.chmod(0o640)
    (link := tmp_path / "config.toml").symlink_to("real")
    add_allowed_host(str(link), "a.test:443", [])
    assert real.read_bytes() == codecs.encode(after, encoding)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert len(list(tmp_path.iterdir())) == 2


def test_a_missing_file_is_made(tmp_path):
    add_allowed_host(str(path := tmp_path / "new/config.toml"), "a.test:443", [])
    assert path.read_text() == f"allow_host = [{NEW}]\n"


@pytest.mark.parametrize(
    ("text", "mode", "project", "why"),
    [
        ("", 0o444, "other", "read-only"),
        ("[", 0o644, "other", "cannot read"),
        ("", 0o644, "dotfiles", "project"),
    ],
)
def test_a_file_that_must_not_be_written_is_left_alone(tmp_path, text, mode, project, why):
    (tmp_path / "dotfiles").mkdir()
    (real := tmp_path / "dotfiles/config.toml").write_text(text)
    real.chmod(mode)
    (link := tmp_path / "config.toml").symlink_to(real)
    with pytest.raises(ShadowError, match=why):
        add_allowed_host(str(link), "a.test:443", [str(tmp_path.resolve() / project)])
    assert real.read_text() == text
