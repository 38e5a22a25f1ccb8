"""An end for aiokafka's background tasks, some of which retry for ever while a broker is away."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Coroutine
from contextvars import ContextVar
from typing import Any

CLEAN_UP_SECONDS = 5.0  # Longer than closing a client and leaving the group take.

_scope: ContextVar[set[asyncio.Task[Any]] | None] = ContextVar("scope", default=None)


def _create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    task: asyncio.Task[Any] = asyncio.Task(coroutine, loop=loop, **options)
    if (tasks := _scope.get()) is not None:
        tasks.add(task)
        task.add_done_callback(tasks.discard)
    return task


@contextlib.asynccontextmanager
async def task_scope() -> AsyncIterator[None]:
    """On leaving, cancel every task that was started inside, directly or not."""
    asyncio.get_running_loop().set_task_factory(_create_task)
    tasks: set[asyncio.Task[Any]] = set()
    token = _scope.set(tasks)
    try:
        yield
    finally:
        _scope.reset(token)
        while tasks:  # Some catch the first cancellation and wait on.
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel them and wait for their end. A client may swallow a cancellation, so it is repeated."""
    ended = asyncio.gather(*tasks, return_exceptions=True)
    while not ended.done():
        for task in tasks:
            task.cancel()
        await asyncio.wait([ended], timeout=CLEAN_UP_SECONDS)


async def first_to_end(*coroutines: Coroutine[Any, Any, Any]) -> None:
    """Run them side by side until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all(tasks)
    for task in tasks:
        if task in done:
            task.result()
