"""With a function of the target, a floor or a ceiling: a model's predictions and costs as users get them."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels import costs
from stream_lr.kernels import outlet as k
from stream_lr.kernels.layout import Records
from stream_lr.kernels.vectors import WIDTH
from stream_lr.kernels.waiting.shelf import ENTRY
from stream_lr.learning.gradient.fits import SAVED_COSTS
from stream_lr.learning.regression import Regression
from stream_lr.learning.saving import State, fill
from stream_lr.learning.serving.reading import Reading, costs_at
from stream_lr.rows.columns import Rows
from stream_lr.scoring.message import Message
from stream_lr.scoring.output import Link, Output
from stream_lr.settings.model import ModelSettings

_LINKS = {None: k.PLAIN, "log": k.LOG, "log1p": k.LOG1P, "sqrt": k.SQRT}
_NO_TASKS = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, ENTRY)


def output_of(settings: ModelSettings, correction: float = 0.0) -> Output:
    return Output(settings.link and Link(settings.link, correction), settings.floor, settings.ceiling)


def new_turn(settings: ModelSettings, rows: int, tasks: tuple[Ints, Ints, Records] | None) -> k.Turn:
    floor = -math.inf if settings.floor is None else float(settings.floor)
    ceiling = math.inf if settings.ceiling is None else float(settings.ceiling)
    return k.Turn(_LINKS[settings.link], floor, ceiling, np.empty((3, rows)), *(tasks or _NO_TASKS))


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


def add_output(message: Message, output: Output) -> None:
    message.link, message.floor, message.ceiling = output
    message.with_least_format()


def _recent_costs(ring: Floats) -> Floats:
    """NaN where nothing has been predicted."""
    squares, weights = ring.sum(axis=0)
    with np.errstate(all="ignore"):
        return np.asarray(np.minimum(squares / weights / 2, costs.LARGEST_SQUARE))


class Outlet:
    def __init__(self, regression: Regression) -> None:
        self.settings = regression.settings
        rings = (np.zeros((costs.BLOCKS, 2, width)) for width in (costs.PREDICTORS, WIDTH, WIDTH, 1))
        recent, aged, scored, self.sent = rings  # What was sent does not follow from the learned rows.
        self._books = k.Books(
            *(recent, aged, scored, self.sent),
            history=np.zeros((costs.HISTORY, 2)),
            state=np.zeros(1, k.OUTLET),
            corrections=np.zeros((2, WIDTH)),
            published=np.zeros(1),
            periods=regression.blending.blend.ages["period"].astype(np.int64),
        )

    def settle(self, regression: Regression, index: Ints, turn: k.Turn) -> None:
        pages, has_horizon = regression.blending.readers.pages, bool(self.settings.horizon_rows)
        k.settle(self._books, pages, regression.samples, has_horizon, index, turn)

    @property
    def sent_cost(self) -> float | None:
        cost = float(_recent_costs(self.sent)[0])
        return None if math.isnan(cost) else cost

    def output(self, reading: Reading, noise: float) -> Output:
        correction = self._books.state["correction"].item()
        if self.settings.link and reading.cost and reading.horizon > (self.settings.horizon_rows or 1):
            correction += k.added_by_age(self._books.scored, _LINKS[self.settings.link], reading.cost, noise)
        return output_of(self.settings, correction)

    def note_published(self, output: Output) -> None:
        self._books.published[0] = output.link.correction if output.link else 0.0

    def measured(self, reading: Reading, ages: tuple[int, ...]) -> Reading:
        """The reading with the costs of predictions in place of those of scores."""
        books = self._books
        recent, aged = _recent_costs(books.recent), _recent_costs(books.aged)
        aged[0] = recent[costs.SERVED]
        cost, by_age, each = costs_at(reading.horizon, ages, recent, aged)
        history = books.history[: int(books.state["history_length"][0])].copy()
        if self.settings.link:  # Rounding is no rise.
            history[:, costs.COST] = history[:, costs.COST].clip((1e-6 * books.state["mean"][0]) ** 2)
        return reading._replace(cost=cost, cost_by_age=by_age, costs=each, history=history)

    def state(self) -> State:
        books = self._books
        predictors = {name: books.recent[:, :, place] for name, place in SAVED_COSTS.items()}
        names = ("state", "aged", "scored", "history", "corrections")
        return {name: getattr(books, name) for name in names} | {"recent": predictors}

    def restore(self, state: State) -> None:
        fill(self.state(), state)
