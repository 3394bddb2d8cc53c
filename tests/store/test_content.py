import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowsh.store import content


@pytest.mark.parametrize("left", [0, 2, content.BLOCK, content.BLOCK + 2])
def test_the_copy_of_a_file_that_has_shrunk_has_the_digest_given_for_it(tmp_path, left):
    (tmp_path / "source").write_bytes(b"x" * left)
    with open(tmp_path / "source", "rb") as source, open(tmp_path / "copy", "w+b") as copy:
        given = content.copy(source.fileno(), left + 3, copy.fileno())
        assert given == content.digest(copy.fileno(), left + 3)


BLOCKS = st.lists(st.sampled_from([b"\0", b"a", b"b"]), max_size=4)


@given(old=BLOCKS, new=BLOCKS, tail=st.sampled_from([b"", b"\0", b"end"]))
def test_overwriting_leaves_the_new_bytes_whatever_was_there(tmp_path_factory, old, new, tail):
    before, after = (b"".join(byte * content.BLOCK for byte in each) for each in (old, new))
    after += tail
    (path := tmp_path_factory.mktemp("overwritten") / "file").write_bytes(before)
    with open(path, "r+b") as file:
        assert content.overwrite(after, len(after), file.fileno()) == content.digest(
            after, len(after)
        )
    assert path.read_bytes() == after
