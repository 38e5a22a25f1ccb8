"""`stream-lr run`: the process around the service."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import os
import signal
import sys
from typing import TYPE_CHECKING

from stream_lr.cli.signals import STOP_SIGNALS
from stream_lr.errors import StreamLRError
from stream_lr.settings.kafka import DEFAULT_METRICS_PORT, ConnectionSettings, ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.schemas import SchemaSettings

if TYPE_CHECKING:
    from stream_lr.kafka.service.context import Context
    from stream_lr.monitoring.monitor import Monitor

log = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # As in malloc.h.


def run(
    model: ModelSettings, connection: ConnectionSettings, service: ServiceSettings, schemas: SchemaSettings
) -> None:
    service = service.fitted_to(model)
    for number in STOP_SIGNALS:
        # There is nothing to commit yet, and the compiler's callbacks would swallow a SystemExit.
        signal.signal(number, lambda *_: os._exit(0))

    # Imported only now, since these take seconds in which a signal may come.
    from stream_lr.kafka.client.cluster import check_connection

    asyncio.run(check_connection(connection))

    from stream_lr.kafka.service.context import Context
    from stream_lr.kafka.service.input.schemas import SchemaStore
    from stream_lr.learning.footprint import check_memory
    from stream_lr.monitoring.monitor import Monitor

    model.check_streamed()
    check_memory(model)
    store = SchemaStore(schemas, connection, keys=bool(model.join_on))
    with contextlib.closing(Monitor(service.name, model)) as monitor:
        _serve_metrics(monitor, service)
        context = Context(model, connection, service, monitor, store)
        with context.worker:
            asyncio.run(_serve(context))


def _serve_metrics(monitor: "Monitor", service: ServiceSettings) -> None:
    host, port = service.metrics_host, service.metrics_port
    try:
        port = monitor.serve(host, DEFAULT_METRICS_PORT if port is None else port)
    except StreamLRError:
        if port is not None:
            raise
        port = monitor.serve(host, 0)  # Most likely a second instance on this machine.
    log.info("Serving metrics on http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)


async def _serve(context: "Context") -> None:
    from stream_lr.kafka.service.service import serve

    _prepare_interpreter(context)
    loop = asyncio.get_running_loop()
    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, context.stopping.set)
    await serve(context)


def _prepare_interpreter(context: "Context") -> None:
    from stream_lr.cli.warming import load_kernels

    load_kernels(
        context.model,
        records=True,
        predictions=context.service.publish_predictions,
        schemas=bool(context.schemas.registry or context.schemas.given),
    )
    # Decoding makes many short-lived objects, and each collection would walk all that was imported.
    gc.freeze()
    gc.set_threshold(100_000)
    # The event loop needs the interpreter for every piece of a fetch, and by default waits 5 ms for it.
    sys.setswitchinterval(0.0005)
    # glibc would give each step's buffers back to the system, and fault them in again for the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, 8 << 20)
        mallopt(M_TRIM_THRESHOLD, 32 << 20)
