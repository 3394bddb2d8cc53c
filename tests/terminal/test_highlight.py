"""Syntax colours, changed words, and the width of text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowsh.display.style import cells, shortened
from shadowsh.terminal.highlight import Highlighter

LINES = st.lists(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])), max_size=3)


def styled(fragments, name):
    return "".join(text for style, text in fragments if name in style.split())


def test_syntax_and_changed_words_are_marked():
    (_, old), (_, new) = Highlighter("a.py").edit(["return 'a' + one"], ["return 'a' + two"])
    assert (styled(old, "word"), styled(new, "word")) == ("one", "two")
    assert (styled(new, "keyword"), styled(new, "string")) == ("return", "'a'")


def test_no_word_is_marked_in_a_wholly_other_line():
    assert [styled(line, "word") for _, line in Highlighter("a").edit(["a b"], ["c-d"])] == ["", ""]


@given(st.sampled_from(["a.py", "a.js", "a.md", "a.html", "Makefile", "a.sh", "a"]), LINES, LINES)
def test_colouring_never_changes_the_text(name, old, new):
    shown = ["".join(text for _, text in line) for _, line in Highlighter(name).edit(old, new)]
    assert shown == old + new


@pytest.mark.parametrize("verb", ["diff", "review"])
def test_a_screen_shows_both(box, verb):
    box.write({"a.py": "import one\n"})
    box.jail("sed -i s/one/two/ a.py")
    with box.screen("shadow", verb) as screen:
        screen.wait_for(r"\+import two")
        row, line = next(each for each in enumerate(screen.cells.display) if "+import" in each[1])

        def look(word):
            return screen.cells.buffer[row][line.index(word)]._replace(data="")

        assert look("import") != look(" two") and look(" two") != look("two")


@pytest.mark.parametrize(("text", "width"), [("ab", 2), ("日本", 4), ("e\u0301", 1), ("👍", 2)])
def test_width_is_in_columns(text, width):
    assert cells(text) == width


@given(st.text("a日\u0301/"), st.integers(0, 12))
def test_shortened_text_fits(text, width):
    assert cells(shortened(text, width)) <= width
