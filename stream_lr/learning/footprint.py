"""Refusing, at the start, settings whose state could not fit in memory."""

import contextlib
import logging
import math
import os
from pathlib import Path

from stream_lr.errors import SettingsError
from stream_lr.learning.models import memory_needed
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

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
