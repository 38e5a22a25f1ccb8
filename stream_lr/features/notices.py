"""Warnings about fields, each logged once in a run, however many models see the same field."""

import logging

from stream_lr.features.sharing import of_run
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

_MAX_NOTICES = 1000


class Notices:
    def __init__(self) -> None:
        self.left_out: set[str] = set()  # The fields that have been reported as not used.
        self._said: set[str] = set()

    def warn(self, sentence: str, *, left_out: str | None = None) -> None:
        if sentence in self._said or len(self._said) >= _MAX_NOTICES:
            return
        self._said.add(sentence)
        if left_out is not None:
            self.left_out.add(left_out)
        log.warning(sentence)


def notices_of(settings: ModelSettings) -> Notices:
    return of_run(settings, Notices)
