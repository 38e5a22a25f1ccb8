"""`--skip FROM..TO`: from what was typed to the records that are left out."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from msgspec.structs import replace

from stream_lr.arrays import Flags, Ints
from stream_lr.errors import SettingsError
from stream_lr.pipeline.sources import Sources
from stream_lr.state.standing import UNBOUNDED, Skip

_OFFSET = re.compile(
    r"(?:(?:(?P<topic>[\w.-]+):)?(?P<partition>\d{1,6}):)?(?P<offset>\d[\d_]{0,17})", re.ASCII
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_CLOCK = re.compile(r"\d\d:\d\d", re.ASCII)
_TIMES = "2025-03-01T09:00Z..2025-03-01T09:30Z"
_FORMS = f"5000..5300, 2:5000..2:5300, sales:2:5000..5300 or {_TIMES}"
_EPOCH = datetime.fromtimestamp(0, UTC)


def parse_skip(text: str, sources: Sources, known: Collection[int], now: float) -> Skip:
    """`known` are the sources that the model reads. A time with no end ends `now`."""
    ends = [end.strip() for end in text.split("..")]
    if len(ends) != 2 or not any(ends):
        commas = " A comma begins another range, so write offsets without them." * text.isdigit()
        raise SettingsError(f"--skip takes FROM..TO, as in {_FORMS}; not {text!r}.{commas}")
    if all(_CLOCK.fullmatch(end) for end in ends) and (text[0] == "0" or ends[0][:2] != ends[1][:2]):
        raise SettingsError(f"Times in --skip need a date and a zone, as in {_TIMES}; not {text!r}.")
    if all(_DATE.match(end) for end in ends if end):
        since, until = (_milliseconds(end) if end else None for end in ends)
        skip = Skip(text, since=-UNBOUNDED if since is None else since, until=until or int(1000 * now))
    else:
        skip = _offsets(text, ends, sources, known)
    if skip.first > skip.last or skip.since > skip.until:
        raise SettingsError(f"--skip {text} ends before it begins.")
    return skip


def _milliseconds(text: str) -> int:
    try:
        moment = datetime.fromisoformat(
            text.upper().removesuffix(" UTC") + "Z" * text.upper().endswith(" UTC")
        )
    except ValueError:
        raise SettingsError(f"{text!r} in --skip is not a time like 2025-03-01T09:30:00Z.") from None
    if moment.tzinfo is None:
        example = moment.isoformat()
        raise SettingsError(
            f"{text} in --skip has no time zone; write {example}Z for UTC, or {example}+01:00."
        )
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def _offsets(text: str, ends: list[str], sources: Sources, known: Collection[int]) -> Skip:
    matches = [_OFFSET.fullmatch(end) for end in ends]
    if any(end and not match for end, match in zip(ends, matches, strict=True)):
        raise SettingsError(f"--skip takes two offsets or two times, as in {_FORMS}; not {text!r}.")
    topics, partitions = ({it[name] for it in matches if it and it[name]} for name in ("topic", "partition"))
    if len(topics) > 1 or len(set(map(int, partitions))) > 1:
        raise SettingsError(f"--skip {text} spans two partitions; give a --skip for each, or use times.")
    fitting = [
        source
        for source in sorted(known)
        if (sources.topic(source) in topics if topics else source >= 0)
        and all(int(partition) == sources.place(source)[1] for partition in partitions)
    ]
    if len(fitting) != 1:
        places = ["{}:{}".format(*sources.place(source)) for source in fitting or sorted(known)]
        listed = ", ".join(places[:6]) + ", …" * (len(places) > 6)
        trouble = "could mean any of" if fitting else "names no partition that the model reads, which are"
        raise SettingsError(f"--skip {text} {trouble} {listed}; write {places[0]}:FROM..TO, or use times.")
    first, last = (int(match["offset"].replace("_", "")) if match else None for match in matches)
    return Skip(text, fitting[0], -UNBOUNDED if first is None else first, UNBOUNDED if last is None else last)


def bounded(skips: Sequence[Skip], ends: Mapping[int, int]) -> list[Skip]:
    """One for each of these sources that it concerns. No record that is yet to be sent is left out."""
    return [
        replace(skip, source=source, last=min(skip.last, end - 1))
        for skip in skips
        for source, end in ends.items()
        if skip.source in (None, source)
    ]


def still_ahead(skips: Sequence[Skip], offsets: Mapping[int, int]) -> tuple[Skip, ...]:
    return tuple(it for it in skips if max(it.first, offsets.get(it.source or 0, 0)) <= it.last)


def covered(skip: Skip, sources: Ints, offsets: Ints, times: Ints) -> Flags:
    """By a skip that is `bounded`."""
    within = (skip.first <= offsets) & (offsets <= skip.last) & (skip.since <= times) & (times <= skip.until)
    return np.asarray(within & (sources == skip.source))
