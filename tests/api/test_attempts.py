import asyncio

import pytest
from api.test_session import EXAMPLES, session  # noqa: F401

from shadowsh import AsyncSession, Session, ShadowError

from support import PYTHON, processes_with, unique_seconds, wait_until


def test_attempts_are_run_and_compared(session):  # noqa: F811
    script = "cat; seq $((SHADOWSH_ATTEMPT + MORE)) > mine"
    options = {"check": "grep 3 mine", "input": "prompt", "env": {"MORE": "1"}, "shell": True}
    rows = session.attempt(script, 2, **options)
    assert [(row["check"], row["insertions"]) for row in rows] == [(1, 2), (0, 3)]
    assert session.compare(*(row["session"] for row in rows)) == rows
    winner = Session(session.project, rows[1]["session"])
    assert (winner.output(), winner.output(check=True)) == (b"prompt", b"3\n")
    for wrong in ({"check": ["make"]}, {"capture_output": True}):
        with pytest.raises(TypeError):
            session.attempt("true", 1, **wrong)


def test_cancelling_stops_the_attempts_and_keeps_their_work(session):  # noqa: F811
    seconds = unique_seconds()

    async def cancel():
        opened = AsyncSession(session.project)
        task = asyncio.create_task(opened.attempt(f"touch a; sleep {seconds}", 2, shell=True))
        await asyncio.to_thread(wait_until, lambda: len(processes_with(seconds)) == 2)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not processes_with(seconds)
        return await opened.compare("attempt-1.1", "attempt-1.2")

    assert [(row["exit_code"], row["files"]) for row in asyncio.run(cancel())] == [(143, 1)] * 2


def test_the_best_of_n_example_lands_the_smallest_change_that_passes(box):
    box.commit_all()
    agent = ["sh", "-c", "seq $SHADOWSH_ATTEMPT > lines"]
    box.execute(PYTHON, EXAMPLES / "best_of_n.py", "3", "grep 2 lines", "best", *agent)
    assert box.host("git show best:lines; git status --short").stdout == "1\n2\n"


def test_an_attempt_and_an_apply_skip_the_check_in_the_same_way(box, session):  # noqa: F811
    box.configure('check = "exit 9"')
    (row,) = session.attempt(["touch", "a"], 1, check=False)
    winner = Session(session.project, row["session"])
    for call in (lambda: session.attempt("true", 1, check=""), lambda: winner.apply(check="")):
        with pytest.raises(ShadowError, match="the check is empty"):
            call()
    assert row["check"] is None and len(winner.apply(check=False)["applied"]) == 1
