"""Format 1, of release 0.1.0: uncompressed parts, with models by number and record fields by position."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_lr.learning.models import Models
from stream_lr.learning.saving import State
from stream_lr.state.packing import unpack

_COLUMN = (
    "binary indicator fill weight mean variance low high origin reach last_move misses settled_variance exact"
)
_PROGRESS = (
    "samples accepted outliers batch_rows best solved trusted exact_intercept last_target noise latest_noise "
    "error_reach surge block_rows block_cost block_weight blocks history_length"
)
_PREDICTORS = ("sgd", "minibatch", "exact", "served", "mean", "last")
_SCALINGS = ("standard", "range", "none")


def migrate(chunks: Mapping[str, list[bytes]], models: Models) -> None:
    """Restore new `models` from these parts."""
    parts = {path: unpack(b"".join(pieces)) for path, pieces in chunks.items()}
    totals, by_number = parts.pop("totals"), defaultdict[int, State](dict)
    for path, part in parts.items():
        number, _, name = path.partition("/")
        by_number[int(number)][name] = part
    models.restore_learners(_model(number, own) for number, own in by_number.items())
    models.restore_parts({"totals": totals})
    for learner in models.learners.values():  # The long memory begins with the window's steady rows.
        regression = learner.regression
        rows = regression.window.recent(regression.samples - regression.drift.steady_since)
        regression.start_serving_from(rows, np.zeros(len(learner.encoder.columns)))


def _model(number: int, parts: State) -> State:
    state, history = parts.pop("head"), parts.pop("costs")
    encoder, regression = state["encoder"], state["regression"]
    encoder |= zip(("learned", "filled", "overflowed"), encoder.pop("counts"), strict=True)
    online, drift = regression["online"], regression["drift"]
    rate, scaling = online.pop("stepping")
    fits = _named(online["fits"], "loss rate rollbacks")
    online |= {
        "rate": rate,
        "scaling": _SCALINGS[scaling],
        "columns": _named(online["columns"], _COLUMN),
        "progress": _named(online["progress"], _PROGRESS),
        "fits": {name: fits[place : place + 1] for place, name in enumerate(_PREDICTORS[:3])},
        "recent": {name: online["recent"][:, :, place] for place, name in enumerate(_PREDICTORS)},
        "history": history,
    }
    if drift["anchor"] is None:
        del drift["anchor"]
    slots = sorted(parts.values(), key=lambda slot: slot[1])
    x, y, weight, outlier = (b"".join(slot[place] for slot in slots) for place in range(2, 6))
    regression["window"] = {
        "start": slots[0][1] if slots else 0,
        "x": np.frombuffer(x).reshape(len(outlier), len(online["columns"]) - 1),
        "y": np.frombuffer(y),
        "weight": np.frombuffer(weight),
        "outlier": np.frombuffer(outlier, np.bool_),
    }
    regression["long"] = {"before": None, "kinds": np.empty(0, np.uint8)}
    regression["blending"] = {"candidates": ()}
    return {"number": number, **state}


def _named(numbers: Any, fields: str) -> Any:
    return numbers.view([(name, np.float64) for name in fields.split()])
