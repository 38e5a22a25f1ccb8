"""Loads the compiled kernels, and says so when they have to be compiled first."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from stream_lr.cli.terminal.screen import console
from stream_lr.learning.models import warm_up

log = logging.getLogger(__name__)

NOTICE = "Compiling the learner, which can take a minute; only the first run has to."


class _OnFirstCompile(event.Listener):  # type: ignore[misc]
    """numba sends no such event for a function that it finds in its cache."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._pending = [action]

    def on_start(self, _: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announcing_compiles(*, spinner: bool = True) -> Iterator[None]:
    """Without `spinner`, as beside a progress bar, or without a terminal, the notice is a log line."""
    screen = console(stderr=True)
    status = screen.status(NOTICE)
    announce = status.start if spinner and screen.is_interactive else lambda: log.info(NOTICE)
    try:
        with event.install_listener("numba:compile", _OnFirstCompile(announce)):
            yield
    finally:
        status.stop()


def load_kernels() -> None:
    with announcing_compiles():
        warm_up()
