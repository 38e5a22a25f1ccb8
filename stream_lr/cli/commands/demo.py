"""`stream-lr demo`: the service's learner on a made-up stream that changes midway."""

import csv
import io
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from rich.console import Console, ConsoleDimensions, Group
from rich.live import Live
from rich.text import Text

from stream_lr.cli import grids, summary
from stream_lr.cli.files.outputs import check_outputs, replacing
from stream_lr.cli.sales import NOISE, TARGET, Sales
from stream_lr.cli.terminal.dashboard import Dashboard
from stream_lr.cli.terminal.screen import console
from stream_lr.cli.terminal.tables import table
from stream_lr.cli.text import count, listing, number
from stream_lr.cli.warming import load_kernels
from stream_lr.learning.models import Models
from stream_lr.monitoring.monitor import Monitor
from stream_lr.pipeline.stages import Pipeline
from stream_lr.rows.batch import batch_from_columns
from stream_lr.scoring.message import Message
from stream_lr.settings.commands import DemoSettings
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

_NAME = "demo"
_MODEL = ModelSettings(target=TARGET)
_SECONDS = 20.0
_SLOW_FRAMES, _EVEN_FRAMES = 30, 170
_NEXT = (
    "Next, on a file:  stream-lr learn FILE --target FIELD --report report.html",
    "      on Kafka:   stream-lr run --topic TOPIC --name NAME --target FIELD",
)


def demo(settings: DemoSettings) -> None:
    sales = Sales(era_rows=(settings.samples + 1) // 2)
    if settings.save:
        _save(sales, settings.samples, settings.save)
        return
    logging.getLogger("stream_lr.learning").setLevel(logging.WARNING)  # The view tells of the change.
    screen = console()
    seconds = _SECONDS * screen.is_interactive if settings.seconds is None else settings.seconds
    with closing(Monitor(_NAME)) as monitor:
        address = f"http://127.0.0.1:{monitor.serve('127.0.0.1', settings.metrics_port)}/metrics"
        load_kernels(_MODEL)
        frames = _frames(sales, settings.samples, seconds, monitor)
        show = _show_live if screen.is_interactive else _show_lines
        show(screen, frames, sales, settings.samples, address)
    for line in _NEXT:
        screen.print(Text.assemble(line[:18], (line[18:], "bold")))


def _frames(sales: Sales, rows: int, seconds: float, monitor: Monitor) -> Iterator[Message]:
    """Most of the learning is done in the first few hundred rows, so those pass in slow motion."""
    pipeline = Pipeline(Models(_MODEL, _NAME))
    early = max(1, rows // 40)
    ends = np.concatenate([np.geomspace(1, early, _SLOW_FRAMES), np.linspace(early, rows, _EVEN_FRAMES)])
    stops = np.unique(ends.round().astype(int)).tolist()
    began = time.monotonic()
    for frame, stop in enumerate(stops, 1):
        for columns in sales.chunks(pipeline.models.samples, stop):
            pipeline.learn(batch_from_columns(columns))
        (message,) = pipeline.publish(time.time(), fresh=stop == rows)
        monitor.update_shard(0, pipeline.report([message]))
        yield message
        time.sleep(max(0.0, began + seconds * frame / len(stops) - time.monotonic()))


def _show_live(screen: Console, frames: Iterable[Message], sales: Sales, rows: int, address: str) -> None:
    dashboard = Dashboard()
    with Live(console=screen, auto_refresh=False) as live:
        for message in frames:
            dashboard.add(message)
            heading = Text.assemble(("stream-lr demo", "bold"), f"  row {message.samples:,} of {rows:,}")
            if message.samples < rows:
                heading.append(address.rjust(screen.width - len(heading)), "dim")
            # The heading, the story and the prompt take a line each. The last frame makes room for more.
            size = ConsoleDimensions(screen.width, screen.height - 3 - len(_NEXT) * (message.samples == rows))
            view = dashboard.render(message, size, sales.truth(message.samples - 1))
            story = Text(_story(message, sales, rows), "italic", no_wrap=True, overflow="ellipsis")
            live.update(Group(heading[: screen.width], view, story), refresh=True)


def _show_lines(screen: Console, frames: Iterable[Message], sales: Sales, rows: int, address: str) -> None:
    screen.print(f"stream-lr demo: {count(rows, 'made-up sale')} of flats; metrics on {address}")
    told: tuple[object, ...] = ()
    changed = False
    for message in frames:
        if message.samples > sales.era_rows and not changed:
            screen.print(f"row {sales.era_rows + 1:>7,}  {_change(sales)}")
            changed = True
        verdict = message.drift.verdict if message.drift else ""
        if told != (told := (message.samples * 10 // rows, verdict)):
            costs = "  ".join(f"{name} {number(cost, 3):>5}" for name, cost in summary.costs(message).items())
            moved = f" ({listing(message.drift.terms)})" if message.drift and message.drift.terms else ""
            screen.print(f"row {message.samples:>7,}  cost: {costs}  {verdict}{moved}")
    screen.line()
    screen.print(table(grids.stream_grid(message, sales.truth(rows - 1)), screen.width))
    screen.print(f"\nServed {summary.served_error(message)}.\n{_story(message, sales, rows)}")


def _story(message: Message, sales: Sales, rows: int) -> str:
    """What is going on, told from the learner's own message."""
    change = message.drift.last_change if message.drift else None
    if change and change.samples > sales.era_rows:
        delay = count(change.samples - sales.era_rows, "row")
        return (
            f"It caught the change after {delay}, named {listing(change.terms)}, and followed it. No tuning."
        )
    if message.samples == rows:
        return "That was too few rows for the verdict to catch the change; try more --samples."
    if message.samples > sales.era_rows:
        return _change(sales)
    if message.samples <= rows // 10:
        return "The fits learn the price of flats, a sale at a time; a blend of them is served."
    if message.samples <= sales.era_rows * 0.7:
        return f"The noise alone costs {number(NOISE**2 / 2, 3)}: in the long run, no fit can do better."
    return f"At row {sales.era_rows:,} the market will change, and nobody will tell the model."


def _change(sales: Sales) -> str:
    before, after = sales.truth(0), sales.truth(sales.era_rows)
    (term,) = (term for term in before if before[term] != after[term])
    return (
        f"The market has changed: the true coefficient of {term} went from {before[term]} to {after[term]}."
    )


def _save(sales: Sales, rows: int, path: Path) -> None:
    check_outputs({}, {"--save": path})
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(next(sales.chunks(0, 1)))
        for columns in sales.chunks(0, rows):
            writer.writerows(zip(*(cells.tolist() for cells in columns.values()), strict=True))
    log.info("Wrote %s to %s; the target is %s.", count(rows, "sale"), path, TARGET)
