"""`stream-lr produce`: sends a file's rows, or the demo's stream, to a topic."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.cli.files.reading import label, rejected_rows, warn_all
from stream_lr.cli.late_labels import ID, LateLabels
from stream_lr.cli.sales import TARGET, Sales
from stream_lr.cli.signals import STOP_SIGNALS, run_until_terminated
from stream_lr.cli.terminal.screen import console, progress_bar
from stream_lr.cli.text import count
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.features.diagnosis import Tally
from stream_lr.formats.codecs import CODECS, Module
from stream_lr.formats.files.reader import FileReader
from stream_lr.kafka.client.registry import Registry
from stream_lr.kafka.client.sending import Records, send_all
from stream_lr.rows.batch import Batch, batch_from_columns
from stream_lr.rows.keys import split_by_key
from stream_lr.settings.commands import FileSettings, ProduceSettings
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.schemas import SchemaSettings

log = logging.getLogger(__name__)

_DEMO_RATE = 500.0
_ERA_SECONDS, _LEAST_ERA_ROWS = 120, 10_000
_RECORD_ROWS = 10_000


class _Record(NamedTuple):
    rows: Ints  # Of its batch.
    key: bytes | None
    value: bytes


def produce(
    path: str | None,
    settings: ProduceSettings,
    file: FileSettings,
    connection: ConnectionSettings,
    schemas: SchemaSettings,
) -> None:
    if settings.demo == (path is not None):
        raise SettingsError("Give either a FILE to send, or --demo for a made-up stream.")
    if settings.samples and not settings.demo:
        raise SettingsError("--samples applies only to --demo; a file is sent whole.")
    # Only a warning, since they may come from a --config file that is shared with `run`.
    if not settings.demo and (settings.label_topic or settings.label_delay):
        log.warning("--label-topic and --label-delay apply only to --demo; the file goes whole to --topic.")
    endless = settings.demo and not settings.samples
    feed = _Feed(
        settings, _writer(settings, schemas, connection), settings.rate or (_DEMO_RATE if endless else None)
    )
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
        sent, *labels = run_until_terminated(_send(connection, settings, records, feed))
    warn_all(rejected_rows(feed.rejected, path or ""))
    if feed.keyless:
        log.warning("Sent %s without a key, as %r was empty there.", count(feed.keyless, "row"), settings.key)
    packed = "" if sent == feed.rows else f" in {count(sent, 'record')}"
    console().print(f"Sent {count(feed.rows, 'row')}{packed} to {settings.topic}.")
    if labels:
        where = settings.label_topic or settings.topic
        console().print(f"Sent {count(labels[0], 'label')} to {where}; join them on {ID}.")
    if feed.stop.is_set() and not endless:
        raise KeyboardInterrupt


def _writer(settings: ProduceSettings, schemas: SchemaSettings, connection: ConnectionSettings) -> Module:
    formats = sorted(name for name, codec in CODECS.items() if codec.writes)
    if settings.format.lower() not in formats:
        raise SettingsError(f"--format must be one of {', '.join(formats)}, not {settings.format!r}.")
    if (codec := CODECS[settings.format.lower()]).starts:
        return codec.load()
    if not (schemas.schema or schemas.urls):
        raise SettingsError(f"--format {settings.format} needs --schema-registry URL, or --schema FILE.")
    schema = schemas.schema or partial(Registry(schemas, connection).register, f"{settings.topic}-value")
    try:
        return codec.load_for_schemas().writer(schema)
    except ValueError as error:
        raise SettingsError(f"--schema {schema} cannot be used: {error}.") from None


async def _send(
    connection: ConnectionSettings, settings: ProduceSettings, rows: Records, feed: "_Feed"
) -> list[int]:
    """The numbers of records sent: those with rows, and any late labels."""
    streams = [(settings.topic, rows)]
    if feed.late:
        streams.append((settings.label_topic or settings.topic, feed.late.records(feed.stop)))
    sending = [
        asyncio.create_task(send_all(connection, *stream, partitions=settings.partitions))
        for stream in streams
    ]
    if late := feed.late:
        sending[0].add_done_callback(lambda _: late.end())
    return await asyncio.gather(*sending)


class _Feed:
    """Turns batches into records, at the wanted rate, until they end or a signal comes."""

    def __init__(self, settings: ProduceSettings, writer: Module, rate: float | None) -> None:
        self.rows = 0
        self.keyless = 0
        self.rejected = Tally()
        self.stop = asyncio.Event()
        self.late = None if settings.label_seconds is None else LateLabels(settings.label_seconds)
        self._settings = settings
        self._rate = rate
        self._writer, self._packs = writer, CODECS[settings.format.lower()].packs

    def demo_batches(self) -> Iterator[Batch]:
        rows = self._settings.samples
        era = (rows + 1) // 2 if rows else max(_LEAST_ERA_ROWS, round(_ERA_SECONDS * (self._rate or 0)))
        chunks = Sales(era).chunks(0, rows)
        return map(batch_from_columns, map(self.late.withhold, chunks) if self.late else chunks)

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
        for number in STOP_SIGNALS:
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
                self.rows += len(record.rows)
                if self.late:
                    self.late.schedule(record.key, record.rows)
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
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    def _encode(self, batch: Batch) -> Iterator[_Record]:
        encode, groups = self._writer.encode, self._by_key(batch)
        if self._packs:
            most = min(_RECORD_ROWS, max(1, round(self._rate / 10))) if self._rate else _RECORD_ROWS
            for key, index in groups:
                first = 0
                for rows, value in encode(batch.rows, index, most):
                    yield _Record(index[first : (first := first + rows)], key, value)
            return
        keys, every = np.full(len(batch.rows), None), np.arange(len(batch.rows))
        for key, index in groups:
            keys[index] = key
        yield from map(_Record, every[:, None], keys, (value for _, value in encode(batch.rows, every, 1)))

    def _by_key(self, batch: Batch) -> list[tuple[bytes | None, Ints]]:
        if not self._settings.key:
            return [(None, np.arange(len(batch.rows)))]
        keyed, keyless = split_by_key(batch.rows, self._settings.key)
        self.keyless += len(keyless)
        return [*((key.encode(), index) for key, index in keyed.items()), (None, keyless)]
