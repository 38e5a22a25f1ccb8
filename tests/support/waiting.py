"""Waiting on a condition rather than for a fixed time."""

import asyncio
import time


def wait_for(condition, seconds=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition did not hold within {seconds} s")
        time.sleep(0.05)
    return value


async def until(condition):
    await asyncio.to_thread(wait_for, condition)
