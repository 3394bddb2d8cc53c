"""`shadow diff --against`."""

import os
from contextlib import ExitStack

import pytest

from support import PATIENCE, PYTHON, assert_cause_and_hint, snapshot, wait_until, write_files

PINNED_FORKS = """
from shadowsh.client.control import ask
from shadowsh.client.locate import locate
from shadowsh.protocol import verbs
ask(locate(), verbs.Fork(["a", "b"], is_pinned=True))
"""


@pytest.fixture(autouse=True)
def same_home(box, monkeypatch):
    """The Python API looks for a project's other sessions by our own environment."""
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)


def jail(box, name, script):
    return box.jail(script, env={"SHADOWSH_SESSION": name}).stdout


def against(box, name, other, *arguments, **options):
    return box.shadow("diff", "--session", name, "--against", other, *arguments, **options)


def copy_of_view(box, name):
    copy = box.root / f"view-{os.urandom(4).hex()}"
    copy.mkdir()
    tar = box.jail("tar c --exclude .git .", env={"SHADOWSH_SESSION": name}, text=False).stdout
    box.execute("tar", "x", input=tar, text=False, cwd=copy)
    return copy


def assert_leads_from_view_to_view(box, one, other):
    """Both ways. Returns the patch from `one` to `other`."""
    for old, new in ((other, one), (one, other)):
        patch, copy = box.api(new).diff(against=old), copy_of_view(box, old)
        box.execute("git", "apply", input=patch, cwd=copy)
        assert snapshot(copy) == snapshot(copy_of_view(box, new))
    return patch


def test_the_patch_leads_from_one_view_to_the_other(box):
    box.write({name: f"{name}\n" for name in ("both", "same", "only-a", "gone", "moved", "d/f")})
    box.write({".gitignore": "out\n", ".env": "KEY=made-up-4f9c1d7e2b\n"})
    box.host("git init -q; git add .gitignore")
    common = "echo same >> same; echo $SHADOWSH_SESSION | tee -a both > out"
    jail(
        box, "a", common.replace("$SHADOWSH_SESSION", "a") + "; echo >> only-a; rm -r d; ln -s x d"
    )
    jail(box, "b", common.replace("$SHADOWSH_SESSION", "b") + "; rm gone; mv moved $'\\xff \\n'")
    jail(box, "b", "printf '\\0' > blob; chmod +x both")
    patch = assert_leads_from_view_to_view(box, "a", "b")
    assert "a/same" not in patch and "rename from moved" in patch

    for name in "ab":
        box.api(name).stop()
    assert against(box, "b", "a").stdout == patch
    wait_until(lambda: not list(box.state.glob("sessions/*/*/socket")))  # both stop again
    assert against(box, "b", "a", "--stat", "--no-ignored", "both", "out").stdout == (
        " both | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n"
    )
    jail(box, "b", "echo NEW=1 >> .env")
    assert box.api("b").diff(against="b") == ""
    masked = box.api("b").diff(".env", against="a")
    assert "#   +NEW=1\n" in masked and "made-up" not in masked
    assert "+a\n" in box.api("a").diff("both", against="default")  # which has never run
    assert_cause_and_hint(against(box, "b", "none", code=1), "no session none")
    assert_cause_and_hint(against(box, "b", "a", "typo", code=1), "no such path: typo")
    assert_cause_and_hint(against(box, "b", "../a", code=2), "cannot name a session")


def test_a_view_that_does_not_follow_the_persons_commits(box):
    box.write({"text": "1\n", "mine": "1\n"})
    box.commit_all()
    jail(box, "apart", "echo jail > text; git commit -qam jail")
    box.host("echo 2 > mine; echo new > new; git add .; git commit -qm second")
    box.shadow("run", "-q", "--session", "based", "--base", "HEAD~", "--", "touch", "own")
    jail(box, "follows", "true")
    patch = assert_leads_from_view_to_view(box, "follows", "apart")
    assert "# .git: refs/heads/main moves from " in patch and "-new\n" in patch
    assert "a/mine" not in assert_leads_from_view_to_view(box, "apart", "based")


def test_an_attempt_is_compared_as_it_sees_the_project(box):
    box.write({"text": "1\n", "gone": "bye\n"})
    box.commit_all()
    box.jail("true")
    box.execute(PYTHON, "-c", PINNED_FORKS)
    jail(box, "a", "echo a > text; rm gone; echo a > new; git add .; git commit -qm a")
    jail(box, "b", "echo b > own")
    before = box.api("b").diff(against="a")
    box.api("a").apply()
    assert "refs/heads/main moves" in before
    assert assert_leads_from_view_to_view(box, "a", "b") == before


def test_a_root_that_only_one_session_has_added(box):
    write_files(box.home, {"lib/l": "host\n"})
    script = "echo staged > ../lib/l"
    box.shadow("run", "-q", "--session", "a", "--also", box.home / "lib", "--", "sh", "-c", script)
    jail(box, "b", "true")
    assert box.api("a").diff(against="b").endswith("+++ b/../lib/l\n@@ -1 +1 @@\n-host\n+staged\n")
    assert box.api("b").diff("../lib", against="a").endswith("-staged\n+host\n")


def test_two_busy_sessions_are_compared_with_each_other_at_once(box):
    with ExitStack() as stack:
        for name in "ab":
            script = f"echo {name} > f; echo; while :; do date +%N > t; rm t; sleep 0.01; done"
            job = box.started("shadowsh", "-c", script, env={"SHADOWSH_SESSION": name})
            stack.enter_context(job).stdout.readline()
        diffs = [
            (
                new,
                stack.enter_context(
                    box.started("shadow", "diff", "--session", new, "--against", old)
                ),
            )
            for new, old in ("ab", "ba", "ab", "ba")
        ]
        for new, process in diffs:
            assert f"\n+{new}\n" in process.communicate(timeout=PATIENCE)[0]
            assert process.returncode == 0
