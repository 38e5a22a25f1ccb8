"""Which fields the settings make features of."""

from stream_lr.settings.derived import PARTS, TIME, time_parts
from stream_lr.settings.model import ModelSettings


def is_category(name: str, settings: ModelSettings) -> bool:
    """Whether the settings say that this field has unordered levels."""
    if derived := settings.derived.get(name):
        return derived.function in PARTS and derived.function != "trend"
    return name in settings.categorical


def is_named(name: str, settings: ModelSettings) -> bool:
    """Whether the settings ask for this field as a feature."""
    if name in settings.derived:
        return True
    return name in settings.features or name in settings.categorical or name in dict(settings.ordinal)


def is_candidate(name: str, settings: ModelSettings) -> bool:
    """Whether the settings allow this field as a feature. Ignoring a field ignores those nested in it."""
    if name in (settings.target, settings.weight, settings.model_per, settings.join_on, settings.time, TIME):
        return False
    if is_named(name, settings):
        return True
    return not (settings.features or any(f"{name}.".startswith(f"{other}.") for other in settings.ignore))


def is_read(name: str, settings: ModelSettings) -> bool:
    """Whether learning can depend on this field, once its time has been read. The log keeps no other."""
    return name in (settings.target, settings.weight, settings.model_per, TIME) or is_candidate(
        name, settings
    )


def may_hold_numbers(name: str, settings: ModelSettings) -> bool:
    if is_category(name, settings) or name in dict(settings.ordinal):
        return False
    return name in (settings.target, settings.weight) or is_candidate(name, settings)


def named_fields(settings: ModelSettings) -> tuple[str, ...]:
    """All the fields of the input that the settings ask for, in whatever role."""
    roles = (settings.target, settings.weight, settings.model_per, *settings.features, *settings.categorical)
    names = (*roles, *dict(settings.ordinal), settings.join_on, settings.time)
    return tuple(dict.fromkeys(name for name in names if name and name not in time_parts(settings.time)))
