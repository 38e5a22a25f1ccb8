"""What the tests of orders and resets do to a deployment."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.crashes import versions_only_grow
from tests.support.waiting import wait_for


def assert_versions_grow(model):
    assert versions_only_grow(model.published())


def served(model):
    last = {record.key(): record.value() for record in model.read("coefficients")}
    return {message["key"]: message for message in map(json.loads, filter(None, last.values()))}


@contextlib.contextmanager
def serving(model, **options):
    """The service in a thread of this process."""
    loop, running = asyncio.new_event_loop(), model.running(**options)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(loop.run_forever)
        try:
            asyncio.run_coroutine_threadsafe(running.__aenter__(), loop).result()
            wait_for(lambda: model.members() == 1)
            yield
        finally:
            try:
                asyncio.run_coroutine_threadsafe(running.__aexit__(None, None, None), loop).result()
            finally:
                loop.call_soon_threadsafe(loop.stop)
