"""With a function of the target, a floor or a ceiling: a model's predictions and costs as users get them."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import outlet as k
from stream_lr.kernels.costs import BLOCKS, LARGEST_SQUARE
from stream_lr.kernels.layout import Records
from stream_lr.kernels.waiting.shelf import ENTRY
from stream_lr.learning.saving import State, fill
from stream_lr.learning.serving.reading import Reading
from stream_lr.rows.columns import Rows
from stream_lr.scoring.message import CostRise, Message
from stream_lr.scoring.output import Link, Output
from stream_lr.settings.model import ModelSettings

_LINKS = {None: k.PLAIN, "log": k.LOG, "log1p": k.LOG1P, "sqrt": k.SQRT}
_NO_TASKS = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, ENTRY)


def output_of(settings: ModelSettings, correction: float = 0.0) -> Output:
    return Output(settings.link and Link(settings.link, correction), settings.floor, settings.ceiling)


def new_turn(settings: ModelSettings, rows: int, tasks: tuple[Ints, Ints, Records] | None) -> k.Turn:
    floor = -math.inf if settings.floor is None else float(settings.floor)
    ceiling = math.inf if settings.ceiling is None else float(settings.ceiling)
    return k.Turn(_LINKS[settings.link], floor, ceiling, np.empty((4, rows)), *(tasks or _NO_TASKS))


def as_published(settings: ModelSettings, entries: Records) -> tuple[Floats, Floats, Floats]:
    """The predictions, lows and highs of scored rows."""
    scores, lows, highs = (np.array(entries[name]) for name in ("prediction", "low", "high"))
    if not settings.has_output:
        return scores, lows, highs
    output = output_of(settings)
    values = output.bounded(output.link.inverse(scores, entries["correction"]) if output.link else scores)
    return values, *output.interval(lows, highs, values)


def raw_targets(settings: ModelSettings, rows: Rows, index: Ints, learned: Floats) -> Floats:
    """As the rows have them. Only those with a unit come back through the link."""
    if not (link := output_of(settings).link):
        return learned
    cells = rows.numbers[index, rows.position[settings.target]]
    return np.asarray(np.where(np.isfinite(cells), cells, link.inverse(learned)))


def batch_correction(settings: ModelSettings, scores: Floats, learned: Floats, weight: Floats) -> float:
    """What the kernel finds, for rows that all count alike."""
    errors = learned - scores
    if settings.link in (None, "sqrt"):
        return float(np.average(errors**2, weights=weight))
    limit = min(k.DEVIATIONS * math.sqrt(np.average(errors**2, weights=weight)), k.LARGEST_ERROR)
    weight = weight * np.exp(np.clip(scores - scores.mean(), -k.LEVERAGE, k.LEVERAGE))
    return math.log(np.average(np.exp(errors.clip(-limit, limit)), weights=weight))


def convert(message: Message, output: Output, ratio: float, usual: float = 0.0, more: float = 0.0) -> None:
    """Give it the link and bounds. Costs grow by the ratio, and by `more` of what exceeds the `usual`."""

    def scaled(cost: float) -> float:
        return max(-LARGEST_SQUARE, min(cost * ratio + more * max(0.0, cost - usual), LARGEST_SQUARE))

    message.link, message.floor, message.ceiling = output
    message.cost = message.cost and scaled(message.cost)
    message.cost_by_age = message.cost_by_age and {age: scaled(it) for age, it in message.cost_by_age.items()}
    for fit in filter(None, message.fits.values()):
        fit.cost, fit.excess_cost = (cost and scaled(cost) for cost in (fit.cost, fit.excess_cost))
    if references := message.references:
        references.published = references.published and scaled(references.published)
    if message.drift and (rise := message.drift.last_cost_rise):
        message.drift.last_cost_rise = CostRise(rise.samples, scaled(rise.before), scaled(rise.after))
    message.with_least_format()


class Outlet:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._state, self._squares = np.zeros(1, k.OUTLET), np.zeros(k.SQUARES_SHAPE)
        self.published = np.zeros((BLOCKS, 2))  # It does not follow from the learned rows.

    def settle(self, index: Ints, turn: k.Turn) -> None:
        k.settle(self._state, self._squares, self.published, index, turn)

    @property
    def published_cost(self) -> float | None:
        squares, weight = self.published.sum(axis=0).tolist()
        return min(squares / weight / 2, LARGEST_SQUARE) if weight else None

    def output(self, reading: Reading, noise: float) -> Output:
        """Older coefficients miss by more, up to the long fit's `noise`, and so need more correction."""
        correction, (scored, *_, weight) = (
            self._state["correction"].item(),
            self._squares.sum(axis=0).tolist(),
        )
        if weight and reading.cost and reading.horizon > (self.settings.horizon_rows or 1):
            more = max(0.0, min(2 * reading.cost, noise) - scored / weight)
            correction += more if self.settings.link == "sqrt" else more / 2
        return output_of(self.settings, correction)

    def convert(self, message: Message, output: Output) -> None:
        """The served errors are measured on both scales, and the other costs are estimated from them.

        What older coefficients add to an error falls more evenly on large and small targets than noise does.
        So it counts at a rate between the measured one and that of an error that is the same in each row.
        """
        scored, predicted, mean, last, slopes, weight = self._squares.sum(axis=0).tolist()
        ratio, usual, more = 1.0, 0.0, 0.0
        if scored:
            ratio, usual = min(predicted / scored, LARGEST_SQUARE), scored / weight / 2
            more = math.sqrt(ratio) * math.sqrt(min(slopes / weight, LARGEST_SQUARE)) - ratio
        convert(message, output, ratio, usual, more)
        if output.link and message.references and weight:
            costs = (min(squares / weight / 2, LARGEST_SQUARE) for squares in (mean, last))
            message.references.mean, message.references.last = costs

    def state(self) -> State:
        return {"state": self._state, "squares": self._squares}

    def restore(self, state: State) -> None:
        fill(self.state(), state)
