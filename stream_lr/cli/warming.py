"""Loads the compiled kernels, and says so when they have to be compiled first.

`python -m stream_lr.cli.warming` compiles them all; with `--portable`, for other processors than this one.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event

from stream_lr.formats.decoder import Decoder
from stream_lr.kernels.cache import portable_processors
from stream_lr.learning.warming import warm_up_for, warm_up_wide
from stream_lr.pipeline.stages import warm_up_join
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

NOTICE = "Compiling the learner, which can take half a minute; only the first run has to."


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
    with ExitStack() as shown:

        def announce() -> None:
            from stream_lr.cli.terminal.screen import console  # The service has no other use for it.

            if spinner and (screen := console(stderr=True)).is_interactive:
                shown.enter_context(screen.status(NOTICE))
            else:
                log.info(NOTICE)

        with event.install_listener("numba:compile", _OnFirstCompile(announce)):
            yield


def load_kernels(
    model: ModelSettings, *, records: bool = False, predictions: bool = False, schemas: bool = False
) -> None:
    """Ahead of work that must not pause. `records` adds the kernels that read from Kafka."""
    with announcing_compiles():
        warm_up_for(model)
        if records:
            from stream_lr.kafka.service.input.records import warm_up as warm_up_records

            warm_up_records(headers=schemas)
            next(Decoder().decode([b'{"text": "a"}'])).rows.labels(0)
        if schemas:
            from stream_lr.formats.avro.codec import warm_up as warm_up_avro

            warm_up_avro()
        if predictions:
            from stream_lr.kafka.service.output.framing import warm_up as warm_up_framing

            warm_up_framing()
            warm_up_join()
            next(Decoder().decode([b'{"id": 1}'])).rows.bare(0)


if __name__ == "__main__":
    if "--portable" in sys.argv:
        for processor in portable_processors():
            variables = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
            subprocess.run([sys.executable, "-m", __spec__.name], env=variables, check=True)
    else:
        every = ModelSettings(model_per="k", pool=True, key_ttl="1s", discover=True, floor=0)
        load_kernels(every, records=True, predictions=True, schemas=True)
        warm_up_wide()
