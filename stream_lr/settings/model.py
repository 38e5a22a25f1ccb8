"""What to learn and how: the settings shared by `run`, `learn`, `fit` and the river estimator."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from stream_lr.errors import SettingsError
from stream_lr.settings.derived import Derived, Link, time_parts
from stream_lr.settings.formula import Formula, degree_of, read_formula
from stream_lr.settings.option import option
from stream_lr.settings.ranges import Range

Serve = Literal["auto", "sgd", "minibatch", "exact"]
OnShock = Literal["follow", "hold"]
Scaling = Literal["standard", "range", "none"]

UNNAMED_TARGET = "(target)"  # The estimator's, which comes beside the row.
DEFAULT_WINDOW = 2000
DEFAULT_KEYED_WINDOW = 256
DEFAULT_MIN_CHANGE = 0.25
MOST_DISCOVERED = 24
DEFAULT_INTERVAL = 0.9

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_DURATION = re.compile(r"(\d*\.?\d+) ?(m|(?i:ms|s|min|h|d))", re.ASCII)  # 10M might mean millions, or months.
_LONGEST_HORIZON = 10**9  # Rows or seconds.
_MOST_WAITING = 10**8


def seconds_in(duration: object) -> float | None:
    found = _DURATION.fullmatch(str(duration).strip())
    return float(found[1]) * _SECONDS[found[2].lower()] if found else None


def check_interval(level: float | None) -> None:
    if level is not None and not 0.01 <= level <= 0.9999:
        raise SettingsError(f"--interval must be from 0.01 to 0.9999, such as 0.9 for 90%, not {level:g}.")


class Ordinal(NamedTuple):
    """An ordered category, written `size=S,M,L`; its levels count as 0, 1, 2."""

    field: str
    levels: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """Model"""

    target: str = option("y", help="The field to predict.", metavar="FIELD", fixed=True)
    features: tuple[str, ...] = option(
        (), help="Use only these fields; by default every field is a candidate.", metavar="A,B", fixed=True
    )
    categorical: tuple[str, ...] = option(
        (), help="Fields that are unordered categories, even if they hold numbers.", metavar="A,B", fixed=True
    )
    ordinal: tuple[Ordinal, ...] = option(
        (), help="An ordered category and its levels; repeat for more.", metavar="FIELD=A,B,C", fixed=True
    )
    ignore: tuple[str, ...] = option((), help="Fields to leave out.", metavar="A,B", fixed=True)
    missing: tuple[str, ...] = option(
        (), help="Values that mean no reading, in every field or in one.", metavar="V,FIELD=V", fixed=True
    )
    valid: tuple[Range, ...] = option(
        (),
        help="Reject rows outside this range, as in price=0..5000; an end may be open. Repeat for more.",
        metavar="FIELD=LOW..HIGH",
    )
    formula: str | None = option(
        None,
        help='The target and the terms, as in "log(units) ~ log(price)*shop".',
        metavar="TEXT",
        fixed=True,
    )
    time: str | None = option(
        None,
        help="The field with each row's time. It gives an hour, a weekday, a month and a trend.",
        metavar="FIELD",
        fixed=True,
    )
    timezone: str = option(
        "UTC", help="The zone of --time's hours, and of times with no offset.", metavar="ZONE", fixed=True
    )
    degree: int = option(1, help="Add powers and products of numbers up to this degree.", fixed=True)
    discover: bool = option(
        False, help=f"Add up to {MOST_DISCOVERED} bends and products, as held-out rows show that they help."
    )
    floor: float | None = option(None, help="The least prediction, and bound of an interval.", fixed=True)
    ceiling: float | None = option(
        None, help="The greatest prediction, and bound of an interval.", fixed=True
    )
    weight: str | None = option(None, help="The field with each row's weight.", metavar="FIELD", fixed=True)
    model_per: str | None = option(
        None, help="Keep a model for each value of this field.", metavar="FIELD", fixed=True
    )
    join_on: str | None = option(
        None,
        help="A row with no target is scored, and waits for a label with the same value in this field.",
        metavar="FIELD",
        fixed=True,
    )
    label_timeout: str = option(
        "24h", help="How long a row, or an early label, waits, by the records' times.", metavar="DURATION"
    )
    label_time: str | None = option(
        None,
        help="With --time, the field with each label's time, if it has another name.",
        metavar="FIELD",
        fixed=True,
    )
    max_waiting: int = option(
        1_000_000, help="The most rows that wait for labels; past it the oldest expire.", metavar="ROWS"
    )
    serve: Serve = option("auto", help="The fit to publish on top; auto blends those that predict best.")
    horizon: int | str = option(
        "auto",
        help="How old the coefficients are when they are used: rows or, for run or with --time, a time such "
        "as 90s, 10m, 24h or 7d. auto is a publish interval for run, and for learn the longest that its rows "
        "can judge.",
        metavar="auto|ROWS|DURATION",
    )
    interval: float | None = option(
        None,
        help=f"The share of targets that the prediction interval is to cover: {DEFAULT_INTERVAL}. "
        "If it is given, learn --predictions adds the columns low and high.",
        metavar="LEVEL",
    )
    on_shock: OnShock = option(
        "follow",
        help="At a sudden, huge error: learn and serve the new rows, or hold the model from before them "
        "until they pass or you release it.",
    )
    learning_rate: float | Literal["auto"] = option(
        "auto", help="A number takes the textbook step at that rate.", metavar="auto|NUMBER"
    )
    batch_size: int = option(32, help="Rows in a mini-batch step.", metavar="ROWS")
    l2: float = option(0.0, help="Ridge penalty on standardized terms.")
    scaling: Scaling = option("standard", help="How numbers are scaled for gradient steps.")
    window: int | None = option(
        None,
        help=f"Rows in the exact fit: {DEFAULT_WINDOW}, or {DEFAULT_KEYED_WINDOW} with --model-per.",
        metavar="ROWS",
    )
    solve_every: int | None = option(
        None, help="Rows between exact solves: a quarter of the window.", metavar="ROWS"
    )
    min_change: float | None = option(
        None,
        help="The least drift to report, in deviations of the noise per deviation of a term: "
        f"{DEFAULT_MIN_CHANGE}, and less with a window of over {DEFAULT_WINDOW} rows.",
        metavar="NUMBER",
    )
    max_terms: int = option(2000, help="The most terms in a model.")
    max_levels: int = option(256, help="The most levels of one category.")
    max_keys: int = option(20_000, help="The most models in a shard, with --model-per.")
    pool: bool = option(
        False,
        help="With --model-per, shrink each key toward a model of all keys, which scores unknown ones.",
    )
    key_ttl: str | None = option(
        None,
        help="With --model-per, retire a key that has had no row for this long, by the records' times.",
        metavar="DURATION",
    )

    def __post_init__(self) -> None:
        self._check_numbers()
        self._take_formula()
        self._check_roles()
        self._check_zone()
        self._check_keys()
        self._check_ranges()
        for name, kind in (("serve", Serve), ("scaling", Scaling), ("on_shock", OnShock)):
            if getattr(self, name) not in (choices := get_args(kind)):
                raise SettingsError(f"--{name.replace('_', '-')} must be one of {', '.join(choices)}.")

    @cached_property
    def parsed(self) -> Formula | None:
        if self.formula is None:
            return None
        ignored = (*self.ignore, *(time_parts(self.time) if self.time in self.ignore else ()))
        unwanted = (self.weight, self.model_per, self.join_on, *ignored)
        return read_formula(self.formula, self.target, self.time, unwanted)

    @property
    def link(self) -> Link | None:
        return self.parsed.link if self.parsed else None

    @property
    def has_output(self) -> bool:
        """Whether a prediction is anything but the linear score."""
        return bool(self.link) or self.floor is not None or self.ceiling is not None

    @property
    def has_intercept(self) -> bool:
        return not self.parsed or () in self.parsed.terms

    @cached_property
    def greatest_degree(self) -> int:
        return max([self.degree, *map(degree_of, self.parsed.terms if self.parsed else ())])

    @cached_property
    def derived(self) -> dict[str, Derived]:
        """The fields that a model works out from others."""
        parts = time_parts(self.time)
        if formula := self.parsed:
            return formula.derived | {name: part for name, part in parts.items() if name in formula.used}
        chosen = (parts.keys() & self.features or parts.keys()) - set(self.ignore)
        return {name: part for name, part in parts.items() if name in chosen and self.time not in self.ignore}

    @property
    def horizon_rows(self) -> int | None:
        return int(text) if (text := str(self.horizon).strip()).isdecimal() else None

    @property
    def horizon_seconds(self) -> float | None:
        return seconds_in(self.horizon)

    @property
    def label_seconds(self) -> float:
        return seconds_in(self.label_timeout) or 0.0

    @property
    def key_seconds(self) -> float | None:
        return seconds_in(self.key_ttl)

    def check_untimed(self, source: str) -> None:
        if self.key_ttl and not self.time:
            raise SettingsError(
                f"--key-ttl needs times, and the rows of {source} have none; name their time with --time."
            )
        if self.horizon_seconds and not self.time:
            raise SettingsError(
                f"--horizon {self.horizon} needs times, and the rows of {source} have none; "
                "give it in rows, or name their time with --time."
            )

    @property
    def interval_level(self) -> float:
        return float(self.interval or DEFAULT_INTERVAL)

    @property
    def window_rows(self) -> int:
        return self.window or (DEFAULT_KEYED_WINDOW if self.model_per else DEFAULT_WINDOW)

    @property
    def solve_rows(self) -> int:
        return self.solve_every or max(1, self.window_rows // 4)

    @property
    def least_change(self) -> float:
        """By default it shrinks as the window's standard errors do."""
        if self.min_change is not None:
            return float(self.min_change)
        return DEFAULT_MIN_CHANGE * math.sqrt(min(1.0, DEFAULT_WINDOW / self.window_rows))

    def _check_numbers(self) -> None:
        least = {"degree": 1, "batch_size": 1, "window": 2, "solve_every": 1, "l2": 0, "min_change": 0}
        for name, floor in (least | {"max_terms": 1, "max_levels": 2, "max_keys": 1}).items():
            value = getattr(self, name)
            if value is not None and not floor <= value < math.inf:
                raise SettingsError(f"--{name.replace('_', '-')} must be at least {floor}, not {value}.")
        horizon = self.horizon_rows or self.horizon_seconds or 0
        if str(self.horizon).strip().lower() != "auto" and not 0 < horizon <= _LONGEST_HORIZON:
            raise SettingsError(
                f"--horizon must be auto, 1 to {_LONGEST_HORIZON:,} rows, or a time such as 500ms, 90s, 10m, "
                f"24h or 7d, not {self.horizon}."
            )
        if not 0 < self.label_seconds <= _LONGEST_HORIZON:
            raise SettingsError(
                f"--label-timeout must be a time such as 90s, 10m, 24h or 7d, not {self.label_timeout}."
            )
        if self.label_time and not (self.time and self.join_on):
            raise SettingsError("--label-time needs --join-on, and --time for the rows' own times.")
        if not 1 <= self.max_waiting <= _MOST_WAITING:
            raise SettingsError(f"--max-waiting must be from 1 to {_MOST_WAITING:,}, not {self.max_waiting}.")
        for name, bound in (("floor", self.floor), ("ceiling", self.ceiling)):
            if bound is not None and not math.isfinite(bound):
                raise SettingsError(f"--{name} must be a finite number, not {bound}.")
        if self.floor is not None and self.ceiling is not None and self.floor >= self.ceiling:
            raise SettingsError(f"--floor {self.floor:g} must be below --ceiling {self.ceiling:g}.")
        check_interval(self.interval)
        rate = self.learning_rate
        if rate != "auto" and (isinstance(rate, str) or not 0 < rate < math.inf):
            raise SettingsError(f"--learning-rate must be auto or a number above 0, not {rate}.")

    def _check_keys(self) -> None:
        if self.key_ttl is not None and not 0 < (self.key_seconds or 0) <= _LONGEST_HORIZON:
            raise SettingsError(f"--key-ttl must be a time such as 90s, 10m, 24h or 30d, not {self.key_ttl}.")
        if (self.key_ttl or self.pool) and not self.model_per:
            flag = "--pool" if self.pool else "--key-ttl"
            raise SettingsError(f"{flag} needs --model-per, the field that holds the keys.")
        if self.pool and self.serve != "auto":
            raise SettingsError(
                f"--serve {self.serve} would serve each key's own fit; leave out that or --pool."
            )

    def check_streamed(self) -> None:
        if not self.has_intercept:
            raise SettingsError("Only fit can do without an intercept; take the 0 or - 1 out of --formula.")

    def _take_formula(self) -> None:
        if not (formula := self.parsed):
            return
        if self.features or self.degree > 1:
            flag = "--features" if self.features else "--degree"
            raise SettingsError(f"--formula says which terms there are; leave out {flag}.")
        if self.target not in (formula.target, ModelSettings.target, UNNAMED_TARGET):
            raise SettingsError(
                f"--formula predicts {formula.target!r}, not {self.target!r}; leave out --target."
            )
        object.__setattr__(self, "target", formula.target)
        if formula.target in (formula.derived.get(name, [name])[0] for name in formula.used):
            raise SettingsError(f"--formula has its target, {formula.target!r}, on the right side too.")
        if both := sorted(
            formula.numbers & {*self.categorical} | formula.categories & dict(self.ordinal).keys()
        ):
            raise SettingsError(
                f"--formula takes {both[0]!r} for another kind of field than the other flags do."
            )

    def _check_zone(self) -> None:
        if self.timezone == "UTC":
            return
        if not self.time:
            raise SettingsError("--timezone needs --time, the field with each row's time.")
        if usual := {"EST": "America/New_York", "MST": "America/Denver"}.get(self.timezone):
            raise SettingsError(
                f"--timezone {self.timezone} has no summer time; name a place, as in {usual}."
            )
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            zones = sorted(zone for zone in available_timezones() if "/" in zone)
            known = {name.lower(): zone for zone in zones for name in (zone, zone.rpartition("/")[2])}
            near = get_close_matches(self.timezone.lower(), known, 1, 0.85)
            hint = f"did you mean {known[near[0]]}?" if near else "give a name such as Europe/Oslo."
            raise SettingsError(f"--timezone {self.timezone} is not a known zone; {hint}") from None

    def _check_ranges(self) -> None:
        unnumbered = {self.time, *time_parts(self.time), *self.derived, *dict(self.ordinal)}
        for valid in self.valid:
            if valid.low is not None and valid.high is not None and valid.low > valid.high:
                raise SettingsError(f"--valid {valid} allows no value; write the lower end first.")
            if any(other.field == valid.field and other != valid for other in self.valid):
                raise SettingsError(f"--valid {valid.field} was given twice, with other ranges; keep one.")
            if valid.field in unnumbered:
                raise SettingsError(
                    f"--valid {valid} needs a field of the input that holds numbers, and not a time, "
                    "an ordinal or a term."
                )

    def _check_roles(self) -> None:
        for field, levels in self.ordinal:
            if len(set(levels)) != len(levels) or len(levels) < 2:
                raise SettingsError(
                    f"--ordinal {field} needs two or more different levels, as in size=S,M,L."
                )
            if levels != dict(self.ordinal)[field]:
                raise SettingsError(f"--ordinal {field} was given twice, with other levels; keep one.")
        ordinals = [ordinal.field for ordinal in self.ordinal]
        typed, timed = [*self.categorical, *ordinals], [self.time, *time_parts(self.time)]
        roles: list[tuple[str, Sequence[str | None]]] = [
            ("--target", [self.target]),
            ("--weight", [self.weight]),
            ("--model-per", [self.model_per]),
            ("--join-on", [self.join_on] * (self.join_on != self.model_per)),
            ("--ignore", [field for field in self.ignore if field not in (self.join_on, *timed)]),
            ("--time", [field for field in timed if field != self.join_on]),
            ("--categorical", self.categorical),
            ("--ordinal", ordinals),
            ("--features", [field for field in self.features if field not in (*typed, *timed)]),
            ("--formula", sorted(self.parsed.used - {*typed, *timed}) if self.parsed else ()),
        ]
        role_of: dict[str | None, str] = {}
        for role, fields in roles:
            for name in filter(None, fields):
                if role_of.setdefault(name, role) != role:
                    raise SettingsError(f"{name!r} is in both {role_of[name]} and {role}; keep it in one.")
