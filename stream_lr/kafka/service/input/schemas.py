"""Gets the schemas that a step needs before it is learned, and waits for a registry that is down."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from stream_lr.kafka.client.registry import LAST_ID, Registry, RegistryDownError
from stream_lr.pipeline import schemas
from stream_lr.pipeline.records import Records
from stream_lr.pipeline.schemas import Known, Schemas
from stream_lr.rows.framing import schema_id
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.schemas import SchemaSettings

log = logging.getLogger(__name__)

Result = TypeVar("Result")

MOST_KEPT = 1000
AT_ONCE = 8
MISS_SECONDS = 0.1  # Between steps that ask in vain. A miss is not kept, as the id may be given out next.
RETRY_SECONDS, MOST_RETRY_SECONDS = 0.25, 4


class SchemaStore:
    def __init__(self, settings: SchemaSettings, connection: ConnectionSettings, *, keys: bool) -> None:
        """With `keys`, records' keys are to be read too."""
        self.registry = Registry(settings, connection) if settings.urls else None
        path, message = settings.schema, settings.schema_message
        self.given = schemas.given_schema(path, message) if path else None
        self.trouble: str | None = None
        self._keys = keys
        self._known: dict[bytes, Known] = {}  # The last used comes last.
        self._plain_keys: set[bytes] = set()  # Beginnings of keys that only look framed.
        self._missed_at = 0.0

    async def check(self) -> None:
        """Fails for a wrong URL or login before any record needs the registry. Never returns."""
        if self.registry:
            await self._persist(self.registry.check)
        await asyncio.Future()

    async def needed_by(self, records: Records) -> Schemas | None:
        if not self.registry:
            return self.given
        of_values, of_keys = await asyncio.to_thread(schemas.needed_frames, records, keys=self._keys)
        found = await self._find(of_values)
        if of_keys := [frame for frame in of_keys if frame not in self._plain_keys]:
            found = await self._find(of_keys) | found
            lacking = {frame for frame in of_keys if frame not in self._known}
            self._plain_keys = lacking | (self._plain_keys if len(self._plain_keys) < MOST_KEPT else set())
        return Schemas(found) if of_values else None

    async def _find(self, wanted: list[bytes]) -> dict[bytes, Known]:
        found = {frame: self._known.pop(frame) for frame in wanted if frame in self._known}
        self._known |= found
        if len(found) == len(wanted):
            return found
        await asyncio.sleep(self._missed_at + MISS_SECONDS - time.monotonic())
        frames = [frame for frame in wanted if frame not in found]
        for first in range(0, len(frames), AT_ONCE):
            lot = frames[first : first + AT_ONCE]
            answers = await asyncio.gather(*(self._persist(self._fetch, frame) for frame in lot))
            for frame, (schema, exists) in zip(lot, answers, strict=True):
                found[frame] = schema
                if exists:
                    self._known[frame] = schema
                else:
                    self._missed_at = time.monotonic()
        for frame in list(self._known)[:-MOST_KEPT]:
            del self._known[frame]
        return found

    def _fetch(self, frame: bytes) -> tuple[Known, bool]:
        """What the frame stands for, and whether it always will."""
        name, source = schema_id(frame), None
        try:
            if self.registry and not (isinstance(name, int) and name > LAST_ID):
                source = self.registry.schema(name)
            return (schemas.parse(source), True) if source else (schemas.unknown(frame), False)
        except (ValueError, RecursionError) as error:
            return schemas.unusable(frame, error), bool(source)

    async def _persist(self, job: Callable[..., Result], *arguments: Any) -> Result:
        seconds, url = RETRY_SECONDS, self.registry and self.registry.url
        while True:
            try:
                result = await _in_thread(job, *arguments)
                break
            except RegistryDownError as error:
                if not self.trouble:
                    log.warning(
                        "The schema registry at %s does not answer (%s); new schemas must wait for it.",
                        *(url, error),
                    )
                self.trouble = str(error)
            await asyncio.sleep(seconds)
            seconds = min(2 * seconds, MOST_RETRY_SECONDS)
        if self.trouble and seconds > RETRY_SECONDS:
            log.info("The schema registry answers again.")
            self.trouble = None
        return result


async def _in_thread(job: Callable[..., Result], *arguments: Any) -> Result:
    """A pool's thread would hold up the service's exit, and its logins to Kafka, while a registry hangs."""
    future = Future[Result]()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job(*arguments))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="registry", daemon=True).start()
    return await asyncio.wrap_future(future)
