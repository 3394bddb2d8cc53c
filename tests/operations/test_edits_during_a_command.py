"""What the person does while a command runs is not taken back with that command."""

import pytest

WAYS = {"undo": ("undo", "2"), "restore": ("restore", "1")}
pytestmark = pytest.mark.parametrize("way", WAYS.values(), ids=list(WAYS))


def edit(old, new):
    return f"sed -i s/^{old}$/{new}/ a.txt"


@pytest.fixture
def staged(box):
    box.write({"a.txt": "".join(f"{number}\n" for number in range(1, 31))})
    box.jail(edit(2, "first"))
    return box


def interrupt(box, start, mine, end):
    with box.job(f"{start}; echo; read; {end}"):
        box.host(mine)
        box.changes()


def words(run):
    return run("grep '[a-z]' a.txt").stdout.split()


@pytest.mark.parametrize("end", ["true", edit(20, "third")], ids=["ends", "writes again"])
@pytest.mark.parametrize(
    "start", [edit(10, "second"), edit("first", 2)], ids=["edits", "reverts the file"]
)
def test_an_edit_survives(staged, way, start, end):
    interrupt(staged, start, edit(29, "mine"), end)
    staged.shadow(*way)
    assert words(staged.jail) == ["first", "mine"]
    # A write so soon after the person's is a conflict, since it may come from an earlier read.
    staged.apply("--all", *([] if end == "true" else ["--force"]))
    assert words(staged.host) == ["first", "mine"]


@pytest.mark.parametrize("end", ["true", edit(20, "third")], ids=["ends", "writes again"])
def test_an_edit_survives_the_first_change_of_a_file(box, way, end):
    box.write({"a.txt": "".join(f"{number}\n" for number in range(1, 31))})
    box.jail("touch other")
    interrupt(box, edit(10, "second"), edit(29, "mine"), end)
    box.shadow(*way)
    assert (words(box.jail), box.kinds()) == (["mine"], {"other": "added"})


@pytest.mark.parametrize("end", ["true", "echo third >> a.txt"], ids=["ends", "writes again"])
@pytest.mark.parametrize("mine", [edit(2, "mine"), "rm a.txt"], ids=["same line", "deleted"])
def test_a_clash_with_the_earlier_version_never_lands(staged, way, mine, end):
    interrupt(staged, edit("first", 2), mine, end)
    project = staged.host("cat a.txt", code=None).stdout
    result = staged.shadow(*way, code=None)
    if result.returncode:
        assert result.returncode == 3 and "in the project" in result.stderr
    else:
        assert "conflict" in staged.changes()["a.txt"]["flags"]
        staged.apply(code=3)
    assert staged.host("cat a.txt", code=None).stdout == project
