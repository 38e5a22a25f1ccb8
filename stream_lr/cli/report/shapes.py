"""The figures of --discover: a curve for each field, and a heat map for each interaction."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stream_lr.arrays import Floats
from stream_lr.cli.report.plots import BLUE, COMMAS, GREY, WIDTH, Z95, short, svg
from stream_lr.learning.discovery.effects import Curve, Scale, Surface

MAX_CURVES, MAX_SURFACES = 36, 9
_ACROSS = 3
_LABEL_ROOM = 36  # Characters along a panel.


def curves(found: Sequence[Curve], unit: str) -> str:
    """All on one scale, so that their sizes can be compared."""
    down = math.ceil(len(found) / _ACROSS)
    figure = Figure((WIDTH, 0.2 + 2.0 * down), layout="constrained")
    for place, (scale, effects, errors) in enumerate(found):
        first = figure.axes[0] if place else None
        axes = figure.add_subplot(down, _ACROSS, place + 1, title=short(scale.field), sharey=first)
        axes.axhline(0, color=GREY, linewidth=0.8)
        at, margin = _positions(scale, axes.xaxis), Z95 * errors
        if scale.labels:
            axes.errorbar(at, effects, margin, fmt="o", color=BLUE, markersize=3, linewidth=1)
            axes.set_xlim(-0.6, len(at) - 0.4)
        else:
            axes.plot(at, effects, color=BLUE)
            axes.fill_between(at, effects - margin, effects + margin, color=BLUE, alpha=0.2, linewidth=0)
        axes.yaxis.set(major_locator=MaxNLocator(5), major_formatter=COMMAS)
        axes.set_ylabel("" if place % _ACROSS else short(unit))
    return svg(figure)


def heat_maps(found: Sequence[Surface], unit: str) -> str:
    down = math.ceil(len(found) / _ACROSS)
    figure = Figure((WIDTH, 0.2 + 2.5 * down), layout="constrained")
    for place, (across, up, effects) in enumerate(found, 1):
        axes = figure.add_subplot(down, _ACROSS, place, xlabel=short(across.field), ylabel=short(up.field))
        axes.set(facecolor="#d9dde3")
        axes.grid(False)
        at = _positions(across, axes.xaxis), _positions(up, axes.yaxis)
        mesh = axes.pcolormesh(*at, effects, cmap="RdBu_r", norm=CenteredNorm(), edgecolors="face", lw=0.3)
        bar = figure.colorbar(mesh, ticks=MaxNLocator(4), format=COMMAS, aspect=25, pad=0.03)
        if bar.solids:
            bar.solids.set(rasterized=False, edgecolor="face")  # The page may hold no image.
    figure.suptitle(f"Colour is the effect on {short(unit)}", x=1, ha="right", fontsize=9, color=GREY)
    return svg(figure)


def _positions(scale: Scale, axis: Axis) -> Floats:
    """Of the points along the axis, which gets its ticks."""
    if not scale.labels:
        axis.set(major_locator=MaxNLocator(4), major_formatter=COMMAS)
        return scale.points
    labels, at = [short(label, 14) for label in scale.labels], np.arange(len(scale.labels), dtype=float)
    is_across, longest = axis is axis.axes.xaxis, max(map(len, labels))
    is_turned = is_across and longest > 3 and len(labels) * (longest + 1) > _LABEL_ROOM
    step = math.ceil(len(labels) / (16 if is_turned else 12))
    axis.set_ticks(at[::step], labels[::step])
    for label in axis.get_ticklabels() if is_turned else ():
        label.set(rotation=50, ha="right", rotation_mode="anchor", fontsize=7)
    return at
