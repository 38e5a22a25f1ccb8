"""Which fields the settings make features of."""

from stream_lr.settings.derived import TIME, time_parts
from stream_lr.settings.formula import OTHER, Formula
from stream_lr.settings.model import ModelSettings


def is_category(name: str, settings: ModelSettings) -> bool:
    """Whether the settings say that this field has unordered levels."""
    if derived := settings.derived.get(name):
        return derived.function in (None, "hour", "weekday", "month")
    return name in settings.categorical or bool(settings.parsed and name in settings.parsed.categories)


def is_named(name: str, settings: ModelSettings) -> bool:
    """Whether the settings ask for this field as a feature."""
    if formula := settings.parsed:
        if name in formula.used or not _is_other(name, formula):
            return name in formula.used
    elif name in settings.derived:
        return True
    return name in settings.features or name in settings.categorical or name in dict(settings.ordinal)


def _is_other(name: str, formula: Formula) -> bool:
    """Whether a dot stands for it."""
    return ((OTHER, 1),) in formula.terms and name not in formula.named


def is_candidate(name: str, settings: ModelSettings) -> bool:
    """Whether the settings allow this field as a feature. Ignoring a field ignores those nested in it."""
    if name in (settings.target, settings.weight, settings.model_per, settings.join_on, settings.time, TIME):
        return False
    if is_named(name, settings):
        return True
    if name == settings.label_time:  # It is not known when a row is scored.
        return False
    if settings.features or (settings.parsed and not _is_other(name, settings.parsed)):
        return False
    return not any(f"{name}.".startswith(f"{other}.") for other in settings.ignore)


def source_of(name: str, settings: ModelSettings) -> str:
    return settings.derived[name].source if name in settings.derived else name


def _is_source(name: str, settings: ModelSettings) -> bool:
    return name != settings.time and any(name == derived.source for derived in settings.derived.values())


def is_read(name: str, settings: ModelSettings) -> bool:
    """Whether learning can depend on this field, once its time has been read. The log keeps no other."""
    has_role = name in (settings.target, settings.weight, settings.model_per, TIME)
    return has_role or is_candidate(name, settings) or _is_source(name, settings)


def may_hold_numbers(name: str, settings: ModelSettings) -> bool:
    if _is_source(name, settings):
        return True
    if is_category(name, settings) or name in dict(settings.ordinal):
        return False
    is_checked = name not in (settings.model_per, settings.join_on) and any(
        name == valid.field for valid in settings.valid
    )
    return is_checked or name in (settings.target, settings.weight) or is_candidate(name, settings)


def named_fields(settings: ModelSettings) -> tuple[str, ...]:
    """All the fields of the input that the settings ask for, in whatever role."""
    roles = (settings.target, settings.weight, settings.model_per, *settings.features, *settings.categorical)
    used = sorted(settings.parsed.used) if settings.parsed else ()
    sources = (source_of(name, settings) for name in used)
    names = (*roles, *dict(settings.ordinal), settings.join_on, settings.time, settings.label_time, *sources)
    return tuple(dict.fromkeys(name for name in names if name and name not in time_parts(settings.time)))
