"""stream-lr keeps a linear regression learning from a Kafka topic."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_lr.estimator import StreamRegressor
    from stream_lr.kafka.client.follower import Follower
    from stream_lr.scoring.keyed import NoModelError
    from stream_lr.scoring.model import Model

__all__ = ["Follower", "Model", "NoModelError", "StreamRegressor"]

# Imported on first use, so that a reader of coefficients loads no compiler and --help stays quick.
_HOMES = {
    "Follower": "stream_lr.kafka.client.follower",
    "Model": "stream_lr.scoring.model",
    "NoModelError": "stream_lr.scoring.keyed",
    "StreamRegressor": "stream_lr.estimator",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
