import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowsh.text import linediff
from shadowsh.text.merge import merge_for_editing, merge_texts

BASE = [f"line {number}\n" for number in range(12)]


def edited(side):
    """Each line kept, changed, dropped or followed by a new one. No two lines are alike."""
    fates = st.lists(st.sampled_from("kkkkkkkcdi"), min_size=12, max_size=12)
    return fates.map(
        lambda each: "".join(
            {"k": line, "c": side + line, "d": "", "i": line + side + "new " + line}[fate]
            for fate, line in zip(each, BASE, strict=True)
        ).encode()
    )


@settings(max_examples=300)
@given(one=edited("one "), other=edited("other "))
def test_merges_all_that_git_merges_and_the_same_way(tmp_path_factory, one, other):
    base = "".join(BASE).encode()
    directory = tmp_path_factory.mktemp("merge")
    for name, text in (("one", one), ("base", base), ("other", other)):
        (directory / name).write_bytes(text)
    argv = ["git", "merge-file", "-p", "one", "base", "other"]
    git = subprocess.run(argv, cwd=directory, capture_output=True)
    merged = merge_texts(base, one, other)
    if git.returncode == 0:
        assert merged == (git.stdout, True)
    for line in {*one.splitlines(), *other.splitlines()} - {*base.splitlines()}:
        assert line in merged.text.splitlines()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_neighbouring_lines_merge_byte_for_byte(encoding, newline):
    base, one, other, both = (
        newline.join(lines).encode(encoding) for lines in ("éab", "éAb", "éaB", "éAB")
    )
    assert merge_texts(base, one, other) == (both, True)


def records(order, edited=None):
    return "".join(
        f'{{\n "id": {number},\n "ok": {int(number != edited)},\n "n": 0\n}},\n' for number in order
    ).encode()


@pytest.mark.parametrize("edited", range(8))
@pytest.mark.parametrize(
    "order",
    ["01456237", "01345627", "76543210", "01432567", "01634572", "0153467"],
)
def test_an_edit_stays_with_its_record_when_the_other_side_reorders_them(order, edited):
    base, mine = records(range(8)), records(range(8), edited)
    order = [*map(int, order)]
    for sides in ((mine, records(order)), (records(order), mine)):
        merged = merge_texts(base, *sides)
        assert not merged.is_clean or merged.text == records(order, edited)
        assert merged.is_clean or order[: edited + 2] != [*range(edited + 2)]


@pytest.mark.parametrize("period", [1, 2, 168])
def test_far_apart_edits_merge_in_a_long_text_with_no_unique_line(period):
    def text(*edited):
        lines = (b"new\n" if at in edited else b"%d\n" % (at % period) for at in range(50_000))
        return b"".join(lines)

    merged = merge_texts(text(), text(100, 49_000), text(5000, 45_000))
    assert merged == (text(100, 5000, 45_000, 49_000), True)


def test_one_line_changed_twice_is_a_conflict_and_binary_is_no_text():
    marked = b"<<<<<<< mine\nb\n=======\nc\n>>>>>>> staged\n"
    assert merge_texts(b"a\n", b"b\n", b"c\n") == (marked, False)
    assert merge_texts(b"\0\n-\n1", b"\0\0\n-\n1", b"\0\n-\n2") is None


@pytest.mark.parametrize("bom", ["", "\ufeff"], ids=["bare", "bom"])
@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_text_merges_by_its_own_lines(codec, bom):
    """One byte of 上 is a newline's."""
    base, one, other, both, clash = (
        (bom + text).encode(codec)
        for text in ("a上b\nc\n", "A上b\nc\n", "a上b\nC\n", "A上b\nC\n", "a上B\nc\n")
    )
    assert merge_texts(base, one, other) == (both, True)
    assert not merge_texts(base, one, clash).is_clean


@pytest.mark.parametrize("converted", ["utf-8", "utf-16-le", "utf-32"])
def test_two_encodings_are_merged_only_for_a_person_to_edit(converted):
    versions = "a\nb\n".encode("utf-16"), "A\nb\n".encode("utf-16"), "a\nB\n".encode(converted)
    assert merge_texts(*versions) is None
    assert merge_for_editing(*versions) == b"A\nB\n"


@pytest.mark.parametrize("gap", [20, 100, 1000])
def test_scattered_edits_of_a_long_text_are_searched_for_in_small_parts(gap, monkeypatch):
    old = [b"%d\n" % number for number in range(100_000)]
    new = [b"new\n" if number % gap == 7 else line for number, line in enumerate(old)]
    searched, search = [], linediff._exact_matches

    def counted(old, new, span):
        searched.append((span.old_end - span.old_start) * (span.new_end - span.new_start))
        return search(old, new, span)

    monkeypatch.setattr(linediff, "_exact_matches", counted)
    assert linediff.edits(old, new) == [(at, at + 1) * 2 for at in range(7, len(old), gap)]
    assert sum(searched) <= 500 * len(old)


@pytest.mark.parametrize("seed", range(6))
def test_the_edits_of_a_long_text_are_its_changes_and_no_more(seed):
    chance = random.Random(seed)
    old = [b"%d\n" % (chance.randrange(50) if seed % 2 else n) for n in range(60_000)]
    new, changed = list(old), sorted(chance.sample(range(len(old)), 5 * seed + 2), reverse=True)
    for at in changed:
        new[at : at + chance.randrange(2)] = [b"new\n"] * chance.randint(1, 3)
    rebuilt, found = list(old), linediff.edits(old, new)
    for edit in reversed(found):
        rebuilt[edit.old_start : edit.old_end] = new[edit.new_start : edit.new_end]
    assert rebuilt == new
    assert sum(edit.old_end - edit.old_start for edit in found) <= len(changed)
