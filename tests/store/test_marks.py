import stat

from hypothesis import given
from hypothesis import strategies as st

from shadowsh.store.entry import Entry
from shadowsh.store.marks import is_marked, with_marks

NOW = 1_700_000_000_000_051_690  # within a few steps of a marked time


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans(), st.booleans())))
def test_only_the_wanted_times_are_marked_and_files_keep_their_order(rows):
    modes = {False: stat.S_IFREG, True: stat.S_IFLNK}
    entries = [Entry(modes[is_link], 0, NOW + rank, 0, 0) for rank, is_link, _ in rows]
    wanted = [mark for _, _, mark in rows]
    pairs = list(zip(entries, with_marks(entries, wanted), strict=True))
    assert [is_marked(new.mtime) for _, new in pairs] == wanted
    assert all(0 <= old.mtime - new.mtime < 5_000_000 for old, new in pairs)
    files = [(old.mtime, new.mtime) for old, new in pairs if old.mode == stat.S_IFREG]
    assert all(new < later for old, new in files for then, later in files if old < then)
