"""The live view of `demo` and `watch`: the cost curve, the coefficients and the verdict on one screen."""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np
import plotext
from rich.console import ConsoleDimensions, Group
from rich.text import Text

from stream_lr.cli import grids, summary
from stream_lr.cli.terminal.tables import FIT_COLOURS, table
from stream_lr.cli.text import number
from stream_lr.scoring.message import Message

_VERDICT_STYLES = {"warming_up": "blue", "steady": "green", "lagging": "magenta", "changed": "yellow"}
_CHART_LINES = range(7, 25)
_KEPT_POINTS = 600


class Dashboard:
    def __init__(self) -> None:
        self._costs: dict[str, deque[tuple[int, float]]] = {
            name: deque(maxlen=_KEPT_POINTS) for name in FIT_COLOURS
        }
        self._changes: set[int] = set()
        self._samples = 0

    def add(self, message: Message) -> None:
        if message.samples < self._samples:  # The model was reset.
            self._changes.clear()
            for points in self._costs.values():
                points.clear()
        self._samples = message.samples
        for name, points in self._costs.items():
            if (cost := summary.costs(message)[name]) is not None:
                points.append((message.samples, cost))
        if message.drift and message.drift.last_change:
            self._changes.add(message.drift.last_change.samples)

    def render(
        self, message: Message, size: ConsoleDimensions, truth: Mapping[str, float] | None = None
    ) -> Group:
        """At most `size.height` lines, if that leaves room for a small chart."""
        grid = grids.stream_grid(message, truth)
        held = [_badged("held", "red", summary.held_detail(message))] * bool(message.held)
        fixed = 4 + len(held)  # The legend, the table's header, the error and the verdict.
        room = max(2, size.height - fixed - _CHART_LINES[0])
        shown, rest = len(grid.rows), ""
        if shown > room:
            grid.rows.sort(key=lambda row: row[-1] != "moved")
            shown, rest = room, f"and {shown - room:,} more terms. "
        lines = min(max(size.height - fixed - shown, _CHART_LINES[0]), _CHART_LINES[-1])
        return Group(
            _legend(message),
            self._chart(size.width, lines),
            table(grid._replace(rows=grid.rows[:shown]), size.width, live=True),
            Text(f"{rest}Served {summary.served_error(message)}", "dim", no_wrap=True, overflow="ellipsis"),
            _verdict_line(message),
            *held,
        )

    def _chart(self, width: int, height: int) -> Text:
        # The very first costs dwarf the rest; they slide out of view as the rows go by.
        curves = {
            name: np.array(kept)
            for name, points in reversed(self._costs.items())
            if (kept := [point for point in points if point[0] >= self._samples // 50])
        }
        if not curves:
            return Text("\n" * (height - 1))
        rows, costs = np.vstack(list(curves.values())).T
        floor = max(costs.max() * 1e-9, 1e-300)  # A perfect fit costs 0, which a log scale cannot show.
        figure = plotext.figure
        figure.clear()
        plotext.terminal.limit(False, False)
        figure.theme("colorless").plot_size(width, height).axes(False, side=1)
        for name, curve in curves.items():
            heights = np.log10(np.maximum(curve[:, 1], floor)).tolist()
            marker = plotext.marker("braille", pixel=FIT_COLOURS[name])
            figure.draw(figure.signal(curve[:, 0].tolist(), heights, marker=marker).lines())
        for row in self._changes:
            if row >= rows.min():
                figure.line(row, "vertical", pixel=("orange", "default"), style="dotted")
        _rule_rows(int(rows.min()), self._samples, width)
        _rule_costs(max(costs.min(), floor), costs.max(), height)
        return Text.from_ansi(figure.build().string().rstrip("\n"), no_wrap=True)


def _rule_rows(first: int, last: int, width: int) -> None:
    last = max(last, first + 1)
    least = max(1.0, (last - first) / max(2, width // 16))
    step = int(_round_numbers(least, 10 * least)[0])
    ticks = list(range(-(-first // step) * step, last + 1, step))
    plotext.figure.ruler("x").lim(first, last).ticks(ticks, [f"{row:,}" for row in ticks])


def _rule_costs(least: float, most: float, height: int) -> None:
    # A span of at least three, or mere noise would fill the chart.
    least, most = 0.85 * least, max(most, 3 * least)
    ticks = _round_numbers(least, most)
    ticks = ticks[:: math.ceil(len(ticks) / ((height - 1) // 2))]
    ruler = plotext.figure.ruler("y").lim(math.log10(least), math.log10(most))
    ruler.ticks([math.log10(tick) for tick in ticks], [f"{number(tick, 1):>6}" for tick in ticks])


def _round_numbers(least: float, most: float) -> list[float]:
    """Those of …, 1, 2, 5, 10, 20, … that lie between the two."""
    powers = range(math.floor(math.log10(least)), math.floor(math.log10(most)) + 1)
    return [
        value for power in powers for digit in (1, 2, 5) if least <= (value := digit * 10.0**power) <= most
    ]


def _legend(message: Message) -> Text:
    legend = Text.assemble(("cost", "bold"), (", log", "dim"), no_wrap=True)
    for name, cost in summary.costs(message).items():
        legend.append(f"  ● {name} ", FIT_COLOURS[name]).append(f"{number(cost, 3):<5}")
    return legend


def _verdict_line(message: Message) -> Text:
    verdict = message.drift.verdict if message.drift else "warming_up"
    return _badged(verdict, _VERDICT_STYLES[verdict], summary.drift_detail(message))


def _badged(word: str, colour: str, detail: str) -> Text:
    return Text.assemble(
        (f" {word} ", f"bold reverse {colour}"), " ", detail, no_wrap=True, overflow="ellipsis"
    )
