"""What a fitted model makes of each field, and of each pair that it multiplies, for people to look at."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.encoder import Encoder
from stream_lr.features.products import factors_of
from stream_lr.kernels.discovery.axes import MOST_LEVELS
from stream_lr.kernels.discovery.trial import CLUSTERS
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.axes import factor_values, in_natural_order
from stream_lr.scoring.message import Message
from stream_lr.scoring.terms import Field

CURVE_POINTS, MOST_CELLS, SHOWN = 120, 24, (0.005, 0.995)


class Scale(NamedTuple):
    field: str
    points: Floats  # Numbers, or ranks of levels.
    labels: list[str] | None  # Of the points, if they are levels or few.
    places: Ints  # Each row's nearest point; -1 for none.


class Curve(NamedTuple):
    scale: Scale
    effects: Floats
    errors: Floats


class Surface(NamedTuple):
    across: Scale
    up: Scale
    effects: Floats  # NaN where there is no row.


class Effects(NamedTuple):
    """The strongest first. An effect is the move of the mean prediction, as all rows are given that value."""

    curves: list[Curve]
    surfaces: list[Surface]
    rows: int


class _Terms:
    """A message's terms on a sample, each as a part for each of its fields."""

    def __init__(self, message: Message, encoder: Encoder, x: Floats) -> None:
        self.fields, self.inputs = {field.name: field for field in message.fields}, encoder.inputs(x)
        self._factors = [factors_of(term) for term in message.terms]
        self.parts = [
            {factor.field: self._part(at, factor.field, self.inputs[factor.field]) for factor in factors}
            for at, factors in enumerate(self._factors)
        ]
        self.means = [{name: float(part.mean()) for name, part in parts.items()} for parts in self.parts]
        self.x = np.column_stack(
            [np.prod([*parts.values()], axis=0) if parts else x[:, at] for at, parts in enumerate(self.parts)]
        )

    def _part(self, term: int, name: str, inputs: Floats) -> Floats:
        own = (factor for factor in self._factors[term] if factor.field == name)
        return np.asarray(
            np.prod([factor_values(f, self.fields[name], inputs) ** f.power for f in own], axis=0)
        )

    def moves(self, given: Mapping[str, Floats]) -> Floats:
        """Of each term's mean, along the last axis, as fields take these values in place of their own."""
        moves = np.zeros(
            (*np.broadcast_shapes(*(values.shape for values in given.values())), len(self.parts))
        )
        for at, parts in enumerate(self.parts):
            if moved := [name for name in parts if name in given]:
                rest = np.prod([part for name, part in parts.items() if name not in given], axis=0).mean()
                value = np.ones(moves.shape[:-1])
                for name in moved:
                    value *= self._part(at, name, given[name])
                moves[..., at] = rest * (value - np.prod([parts[name] for name in moved], axis=0).mean())
        return moves


def effects(message: Message, encoder: Encoder, sample: Samples) -> Effects:
    if not (message.terms and len(sample.y)):
        return Effects([], [], 0)
    terms, slopes = _Terms(message, encoder, sample.x), np.array(list(message.coefficients.values()))
    known = {*encoder.settled}
    # A field that has no term of its own cannot be read back from the rows, nor can what it multiplies.
    known -= {name for parts in terms.parts if not known.issuperset(parts) for name in parts}
    names = [name for name in terms.fields if name in known and np.ptp(terms.inputs[name])]
    influences, curves = _influences(terms.x, sample), []
    for name in names:
        scale = _scale(terms.fields[name], terms.inputs[name], CURVE_POINTS)
        moves = terms.moves({name: scale.points})
        variances = [((moves @ spread) * moves).sum(1) for spread in influences]
        curves.append(Curve(scale, moves @ slopes, np.sqrt(np.max(variances, axis=0, initial=0))))
    joint: dict[tuple[str, str], Floats] = {}
    for at, parts in enumerate(terms.parts):
        for pair in combinations([name for name in names if name in parts], 2):
            one, other = (parts[name] - parts[name].mean() for name in pair)
            joint[pair] = joint.get(pair, 0) + slopes[at] * one * other
    surfaces, cells = [], int(np.clip(len(sample.y) ** 0.5 / 3, 6, MOST_CELLS))
    for pair in sorted(joint, key=lambda pair: -joint[pair].std()):
        scales = (_scale(terms.fields[name], terms.inputs[name], cells) for name in pair)
        across, up = sorted(scales, key=lambda scale: -len(scale.points))
        values = terms.moves({across.field: across.points, up.field: up.points[:, None]}) @ slopes
        is_empty, shown = np.ones(values.shape, np.bool_), (across.places >= 0) & (up.places >= 0)
        is_empty[up.places[shown], across.places[shown]] = False
        surfaces.append(Surface(across, up, np.where(is_empty, np.nan, values)))
    curves.sort(key=lambda curve: -curve.effects[curve.scale.places].std())
    return Effects(curves, surfaces, len(sample.y))


def _scale(field: Field, inputs: Floats, count: int) -> Scale:
    values, counts = np.unique(inputs, return_counts=True)
    if field.kind == "category":
        common = [int(rank) for rank in values[np.argsort(-counts, kind="stable")] if rank >= 0][:MOST_LEVELS]
        labels = in_natural_order(field, [field.levels[rank] for rank in common])
        points = np.array([field.levels.index(label) for label in labels])
        places = np.full(len(field.levels) + 1, -1)
        places[points] = range(len(points))
        return Scale(field.name, points.astype(float), labels, places[inputs.astype(np.int64)])
    if field.kind == "ordinal" or len(values) <= 2:
        labels = [field.levels[int(value)] if field.levels else f"{value:g}" for value in values]
        return Scale(field.name, values, labels, values.searchsorted(inputs))
    low, high = np.quantile(inputs, SHOWN, method="nearest")
    low, high = (low, high) if low < high else values[[0, -1]]
    points = values[(values >= low) & (values <= high)]
    points = points if len(points) <= min(count, MOST_CELLS) else np.linspace(low, high, count)
    places = ((points[1:] + points[:-1]) / 2).searchsorted(inputs)
    return Scale(field.name, points, None, np.where((inputs < low) | (inputs > high), -1, places))


def _influences(x: Floats, sample: Samples) -> list[Floats]:
    """Covariances of the sample's own least-squares slopes: for uneven noise, and for streaks."""
    share = sample.weight / sample.weight.sum()
    x = x - x[0]
    x -= share @ x
    spreads = np.sqrt(share @ x**2)
    scales = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    x *= scales
    pulls = share[:, None] * x @ np.linalg.pinv(x.T @ (share[:, None] * x), 1e-10, hermitian=True)
    centred = sample.y - share @ sample.y
    pulls *= (centred - x @ (centred @ pulls))[:, None] * scales
    clusters = np.add.reduceat(pulls, np.unique(np.arange(CLUSTERS) * len(x) // CLUSTERS))
    return [each.T @ each * len(x) / max(len(x) - x.shape[1] - 1, 1) for each in (pulls, clusters)]
