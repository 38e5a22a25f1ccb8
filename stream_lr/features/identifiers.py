"""Tells numbers that name a thing or a moment from numbers that measure, by name and first values."""

import re
import statistics
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

TIMES, IDENTIFIERS, COUNTER = "it holds times", "it holds identifiers", "it counts the rows"
SHAPED_VALUES, COUNTED_VALUES = 8, 24
_ABOVE_YEARS = 3000
_FOLLOWS = 0.55  # One unrelated target in 200 correlates so well with a count of 24.

# These match a name's words in lower case, with a space between them.
_THING = (
    "(user|customer|cust|client|member|account|order|invoice|ticket|transaction|txn|session|request|event|trace"
    "|store|shop|branch|product|item|article|device|sensor|station|machine|employee|patient|student|movie|row"
    "|record|serial|sequence|phone|zip|postal|batch|part|case|message|msg|vendor|seller|site|location)"
)
_NUMBERED = "lot|listing|person|subject|game|team|player|house|property|trip|job|post"  # Alone, amounts.
_IDENTIFIER = (
    rf"(.* )?(id|uuid|guid|pk|sku|ssn|ean|isbn|lsn|seq|zip|zipcode|postcode"
    rf"|({_THING}|{_NUMBERED}) ?(id|no|nr|nbr|num|number|code|key))"
    r"|id (?!(mm|cm|in|inch)$).*|customer|invoice|store|shop|index|idx|rownames?|unnamed \d+|(index )?level 0"
)
_TAG = rf"(.* )?(no|nr|nbr|code|key|ref|hash|serial|sequence|phone)|{_THING}"
_COUNTER = r"no|nr|number|row|line|record|instant|sequence|serial|offset|\d+"
_EVENT = (
    "(created|updated|modified|inserted|deleted|listed|built|born|due|expires|expiry|hired|joined|registered"
    "|published|posted|signed)"
)
_DATE = (
    r"(?!.*\b(to|since|days) ).*(?<!candi)date( (key|utc|local))?|date .*|dob|birthday|day|week|month"
    rf"|{_EVENT}|(.* )?(\w+ed|{_EVENT}|sold|paid|sent|seen|made|taken|starts|ends) (at|on)"
)
_PERIOD = "period"
_STAMP = r".*(time ?stamp|(?<!up)(?<!vali)date ?time).*"
# A time's name with one of these is a length of time, or an amount.
_SPAN = r".*\b(diff|difference|delta|gap|lag|offset|skew|drift|elapsed|age|valued|priced)\b.*"
_CLOCK = r"(.* )?(ts|epoch|unix ?time)( .*)?|(event |update )?time|t"
_QUANTITY = (
    r".*\b(price|amount|cost|total|sum|count|revenue|sales|income|salary|value|balance|budget|cap|gdp|volume"
    r"|population|bytes|size|odometer|mileage|km|miles|distance|area|energy|hz|frequency|duration|latency"
    r"|assets|debt|equity|profit|turnover|shares|views|cycles|pop|ram|memory|capacity|usage|meter)\b.*"
)
_CALENDAR = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?")
_YEAR_AND_PART = re.compile(r"(19|20)\d\d[0-5]\d")
_LEAST_SHAPED = 1.9e7  # The year 1900, with a month and a day.
_FIRST_EPOCH, _LAST_EPOCH = 946_684_800, 2_208_988_800  # The years 2000 to 2039.


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


@lru_cache(maxsize=16_384)
def _says(pattern: str, name: str) -> bool:
    """The pattern is text, since a compiled one would be hashed anew at each call."""
    return bool(re.fullmatch(pattern, _words(name)))


def names_a_label(name: str) -> bool:
    """Whether the name alone says that the field measures nothing."""
    return _says(_IDENTIFIER, name) or _is_stamp(name)


def _is_stamp(name: str) -> bool:
    return _says(_STAMP, name) and not _says(_SPAN, name)


def is_identifier(name: str, first: float) -> bool:
    return _says(_IDENTIFIER, name) or (abs(first) >= 1000 and _says(_TAG, name))


def is_time(name: str, value: float) -> bool:
    """By its name, and one value that is no year, no day of the month and no round of training."""
    if abs(value) < _ABOVE_YEARS or _is_stamp(name):
        return _is_stamp(name)
    if _says(_PERIOD, name):  # It may be a planet's.
        return bool(_shape(value) or _YEAR_AND_PART.fullmatch(f"{value:g}"))
    return (_says(_DATE, name) and not _says(_SPAN, name)) or (_says(_CLOCK, name) and bool(_shape(value)))


def surely_measures(name: str, first: float) -> bool:
    """Whether nothing here would doubt a field that begins with this value."""
    may_count = first >= _ABOVE_YEARS and first.is_integer()
    return abs(first) < _LEAST_SHAPED and not may_count and _is_unsuspected(name)


@lru_cache(maxsize=4096)
def _is_unsuspected(name: str) -> bool:
    patterns = (_IDENTIFIER, _TAG, _COUNTER, _DATE, _PERIOD, _STAMP, _CLOCK)
    return name != "X" and not any(_says(pattern, name) for pattern in patterns)


def _shape(value: float) -> str:
    if value < _LEAST_SHAPED:
        return ""
    if value.is_integer() and _CALENDAR.fullmatch(f"{value:.0f}"):
        return "calendar"
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if _FIRST_EPOCH <= value / scale < _LAST_EPOCH:
            return unit
    return "long" if 1e15 <= value < 2**64 else ""


def is_doubtful(name: str, values: Sequence[float]) -> bool:
    """Whether more values could show the field to be no measurement."""
    if len(values) < SHAPED_VALUES and any(_says(pattern, name) for pattern in (_DATE, _PERIOD, _CLOCK)):
        return True
    if _says(_QUANTITY, name):
        return False
    return (len(values) < SHAPED_VALUES and _is_shaped(values)) or _counts(name, values)


def _is_shaped(values: Sequence[float]) -> bool:
    shapes = {_shape(value) for value in values if value}
    return bool(shapes) and "" not in shapes and (len(shapes) == 1 or shapes == {"ns", "long"})


def _counts(name: str, values: Sequence[float]) -> bool:
    # R reads its own row names back as X.
    likely = values[0] >= _ABOVE_YEARS or name == "X" or _says(_COUNTER, name)
    steady = all(after == before + 1 for before, after in pairwise(values))
    return likely and values[0].is_integer() and steady


def judge_values(name: str, values: Sequence[float], least: int = SHAPED_VALUES) -> str:
    """Why a field with these first values is no measurement; empty if it may be one."""
    if any(is_time(name, value) for value in values):
        return TIMES
    if len(values) < least or not _is_shaped(values) or _says(_QUANTITY, name):
        return ""
    values = [value for value in values if value]
    shapes = set(map(_shape, values))
    if all(float(f"{value:.4g}") == value for value in values):  # Such as 1.5e9.
        return ""
    if "long" in shapes:
        return IDENTIFIERS
    falls = sum(after < before for before, after in pairwise(values))
    stamped = shapes != {"s"} or all(map(float.is_integer, values)) or "time" in _words(name)
    near = stamped and max(values) < 1.3 * min(values)
    return TIMES if near or shapes == {"calendar"} or falls <= len(values) // SHAPED_VALUES else ""


def counts_rows(name: str, values: Sequence[float], targets: Sequence[float]) -> bool:
    """Whether the field has risen by one in each row, and the target has not gone with it."""
    if len(values) < COUNTED_VALUES or not _counts(name, values):
        return False
    try:
        return abs(statistics.correlation(values[1:], targets[1:])) < _FOLLOWS
    except statistics.StatisticsError:  # The target is constant.
        return False
