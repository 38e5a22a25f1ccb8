"""Running coroutines side by side, and leaving none of them behind."""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")

CLEAN_UP_SECONDS = 5.0  # Longer than leaving the group takes.


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel them and wait for their end. A timeout may swallow a cancellation, so it is repeated."""
    ended = asyncio.gather(*tasks, return_exceptions=True)
    while not ended.done():
        for task in tasks:
            task.cancel()
        await asyncio.wait([ended], timeout=CLEAN_UP_SECONDS)


async def first_to_end(*coroutines: Coroutine[Any, Any, Result]) -> Result:
    """Run them side by side until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all(tasks)
    return [task.result() for task in tasks if task in done][0]  # noqa: RUF015, since any may raise.
