import asyncio
import contextlib

from stream_lr.kafka.client import tasks


async def test_a_task_that_swallows_its_cancellation_still_ends(monkeypatch):
    monkeypatch.setattr(tasks, "CLEAN_UP_SECONDS", 0.01)
    waits = []

    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        waits.append("again")
        await asyncio.Future()

    ending = asyncio.create_task(tasks.first_to_end(stubborn(), asyncio.sleep(0)))
    await asyncio.wait([ending], timeout=30)
    assert ending.done()
    assert waits == ["again"]
