"""Keeps a token for logins: renewed at half of its life, and used to its end if renewing fails."""

import asyncio
import logging
import time
from collections.abc import Callable

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.failures import passes
from stream_lr.kafka.client.issuers import Token

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1.0  # Between tries, however many connections want a token.
PATIENCE_SECONDS = 10  # With no token, for an issuer that is down.
GRACE_SECONDS = 0.5  # That a login waits for a new token while the old one still serves.


class Tokens:
    def __init__(self, issue: Callable[[], Token]) -> None:
        self._issue = issue
        self._text: str | None = None
        self._renew_at = self._expires_at = 0.0
        self._renewal: asyncio.Task[None] | None = None
        self._failure: StreamLRError | None = None

    async def current(self) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            if time.monotonic() >= self._renew_at:
                # A task of its own, so that logins share it and a cancelled one does not lose it.
                if not self._renewal or self._renewal.done():
                    self._renewal = asyncio.create_task(self._renew())
                renewal, valid = self._renewal, time.monotonic() + 2 * GRACE_SECONDS < self._expires_at
                await asyncio.wait([renewal], timeout=GRACE_SECONDS if valid else None)
                if renewal.done():
                    renewal.result()
            # One that has just come is the best there is, however short its life.
            if self._text is not None and (time.monotonic() < self._expires_at or not self._failure):
                return self._text
            if self._failure and (not passes(self._failure) or time.monotonic() > deadline):
                raise self._failure.with_traceback(None)
            await asyncio.sleep(self._renew_at - time.monotonic())

    def discard(self, text: str | None) -> None:
        if text == self._text:
            self._text, self._renew_at, self._expires_at = None, 0.0, 0.0

    async def _renew(self) -> None:
        asked_at = time.monotonic()
        try:
            token = await asyncio.to_thread(self._issue)
        except StreamLRError as error:
            if time.monotonic() < self._expires_at and not self._failure:
                log.warning("%s The last token serves until it expires.", error)
            self._failure, self._renew_at = error, time.monotonic() + PAUSE_SECONDS
        else:
            self._text, self._failure = token.text, None
            self._renew_at, self._expires_at = asked_at + token.seconds / 2, asked_at + token.seconds
