"""When --pool is added to saved models, it begins with the rows that their windows hold."""

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.features.encoder import VOID, Encoder
from stream_lr.features.products import is_product
from stream_lr.learning.holds.holding import Taken
from stream_lr.learning.keys.pool.pool import Pool
from stream_lr.learning.learner import Learner, Learners
from stream_lr.rows.amounts import read_amount
from stream_lr.rows.columns import rows_from_flat
from stream_lr.scoring.terms import Field
from stream_lr.settings.derived import TIME

MOST_ROWS, LEAST_EACH = 250_000, 32  # The first is of all keys.
_INVERSES = {"log": np.exp, "log1p": np.expm1, "sqrt": np.square}


def seed(pool: Pool, learners: Learners) -> None:
    """A key goes on serving its own model, unless it is young and the pool has had all its rows."""
    each, partial = max(MOST_ROWS // max(len(learners), 1), LEAST_EACH), set()
    for learner in learners.values():
        rows = _recalled(learner, each) if not (learner.hold or learner.shocked) else []
        if not rows or learner.regression.samples > each:
            partial.add(learner)
        while rows:
            count = pool.next_stop(np.ones(len(rows), np.bool_))
            groups = {learner: np.arange(count)}
            pool.learn(rows_from_flat(rows[:count]), groups, None, learners, lambda _: Taken([], [], None))
            pool.attend(learners)
            rows = rows[count:]
    pool.renew(learners)
    for learner in learners.values():
        if learner in partial or learner.regression.samples >= pool.young_rows:
            pool.leave_to_own(learner)


def _recalled(learner: Learner, count: int) -> list[dict[str, object]]:
    """Its newest rows, as `prepared` gives them to an encoder; none if its terms do not tell every field."""
    encoder, settings = learner.encoder, learner.regression.settings
    x, y, weight, outlier = learner.regression.window.recent(count)
    if not (kept := ~outlier & (weight > VOID)).any() or not _tells_all(encoder):
        return []
    x, inputs = x[kept], encoder.inputs(x[kept])
    gaps = {term.field: x[:, at] != 0 for at, term in enumerate(encoder.terms) if term.kind == "missing"}
    target = Field(settings.target, "number", unit=encoder.target_unit, function=settings.link)
    columns = {field.name: _cells(field, inputs[field.name]) for field in encoder.fields}
    columns |= {target.name: _cells(target, y[kept])}
    columns |= {settings.weight: weight[kept].tolist()} if settings.weight else {}
    columns |= {TIME: [0.0] * len(x)} if settings.time else {}  # Its parts are among the fields.
    if not all(columns.values()):
        return []
    flags = {field.name for field in encoder.fields if field.flag}
    return [
        {
            name: None if name in gaps and gaps[name][row] else cells[row]
            for name, cells in columns.items()
            if name not in flags or cells[row]
        }
        for row in range(len(x))
    ]


def _tells_all(encoder: Encoder) -> bool:
    """A field that is only in products cannot be read back."""
    own = {term.field or term.factors[0].field for term in encoder.terms if not is_product(term)}
    return own >= {factor.field for term in encoder.terms for factor in term.factors}


def _cells(field: Field, values: Floats) -> list[object]:
    """Empty if they cannot be written in their unit."""
    if field.kind != "number":
        return [field.levels[rank] if rank >= 0 else None for rank in values.astype(np.int64).tolist()]
    if field.function == "power":
        values = np.copysign(np.abs(values) ** (1 / (field.exponent or 1)), values)
    elif field.function in _INVERSES:
        values = _INVERSES[field.function](values)
    if not field.unit:
        return list((values != 0 if field.flag else values).tolist())
    cells: list[object] = [f"{value:.9f} {field.unit}" for value in values.tolist()]
    return cells if (amount := read_amount(str(cells[0]))) and amount.unit == field.unit else []
