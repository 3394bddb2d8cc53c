"""What applying one attempt does to the others."""

import pytest
from cli.test_attempt import attempt, column, inside

LOOK = """grep -r '' --exclude-dir=.git . | sort; find * -printf '%p %y %m\\n' | sort
    git log --format=%H"""
WINS = """sed -i 1s/1/one/ shared; echo new > new; rm -r tree link; chmod +x tool; mkdir link
    rm -r folder; echo file > folder; echo 2 > build/out"""


def two_attempts(box, *flags, then="true"):
    files = {"shared": "1\n2\n3\n4\n5\n", "tree/a/b": "b\n", "tool": "", "folder/c": "c\n"}
    box.write(files | {".gitignore": "build\n", "build/out": "1\n"})
    (box.project / "link").symlink_to("tool")
    box.commit_all()
    script = f"if [ $SHADOWSH_ATTEMPT = 1 ]; then {WINS}; else sed -i 5s/5/five/ shared; fi; {then}"
    return column(attempt(box, 2, script, *flags), "session")


def seen(box, name):
    return inside(box, name, LOOK), box.shadow("diff", "--session", name).stdout


@pytest.mark.parametrize(
    "flags",
    [
        "",
        *(pytest.param(each, marks=pytest.mark.long) for each in ("--backend copy", "--base HEAD")),
    ],
)
def test_no_kind_of_change_reaches_the_other_and_it_still_lands_on_top(box, flags):
    winner, other = two_attempts(box, *flags.split())
    before = seen(box, other)
    box.apply("--all", "--session", winner)
    assert seen(box, other) == before
    box.apply("--all", "--session", other)
    assert (box.read("shared"), box.read("new")) == ("one\n2\n3\n4\nfive\n", "new\n")
    assert not (box.project / "tree/a/b").exists()


def test_the_others_branch_has_its_own_work_alone(box):
    winner, other = two_attempts(box)
    box.apply("--all", "--session", winner)
    box.apply("--branch", "other", "--session", other)
    assert box.host("git diff --name-only main other").stdout == "shared\n"
    assert box.host("git show other:shared").stdout == "1\n2\n3\n4\nfive\n"


def test_where_both_wrote_the_others_apply_is_held_and_nothing_is_lost(box):
    winner, other = two_attempts(box, then="echo $SHADOWSH_ATTEMPT > both")
    box.apply("--all", "--session", winner)
    box.apply("--all", "--session", other, code=3)
    assert box.read("both") == "1\n"
    assert "+2\n" in seen(box, other)[1]


def test_committing_the_winner_does_not_change_the_other(box):
    winner, other = two_attempts(box)
    before = seen(box, other), inside(box, other, "git status --short")
    box.apply("--all", "--session", winner)
    box.host("git add -A; git commit -qm winner")
    assert (seen(box, other), inside(box, other, "git status --short")) == before


def test_a_fork_of_the_other_sees_what_that_sees(box):
    winner, other = two_attempts(box)
    box.apply("--all", "--session", winner)
    box.shadow("fork", "later", "--session", other)
    assert seen(box, "later") == seen(box, other)


SECRET = "made-up-5d1c9e7b40a2f863"


@pytest.mark.parametrize(
    ("wins", "is_running"),
    [
        ("rm .env", False),
        ("mv .env .env.local", True),
        pytest.param("mv .env .env.local", False, marks=pytest.mark.long),
        pytest.param("echo PORT=1 >> .env", True, marks=pytest.mark.long),
    ],
)
def test_the_other_keeps_the_mask_of_a_secret_that_an_apply_changes(box, wins, is_running):
    box.write({".env": f"API_KEY={SECRET}\n", ".gitignore": ".env*\n"})
    box.commit_all()
    script = f"if [ $SHADOWSH_ATTEMPT = 1 ]; then {wins}; fi"
    winner, other = column(attempt(box, 2, script), "session")
    before = seen(box, other)
    if not is_running:
        box.api(other).stop()
    box.apply("--all", "--include-sensitive", "--session", winner)
    box.shadow("fork", "later", "--session", other)
    assert seen(box, other) == seen(box, "later") == before and ".env:API_KEY=" in before[0]

    box.shadow("sessions", "--remove", winner, "--yes")  # it has the real file, for a rollback
    box.shadow("stop", "--all")
    assert box.execute("grep", "-rlsD", "skip", SECRET, box.state, code=None).stdout == ""
    box.shadow("discard", "--session", other)
    assert seen(box, other)[0] == seen(box, "default")[0] != before[0]


def test_an_edit_of_a_pinned_mask_stays_masked_and_then_conflicts(box):
    box.write({".env": f"API_KEY={SECRET}\n"})
    script = "if [ $SHADOWSH_ATTEMPT = 1 ]; then rm .env; else echo PORT=1 >> .env; fi"
    winner, other = column(attempt(box, 2, script), "session")
    before = box.shadow("diff", "--session", other).stdout
    box.api(other).stop()
    box.apply("--all", "--include-sensitive", "--session", winner)
    assert box.shadow("diff", "--session", other).stdout == before
    box.apply("--all", "--include-sensitive", "--session", other, code=3)
    assert not (box.project / ".env").exists()


def test_an_exposed_secret_is_not_pinned(box):
    box.write({".env": f"API_KEY={SECRET}\n"})
    box.configure(f'expose = ["{box.project}/.env"]')
    winner, other = column(attempt(box, 2, "[ $SHADOWSH_ATTEMPT = 2 ] || rm .env"), "session")
    box.apply("--all", "--include-sensitive", "--session", winner)
    box.configure("")
    assert inside(box, other, "ls -A") == ""
