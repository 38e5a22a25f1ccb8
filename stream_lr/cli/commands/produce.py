"""`stream-lr produce`: sends a file's rows, or the demo's stream, to a topic."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.cli.reading import label, rejected_rows, warn_all
from stream_lr.cli.sales import TARGET, Sales
from stream_lr.cli.signals import run_until_terminated
from stream_lr.cli.terminal.screen import console, progress_bar
from stream_lr.cli.text import count
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.features.diagnosis import Tally
from stream_lr.formats.codecs import CODECS
from stream_lr.formats.files.reader import FileReader
from stream_lr.kafka.client.sending import send_all
from stream_lr.rows.batch import Batch, batch_from_columns
from stream_lr.rows.keys import split_by_key
from stream_lr.settings.commands import FileSettings, ProduceSettings
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

_DEMO_RATE = 500.0
_ERA_SECONDS, _LEAST_ERA_ROWS = 120, 10_000
_RECORD_ROWS = 10_000
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Record(NamedTuple):
    rows: int
    key: bytes | None
    value: bytes


def produce(
    path: str | None, settings: ProduceSettings, file: FileSettings, connection: ConnectionSettings
) -> None:
    if settings.demo == (path is not None):
        raise SettingsError("Give either a FILE to send, or --demo for a made-up stream.")
    if settings.samples and not settings.demo:
        raise SettingsError("--samples applies only to --demo; a file is sent whole.")
    endless = settings.demo and not settings.samples
    feed = _Feed(settings, settings.rate or (_DEMO_RATE if endless else None))
    share: Callable[[], float | None]
    if path is None:
        batches, share = (
            feed.demo_batches(),
            lambda: feed.rows / settings.samples if settings.samples else None,
        )
    else:
        reader = FileReader(path, ModelSettings(target="", model_per=settings.key), file)
        batches, share = iter(reader), reader.progress
    # Before connecting, so that a file that cannot be read creates no topic.
    batches = chain([feed.first_batch(batches, path or "the demo")], batches)
    if endless:
        log.info("Sending made-up sales to %s until stopped; their target is %s.", settings.topic, TARGET)
    with progress_bar(f"Sending to {settings.topic}") as advance:
        records = feed.records(batches, lambda: advance(feed.rows, share()))
        sent = run_until_terminated(
            send_all(connection, settings.topic, records, partitions=settings.partitions)
        )
    warn_all(rejected_rows(feed.rejected, path or ""))
    if feed.keyless:
        log.warning("Sent %s without a key, as %r was empty there.", count(feed.keyless, "row"), settings.key)
    packed = "" if sent == feed.rows else f" in {count(sent, 'record')}"
    console().print(f"Sent {count(feed.rows, 'row')}{packed} to {settings.topic}.")
    if feed.stop.is_set() and not endless:
        raise KeyboardInterrupt


class _Feed:
    """Turns batches into records, at the wanted rate, until they end or a signal comes."""

    def __init__(self, settings: ProduceSettings, rate: float | None) -> None:
        self.rows = 0
        self.keyless = 0
        self.rejected = Tally()
        self.stop = asyncio.Event()
        self._settings = settings
        self._rate = rate
        formats = sorted(name for name, codec in CODECS.items() if codec.writes)
        if settings.format.lower() not in formats:
            raise SettingsError(f"--format must be {' or '.join(formats)}, not {settings.format!r}.")
        self._codec = CODECS[settings.format.lower()]

    def demo_batches(self) -> Iterator[Batch]:
        rows = self._settings.samples
        era = (rows + 1) // 2 if rows else max(_LEAST_ERA_ROWS, round(_ERA_SECONDS * (self._rate or 0)))
        return (batch_from_columns(columns) for columns in Sales(era).chunks(0, rows))

    def first_batch(self, batches: Iterator[Batch], path: str) -> Batch:
        for batch in batches:
            if len(batch.rows):
                break
            self.rejected.add(batch.rejections)
        else:
            raise StreamLRError(
                next(iter(rejected_rows(self.rejected, path)), f"{label(path)} has no rows to send.")
            )
        if (key := self._settings.key) and not split_by_key(batch.rows, key)[0]:
            raise SettingsError(f"The first rows of {label(path)} have no field {key!r}; check --key.")
        return batch

    async def records(
        self, batches: Iterator[Batch], show_progress: Callable[[], None]
    ) -> AsyncIterator[tuple[bytes | None, bytes]]:
        for number in _SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        began = time.monotonic()
        # In a thread, so that what has been read goes out while a pipe is silent.
        while batch := await asyncio.to_thread(next, batches, None):
            self.rejected.add(batch.rejections)
            for record in self._encode(batch):
                if self._rate:
                    began = await self._pace(began, self._rate)
                    show_progress()
                if self.stop.is_set():
                    return
                yield record.key, record.value
                self.rows += record.rows
            show_progress()

    async def _pace(self, began: float, rate: float) -> float:
        """Wait until the next row is due. Time lost in a stall is written off, not made up in a burst."""
        early = began + self.rows / rate - time.monotonic()
        if early > 0.002:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stop.wait(), early)
        return began + max(0.0, -early - 1.0)

    def _on_signal(self) -> None:
        """The first signal lets the broker confirm what was sent; a second does not wait."""
        self.stop.set()
        for number in _SIGNALS:
            asyncio.get_running_loop().remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    def _encode(self, batch: Batch) -> Iterator[_Record]:
        encode, groups = self._codec.load().encode, self._by_key(batch)
        if self._codec.packs:
            most = min(_RECORD_ROWS, max(1, round(self._rate / 10))) if self._rate else _RECORD_ROWS
            return (_Record(n, key, value) for key, at in groups for n, value in encode(batch.rows, at, most))
        keys = np.full(len(batch.rows), None)
        for key, index in groups:
            keys[index] = key
        values = encode(batch.rows, np.arange(len(keys)), 1)
        return (_Record(1, key, value) for key, (_, value) in zip(keys, values, strict=True))

    def _by_key(self, batch: Batch) -> list[tuple[bytes | None, Ints]]:
        if not self._settings.key:
            return [(None, np.arange(len(batch.rows)))]
        keyed, keyless = split_by_key(batch.rows, self._settings.key)
        self.keyless += len(keyless)
        return [*((key.encode(), index) for key, index in keyed.items()), (None, keyless)]
