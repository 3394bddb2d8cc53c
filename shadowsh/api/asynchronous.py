"""A session, for asyncio."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from subprocess import CompletedProcess
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from shadowsh.api.attempts import Attempts
from shadowsh.api.process import process_for
from shadowsh.api.results import Arguments, AttemptOptions, Comparison, Path, RunOptions
from shadowsh.api.session import Session

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


async def _in_own_thread(task: Callable[[], _Result]) -> _Result:
    """The loop's own pool is small, and a few long commands would hold up all the rest."""
    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, task)
    finally:
        pool.shutdown(wait=False)


def _awaitable(
    method: Callable[Concatenate[Session, _Parameters], _Result],
) -> Callable[Concatenate["AsyncSession", _Parameters], Coroutine[Any, Any, _Result]]:
    @wraps(method)
    async def call(
        self: "AsyncSession", /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        return await _in_own_thread(partial(method, self.session, *args, **kwargs))

    return call


class AsyncSession:
    """The methods of `Session`, to be awaited. Cancelling a `run` ends its command."""

    def __init__(self, project: Path | None = None, name: str | None = None) -> None:
        self.session = Session(project, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def run(self, args: Arguments, **options: Unpack[RunOptions]) -> CompletedProcess[Any]:
        process = process_for(self.session.location, args, options)
        try:
            return await _in_own_thread(process.run)
        finally:
            process.cancel()

    async def fork(self, name: str, at: str | int | None = None) -> "AsyncSession":
        made = await _in_own_thread(partial(self.session.fork, name, at))
        return AsyncSession(made.project, made.name)

    async def attempt(
        self, args: Arguments, n: int, **options: Unpack[AttemptOptions]
    ) -> list[Comparison]:
        attempts = Attempts(self.session.location, args, n, options)
        running = asyncio.ensure_future(_in_own_thread(attempts.run))
        try:
            return [each.row for each in await asyncio.shield(running)]
        except asyncio.CancelledError:
            attempts.stop()
            await asyncio.wait([running])
            raise

    compare = _awaitable(Session.compare)
    output = _awaitable(Session.output)
    spawn = _awaitable(Session.spawn)
    status = _awaitable(Session.status)
    changes = _awaitable(Session.changes)
    diff = _awaitable(Session.diff)
    apply = _awaitable(Session.apply)
    start_from = _awaitable(Session.start_from)
    push = _awaitable(Session.push)
    rollback = _awaitable(Session.rollback)
    discard = _awaitable(Session.discard)
    undo = _awaitable(Session.undo)
    checkpoint = _awaitable(Session.checkpoint)
    checkpoints = _awaitable(Session.checkpoints)
    remove_checkpoint = _awaitable(Session.remove_checkpoint)
    restore = _awaitable(Session.restore)
    log = _awaitable(Session.log)
    show = _awaitable(Session.show)
    allow = _awaitable(Session.allow)
    requests = _awaitable(Session.requests)
    answer = _awaitable(Session.answer)
    deny = _awaitable(Session.deny)
    publish = _awaitable(Session.publish)
    unpublish = _awaitable(Session.unpublish)
    published = _awaitable(Session.published)
    ps = _awaitable(Session.ps)
    roots = _awaitable(Session.roots)
    stop = _awaitable(Session.stop)
    remove = _awaitable(Session.remove)
