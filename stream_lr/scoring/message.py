"""The message on `NAME.coefficients`. Every number in it is finite and in raw units."""

from typing import Literal, Self

import msgspec
from msgspec import Struct

from stream_lr.scoring.interval import Interval
from stream_lr.scoring.output import Link, Output
from stream_lr.scoring.terms import Field, Term

FORMAT = 2  # The newest. A message has the oldest format whose readers can score it.

Verdict = Literal["warming_up", "steady", "lagging", "changed"]
BY_SHOCK, BY_ORDER = "shock", "order"  # Why a model is held.


class Linear(Struct, kw_only=True):
    intercept: float
    coefficients: dict[str, float]


class Fit(Linear, kw_only=True, omit_defaults=True):
    """One of the fits. Those of its fields that do not apply to its kind are left out."""

    cost: float | None  # Half the mean squared error; null until a row has been predicted.

    # The blend: each candidate's share, if it has one.
    shares: dict[str, float] | None = None

    # Gradient fits.
    learning_rate: float | None = None
    rollbacks: int | None = None
    excess_cost: float | None = None  # Cost above the exact fit's.
    gap: dict[str, float] | None = None  # Each coefficient minus the exact fit's.

    # Least-squares fits.
    samples: int | None = None
    rows: int | None = None
    rank: int | None = None
    r2: float | None = None
    std_errors: dict[str, float] | None = None  # Only of the terms that the rows identify.
    intercept_std_error: float | None = None
    robust_std_errors: dict[str, float] | None = None  # Only from `fit`, whose std_errors are the textbook's.
    robust_intercept_std_error: float | None = None
    redundant: list[str] | None = None
    constant: list[str] | None = None

    # Full-batch gradient descent.
    iterations: int | None = None
    stopped: Literal["tolerance", "iteration limit", "rate too large", "rate too small"] | None = None


class Change(Struct):
    samples: int
    terms: list[str]


class CostRise(Struct):
    samples: int
    before: float
    after: float


class Drift(Struct):
    verdict: Verdict
    terms: list[str]
    changes: int
    last_change: Change | None
    last_cost_rise: CostRise | None


class References(Struct):
    """Costs to hold the served fit's against, on the same recent rows."""

    mean: float | None  # Predicting the running mean.
    last: float | None  # Repeating the last target.
    published: float | None  # Scoring with the last published coefficients, as readers do.


class LabelCounts(Struct):
    """With --join-on: of the whole shard, since a label need not name its model."""

    waiting: int  # Rows, like the next.
    expired: int
    unmatched: int  # Labels with no row, or none yet.
    early: int  # Those of them that still wait.


class Held(Struct):
    """What is served is frozen, while the model goes on learning."""

    why: str
    samples: int  # The model's, when it began.
    timestamp: float | None = None  # When it was first published, in seconds since the epoch.
    learning_cost: float | None = None  # The cost of what would be served after a release.


class Discovered(Struct, frozen=True):
    name: str
    row: int  # The count of samples at which it became a term.
    gain: float  # The share of the squared error that it then took away, on rows held out of the fit.


class Scores(Struct):
    r2: float | None
    rmse: float
    mae: float


class Message(Struct, kw_only=True, omit_defaults=True):
    format: int
    name: str
    key: str | None
    version: int
    target: str
    model_per: str | None = None  # The field that holds the key.
    samples: int
    rejected: int
    skipped: int
    served: str
    intercept: float
    coefficients: dict[str, float]
    fits: dict[str, Fit | None]
    drift: Drift | None  # Null for a batch fit.
    held: Held | None = None
    fields: list[Field]
    terms: list[Term]
    # With --degree: the served fit on (field − origin), which keeps the digits that raw powers cancel.
    about_origin: Linear | None = None
    link: Link | None = None
    floor: float | None = None
    ceiling: float | None = None
    discovered: list[Discovered] | None = None
    horizon: int | None = None  # The age, in rows, at which the coefficients are meant to be used.
    cost: float | None = None  # On the recent rows, of what was served that many rows before each.
    cost_by_age: dict[str, float] | None = None
    interval: Interval | None = None  # For coefficients of that age. Left out of the first few messages.
    references: References | None = None
    labels: LabelCounts | None = None
    outliers: int | None = None
    filled: int | None = None  # Cells that were missing, or unusable as their field's kind.
    overflowed: int | None = None  # Cells left out by the caps on fields, levels and terms.
    lookalikes: list[str] | None = None  # Unused fields of the rows, named nearly like one of `fields`.
    test: Scores | None = None
    shard: int | None = None
    offsets: dict[str, int] | None = None  # For each input partition, the next offset to read.
    topic_offsets: dict[str, dict[str, int]] | None = None  # The same for each topic, if there are several.
    timestamp: float | None = None  # Seconds since the epoch.

    @property
    def output(self) -> Output:
        return Output(self.link, self.floor, self.ceiling)

    @property
    def is_pool(self) -> bool:
        """With --pool: the model of all keys, which scores those that have none of their own."""
        return self.key is None and self.model_per is not None

    def with_least_format(self) -> Self:
        is_plain = all(factor.is_plain for term in self.terms for factor in term.factors)
        is_plain = is_plain and self.output == Output()
        is_plain = is_plain and not self.is_pool  # An older reader might score every key with it.
        self.format = 1 if is_plain and all(field.source is None for field in self.fields) else 2
        return self

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)


def model_label(name: str, key: str | None) -> str:
    """What a model is called in logs and on the screen, and the key of its records."""
    return name if key is None else f"{name}/{key}"
