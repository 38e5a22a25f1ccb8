"""The report's figures, as SVG. Text stays text, so the browser draws any script with its own fonts."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from stream_lr.arrays import Floats
from stream_lr.cli.report.trace import Pairs, Path
from stream_lr.cli.summary import FITS
from stream_lr.cli.text import number, printable
from stream_lr.scoring.message import Message

MAX_PLOTTED_TERMS = 12

BLUE, PURPLE, GREEN, ORANGE, GREY = "#0072b2", "#b5599b", "#009e73", "#d55e00", "#8a919c"
INK = "#1c2330"
WIDTH = 10.0
Z95 = 1.96
COMMAS = FuncFormatter(lambda value, _: f"{value:,.10g}")


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        matplotlib.rcdefaults()
        matplotlib.rc("svg", fonttype="none", hashsalt="stream-lr")
        matplotlib.rc("text", parse_math=False)
        matplotlib.rc("font", size=9)
        matplotlib.rc("axes", grid=True, axisbelow=True, edgecolor=GREY, titlesize=10, titlelocation="left")
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("grid", color="#eceef1")
        matplotlib.rc("legend", frameon=False)
        matplotlib.rc("lines", linewidth=1.3)
        yield


def cost_curve(path: Path) -> str:
    figure = Figure((WIDTH, 3.0), layout="constrained")
    axes = figure.subplots()
    rows = np.array([snapshot.samples for snapshot in path.snapshots])
    costs = np.array([snapshot.costs for snapshot in path.snapshots])
    axes.plot(rows, costs[:, -1], color=GREY, linestyle=":", label="predicting the mean")
    for column, (name, colour) in enumerate(zip(FITS, (BLUE, PURPLE, GREEN), strict=True), 1):
        axes.plot(rows, costs[:, column], color=colour, label=name)
    axes.plot(rows, costs[:, 0], color=INK, linewidth=1.6, label="served")
    _cost_axis(axes, costs, "rows learned")
    _mark_changes(axes, path, labelled=True)
    figure.legend(loc="outside upper right", ncols=6)
    return svg(figure)


def cost_by_age(message: Message) -> str:
    figure = Figure((WIDTH, 2.0), layout="constrained")
    axes = figure.subplots()
    ages, costs = np.array([(int(age), cost) for age, cost in (message.cost_by_age or {}).items()]).T
    axes.plot(ages, costs, "o-", color=INK, markersize=4, label="served")
    for age, cost in zip(ages, costs, strict=True):
        axes.annotate(number(cost, 3), (age, cost), (0, 6), textcoords="offset points", ha="center")
    axes.axvline(message.horizon or 1, color=ORANGE, linewidth=0.8, label="horizon")
    axes.set(xscale="log", xlabel="age in rows, log scale", ylabel="cost", ylim=(0, 1.25 * costs.max() or 1))
    axes.xaxis.set(
        major_locator=FixedLocator(ages.tolist()), major_formatter=COMMAS, minor_locator=NullLocator()
    )
    axes.yaxis.set_major_formatter(COMMAS)
    figure.legend(loc="outside upper right", ncols=2)
    return svg(figure)


def descent_curve(costs: Floats) -> str:
    figure = Figure((WIDTH, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(costs, color=BLUE)
    _cost_axis(axes, costs, "steps")
    return svg(figure)


def coefficient_paths(path: Path, message: Message) -> str:
    """Of the terms that moved, and then of those that are surest not to be 0."""
    names = ["intercept", *message.coefficients]
    moved = {term for terms in path.changes.values() for term in terms}
    ratios = np.abs(_ratios(path.snapshots[-1].exact, path.snapshots[-1].errors))
    order = sorted(range(len(names)), key=lambda term: (names[term] not in moved, -ratios[term]))
    terms = sorted(order[:MAX_PLOTTED_TERMS])
    across = min(3, len(terms))
    down = math.ceil(len(terms) / across)
    figure = Figure((WIDTH, 0.4 + 1.8 * down), layout="constrained")
    for place, term in enumerate(terms, 1):
        axes = figure.add_subplot(down, across, place, title=short(names[term]))
        _draw_path(axes, path, names[term])
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return svg(figure)


def _draw_path(axes: Axes, path: Path, name: str) -> None:
    known = [snapshot for snapshot in path.snapshots if name in snapshot.places]
    # The first few solves swing widely, and would flatten all that follows.
    settled = known[0].samples + 0.02 * (known[-1].samples - known[0].samples)
    known = [snapshot for snapshot in known if snapshot.samples >= settled]
    rows, served, exact, errors = np.array(
        [
            (each.samples, each.served[at := each.places[name]], each.exact[at], each.errors[at])
            for each in known
        ]
    ).T
    exact = np.where(np.isnan(errors), np.nan, exact)
    low, high = exact - Z95 * errors, exact + Z95 * errors
    axes.plot(rows, served, color=INK, linewidth=0.9, label="served", zorder=3)
    axes.plot(rows, exact, color=GREEN, label="exact fit")
    axes.fill_between(rows, low, high, color=GREEN, alpha=0.2, linewidth=0, label="its 95% interval")
    _mark_changes(axes, path, labelled=False)
    axes.set_ylim(_span(np.concatenate([served, low, high]), trim=0.004))
    axes.xaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=COMMAS)


def coefficient_intervals(names: list[str], values: Floats, errors: Floats) -> str:
    """Terms have different units, so each is drawn in its own standard errors."""
    ratios = _ratios(values, errors)
    terms = [term for term in np.argsort(-np.abs(ratios)) if errors[term] > 0][: 2 * MAX_PLOTTED_TERMS]
    figure = Figure((WIDTH, 0.8 + 0.22 * len(terms)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color=GREY)
    axes.errorbar(ratios[terms], range(len(terms)), xerr=Z95, fmt="o", color=GREEN, markersize=4)
    axes.set_yticks(range(len(terms)), [short(names[term]) for term in terms])
    axes.set(xlabel="coefficient ÷ its standard error", ylim=(len(terms) - 0.4, -0.6))
    return svg(figure)


def predictions_and_residuals(pairs: Pairs, target: str) -> str:
    rows, predicted, actual = pairs.columns()
    residuals = actual - predicted
    figure = Figure((WIDTH, 3.2), layout="constrained")
    against, by_row, spread = figure.subplots(1, 3, width_ratios=(3, 4, 1.6))
    size, alpha = (5, 0.35) if len(rows) > 500 else (12, 0.6)
    both = _span(np.concatenate([predicted, actual]), trim=0.002)
    against.plot(both, both, color=GREY, linewidth=1)
    against.scatter(actual, predicted, size, BLUE, alpha=alpha, linewidths=0)
    against.set(
        title="Predicted against actual", xlabel=short(target), ylabel="predicted", xlim=both, ylim=both
    )
    limits = _span(residuals, trim=0.002)
    by_row.axhline(0, color=GREY, linewidth=1)
    by_row.scatter(rows, residuals, size, BLUE, alpha=alpha, linewidths=0)
    by_row.set(title="Residuals", xlabel="row", ylabel="actual − predicted", ylim=limits)
    by_row.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=COMMAS)
    spread.hist(residuals, 40, range=limits, orientation="horizontal", color=BLUE, alpha=0.6)
    spread.set(xlabel="rows", ylim=limits, yticks=[])
    return svg(figure)


def _cost_axis(axes: Axes, costs: Floats, across: str) -> None:
    axes.set(xlabel=across, ylabel="cost")
    axes.xaxis.set(major_locator=MaxNLocator(integer=True), major_formatter=COMMAS)
    positive = costs[np.isfinite(costs) & (costs > 0)]
    if len(positive) and (ratio := positive.max() / positive.min()) > 10:
        axes.set(yscale="log", ylabel="cost, log scale")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 1000 else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 1)))
        axes.yaxis.set_minor_formatter(NullFormatter())


def _mark_changes(axes: Axes, path: Path, *, labelled: bool) -> None:
    if path.changes:
        where, label = axes.get_xaxis_transform(), "change caught" if labelled else ""
        axes.vlines(list(path.changes), 0, 1, ORANGE, "dashed", label=label, transform=where, linewidth=0.8)


def _ratios(values: Floats, errors: Floats) -> Floats:
    ratios: Floats = np.divide(values, errors, out=np.zeros(len(values)), where=errors > 0)
    return ratios


def _span(values: Floats, trim: float) -> tuple[float, float]:
    """Limits for an axis that a few wild values do not decide."""
    low, high = np.nanquantile(values, [trim, 1 - trim], method="nearest")
    margin = max(0.1 * (high - low), 1e-6 * abs(high)) or 1.0
    return low - margin, high + margin


def short(text: str, most: int = 32) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2 + 2]}…{text[3 - most // 2 :]}"


def svg(figure: Figure) -> str:
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + drawing.getvalue().partition("<svg")[2]
