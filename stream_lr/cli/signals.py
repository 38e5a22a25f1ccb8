"""SIGTERM inside an event loop, where a handler that raises would break whichever task is running."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
TERMINATED = 128 + signal.SIGTERM


def run_until_terminated(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """As `asyncio.run`, which does the like for Ctrl-C."""

    async def cancellable() -> Result:
        task = asyncio.create_task(coroutine)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await task

    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError:
        raise SystemExit(TERMINATED) from None
