"""What the models of a run have in common, so that each of many keys need not make or hold its own."""

import weakref
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

from stream_lr.settings.model import ModelSettings

Value = TypeVar("Value")
Immutable = TypeVar("Immutable", bound=Hashable)

_BY_RUN: dict[int, dict[Any, Any]] = {}


def of_run(settings: ModelSettings, make: Callable[[], Value]) -> Value:
    """The run's one `make()`. Its models and readers share one settings object, which stands for the run.

    The value must not hold the settings, or neither would ever be freed.
    """
    if (made := _BY_RUN.get(id(settings))) is None:
        made = _BY_RUN[id(settings)] = {}
        weakref.finalize(settings, _BY_RUN.pop, id(settings), None)
    if make not in made:
        made[make] = make()
    return cast(Value, made[make])


def shared(value: Immutable) -> Immutable:
    """An equal value that is already in use, if there has lately been one."""
    return cast(Immutable, _first_equal(value))


@lru_cache(maxsize=128)
def _first_equal(value: Hashable) -> Hashable:
    return value
