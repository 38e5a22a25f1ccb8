"""Refusing, at the start, settings whose state could not fit in memory."""

import contextlib
import logging
import math
import os
from pathlib import Path

from stream_lr.errors import SettingsError
from stream_lr.learning.discovery.history import history_rows
from stream_lr.learning.long.memory import long_bytes
from stream_lr.learning.window.window import window_bytes
from stream_lr.settings.model import MOST_DISCOVERED, ModelSettings

log = logging.getLogger(__name__)

BYTES_PER_MODEL, BYTES_PER_TERM = 50_000, 3500  # Of the fits, the blend and the encoder.
BYTES_PER_OUTLET = 60_000  # Of a keyed model with a link or a bound.

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)


def least_terms(settings: ModelSettings) -> int:
    """As far as the settings tell; the rows may bring more."""
    typed = {*settings.categorical, *(ordinal.field for ordinal in settings.ordinal)}
    numbers = len(set(settings.features) - typed) or int(not typed)
    return min(math.comb(numbers + settings.degree, numbers) - 1 + len(typed), settings.max_terms)


def memory_needed(settings: ModelSettings, terms: int, models: int) -> int:
    """An upper estimate in bytes, once every window is full."""
    terms += MOST_DISCOVERED * settings.discover
    history = history_rows(terms, keyed=bool(settings.model_per)) * 8 * (terms + 3) * settings.discover
    models *= 1 + (settings.on_shock == "hold")  # A shock can have each one copied.
    return window_bytes(settings, terms, models) + models * (
        BYTES_PER_MODEL
        + BYTES_PER_OUTLET * settings.has_output
        + history
        + 4 * (terms + 10) ** 2 * settings.pool
        + BYTES_PER_TERM * terms
        + long_bytes(terms)
    )


def check_memory(settings: ModelSettings) -> None:
    terms, available = least_terms(settings), available_memory()
    needed = memory_needed(settings, terms, 1)
    if needed > available:
        raise SettingsError(
            f"A window of {settings.window_rows:,} rows with {terms:,} or more terms "
            f"needs {needed / 1e9:,.1f} GB of memory, and there is {available / 1e9:,.1f} GB; "
            "lower --window or --solve-every, or use fewer terms."
        )
    if settings.model_per and memory_needed(settings, terms, settings.max_keys) > available:
        log.warning(
            "Memory would run out before the %s models that --max-keys allows have full windows; "
            "if there can be that many keys, lower --max-keys or --window.",
            f"{settings.max_keys:,}",
        )
