"""Telling a failure that may pass from one that needs a person, and waiting the first kind out."""

import asyncio
import logging
import random
import time

from aiokafka import errors

from stream_lr.kafka.client.connection import UnreachableError, causes, check_connection, refusal
from stream_lr.settings.kafka import ConnectionSettings

log = logging.getLogger(__name__)

# A timeout is an OSError.
KAFKA_FAILURES = (errors.KafkaError, errors.IllegalOperation, OSError, UnreachableError)
FIRST_SECONDS, LONGEST_SECONDS = 0.25, 8.0
CALM_SECONDS = 60


def describe(error: BaseException) -> str:
    for cause in causes(error):
        if isinstance(cause, errors.ProducerFenced):
            return "fenced by another instance, or by a transaction's timeout"
        if isinstance(cause, errors.UnknownTopicOrPartitionError):
            return (
                f"the broker knows no topic {' '.join(map(str, cause.args))}; if it was deleted, see --reset"
            )
    return " ".join(str(error).split()) or "no answer from the broker"


async def broker_answers(connection: ConnectionSettings) -> bool:
    """Raises if it answers with a refusal of our password or certificate."""
    try:
        await check_connection(connection)
    except UnreachableError:
        return False
    return True


class Backoff:
    def __init__(self, connection: ConnectionSettings, activity: str) -> None:
        self._connection = connection
        self._activity = activity
        self._seconds = FIRST_SECONDS
        self._resumed_at = time.monotonic()

    async def recover(self, error: BaseException) -> None:
        """Return when a broker answers again. Raise if it refuses us, which no retry would mend."""
        if refused := refusal(error):
            raise refused from error
        log.warning("%s was interrupted (%s); trying again.", self._activity, describe(error))
        if time.monotonic() - self._resumed_at > CALM_SECONDS:
            self._seconds = FIRST_SECONDS
        while True:
            await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
            self._seconds = min(2 * self._seconds, LONGEST_SECONDS)
            if await broker_answers(self._connection):
                self._resumed_at = time.monotonic()
                return
