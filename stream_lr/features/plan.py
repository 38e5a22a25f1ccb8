"""A schema laid over the columns of some rows, as the tables that the kernel reads."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.features.classifier import Candidate
from stream_lr.features.identifiers import names_a_label
from stream_lr.features.known import Used
from stream_lr.features.products import Layout
from stream_lr.features.schema import Schema
from stream_lr.features.sharing import of_run, shared
from stream_lr.kernels import encoding as k
from stream_lr.rows.columns import BLANK, LABELS, UNITS, Rows
from stream_lr.rows.times import CYCLES, TIME, stand_in
from stream_lr.settings.roles import is_named

_KINDS = {"number": k.NUMBER, "ordinal": k.ORDINAL, "category": k.CATEGORY}
_FUNCTIONS = {"log": k.LOG, "log1p": k.LOG1P, "sqrt": k.POWER, "power": k.POWER}
_WITH_LABELS = (k.ORDINAL, k.CATEGORY, k.UNSEEN_ORDINAL)
_CHECKS = k.CHECK_FORMAT | k.CHECK_SIZE
_WEIGHT_SLOT = 1
FIRST_USED_SLOT = 2
_NO_LEVELS, _NO_CODES, _NO_PRODUCTS = np.empty((0, 4), np.int64), np.empty(0), np.empty((0, 6))


class Plan:
    """Good for as long as `changes` is the schema's, on rows with these `names`."""

    def __init__(self, schema: Schema, rows: Rows) -> None:
        draft = _Draft(schema, rows)
        self.changes, self.alarm = schema.changes, draft.alarm
        self.fields = shared(tuple(draft.fields))  # The name of each slot.
        self.slots, self.values = _table(draft.slots, np.int64), _table(draft.values, np.float64)
        self.levels = _table(draft.levels, np.int64) if draft.levels else _NO_LEVELS
        self.products = _table(draft.products, np.float64) if draft.products else _NO_PRODUCTS
        self.codes = np.array(draft.codes, np.float64) if draft.codes else _NO_CODES
        self._texts = shared(frozenset(draft.texts))  # Each plane of `Rows.hashes` that a slot reads.
        self._is_weighted, self._first_names = schema.settings.weight is not None, rows.names
        self.bind(rows)

    def bind(self, rows: Rows) -> bool:
        """Point the slots at the columns of other rows, unless those bring new fields."""
        if (sources := _sources(self.fields, self._first_names, rows.names, self._is_weighted)) is None:
            return False
        self._sources, self.slots[:, k.SOURCE] = sources
        self.names, self.labelled = rows.names, _labelled(self._texts, self._sources)
        return True

    def follow(self, schema: Schema, slots: Iterable[int]) -> None:
        """Candidates and young numbers change with nearly every cell: too often for a new plan."""
        known, table, moved = schema.known, self.slots, []
        for at in slots:
            name = self.fields[at]
            if candidate := known.candidates.get(name):
                _watch(table[at], candidate)
            elif not at:
                table[at, k.ALERTS] = _unit_alerts(known.target)
            elif used := known.used.get(name):
                self.values[at, k.FILL], table[at, k.ALERTS] = used.origin, _alerts(schema, used)
            elif not schema.is_wanted(name):
                table[at, k.KIND], table[at, k.ALERTS] = k.UNSEEN, 0
            labels, units = _reads(table[at].tolist(), candidate)
            if labels != ((LABELS, at) in self._texts):
                moved.append((LABELS, at))
            if units != ((UNITS, at) in self._texts):
                moved.append((UNITS, at))
        if moved:
            self._texts = shared(self._texts.symmetric_difference(moved))
            self.labelled = _labelled(self._texts, self._sources)


class _FirstPlan:
    """That of a model which knows nothing yet. It is the same for every key."""

    plan: Plan | None = None


def new_plan(schema: Schema, rows: Rows) -> Plan:
    if not schema.is_blank:
        return Plan(schema, rows)
    first = of_run(schema.settings, _FirstPlan)
    if (plan := first.plan) is None or plan.names is not rows.names:
        plan = first.plan = Plan(schema, rows)
    plan = copy(plan)
    plan.changes, plan.slots, plan.values = schema.changes, plan.slots.copy(), plan.values.copy()
    return plan


def _table(rows: list[Any], kind: type) -> Any:
    table: Any = np.fromiter(chain.from_iterable(rows), kind, len(rows) * len(rows[0]))
    table.resize(len(rows), len(rows[0]), refcheck=False)  # In place, which spares each model a view.
    return table


@lru_cache(maxsize=64)
def _sources(
    fields: tuple[str, ...], covered: tuple[str, ...], names: tuple[str, ...], is_weighted: bool
) -> tuple[tuple[int, ...], Ints] | None:
    """The column of each slot; None if `names` has a field that the plan was not made for."""
    if not {*fields[FIRST_USED_SLOT:], *covered}.issuperset(names):
        return None
    position = {name: column for column, name in enumerate(names)}
    sources = [position.get(name, k.ABSENT) for name in fields]
    if not is_weighted:
        sources[_WEIGHT_SLOT] = k.UNWEIGHTED
    return tuple(sources), np.array(sources)


@lru_cache(maxsize=64)
def _labelled(texts: frozenset[tuple[int, int]], sources: tuple[int, ...]) -> frozenset[tuple[int, int]]:
    return frozenset((plane, sources[slot]) for plane, slot in texts if sources[slot] >= 0)


class _Draft:
    """A plan's tables as lists. Slots are in an order that the order of a record's fields has no part in."""

    def __init__(self, schema: Schema, rows: Rows) -> None:
        self._schema, layout = schema, Layout(schema.known)
        self.fields: list[str] = []
        self.slots: list[list[int]] = []
        self.values: list[list[float]] = []
        self.levels: list[tuple[int, int, int, bool]] = []
        self.codes: list[float] = []
        self.texts: list[tuple[int, int]] = []
        self.alarm = -1  # While new fields are turned away, the slot that stops the kernel at its NEXT_LOOK.
        self._lay_out(rows, layout)
        self.products = list(self._steps(layout)) if layout.products or layout.links else []

    def _lay_out(self, rows: Rows, layout: Layout) -> None:
        schema, known, settings = self._schema, self._schema.known, self._schema.settings
        self._add_used(settings.target, k.TARGET, known.target)[k.ALERTS] = _unit_alerts(known.target)
        self._add(settings.weight or "", k.WEIGHT)
        place = layout.own
        for name, used in known.used.items():
            slot = self._add_used(name, _KINDS[used.kind], used)
            if used.kind != "number":
                slot[k.FIRST], ranks = len(self.levels), {level: n for n, level in enumerate(used.levels)}
                unseen = [level for level in CYCLES.get(used.function or "", ()) if level not in ranks]
                stand_ins = {it: stand_in(used.function, it, tuple(ranks)) for it in unseen if ranks}
                self.levels += sorted(
                    (hash(label), ranks[level], place.get(("level", name, level), -1), label != level)
                    for label, level in ({level: level for level in ranks} | stand_ins).items()
                )
                slot[k.LAST] = len(self.levels)
            slot[k.TERM] = place.get(("number", name, None), -1)
            slot[k.INDICATOR] = place.get(("missing", name, None), -1)
            slot[k.ALERTS] = _alerts(schema, used)
        if settings.time:
            self._add(TIME, k.TIME)
        # A candidate that is absent, and was so in the last row, has nothing to tell.
        present = {name for name, candidate in known.candidates.items() if candidate.current}
        for name in sorted((rows.position.keys() | present) - known.used.keys()):
            if candidate := known.candidates.get(name):
                _watch(self._add(name, k.CANDIDATE), candidate)
            elif schema.is_wanted(name):
                self._add_unseen(name)
        for at, (name, slot) in enumerate(zip(self.fields, self.slots, strict=True)):
            labels, units = _reads(slot, known.candidates.get(name))
            self.texts += [(LABELS, at)] * labels + [(UNITS, at)] * units
        if schema.room > 0 and not schema.takes_candidates:
            self.alarm = len(self.slots)  # A candidate that is in every row, and never changes.
            self._add(settings.target, k.CANDIDATE)[k.ALERTS] = k.ON_VALUE
            self.texts.append((BLANK, self.alarm))

    def _add_used(self, name: str, kind: int, used: Used) -> list[int]:
        slot = self._add(name, kind, used.origin, used.exponent or 0.5)
        slot[k.UNIT], slot[k.FUNCTION] = hash(used.unit or ""), _FUNCTIONS.get(used.function or "", 0)
        slot[k.FIRST] = len(self.codes)
        self.codes += used.codes
        slot[k.LAST] = len(self.codes)
        return slot

    def _add(self, name: str, kind: int, fill: float = 0.0, exponent: float = 0.0) -> list[int]:
        slot = [0] * k.SLOT_WIDTH
        slot[k.KIND], slot[k.TERM] = kind, -1
        self.slots.append(slot)
        self.values.append([fill, exponent, 0.0, 0.0])
        self.fields.append(name)
        return slot

    def _add_unseen(self, name: str) -> None:
        schema = self._schema
        named = is_named(name, schema.settings)
        if schema.room <= 0 or not (named or schema.takes_numbers):
            self._add(name, k.OVERFLOW)
            return
        if not (named or schema.takes_candidates):
            self._add(name, k.UNSEEN_NUMBER)[k.ALERTS] = k.ON_VALUE | k.CHECK_SIZE * (not names_a_label(name))
            return
        unchecked = schema.is_declared(name) or (names_a_label(name) and not named)
        slot = self._add(name, k.UNSEEN_ORDINAL if name in schema.ordinals else k.UNSEEN)
        slot[k.ALERTS] = k.ON_VALUE | (0 if unchecked else _CHECKS | k.TAKES_TEXT)

    def _steps(self, layout: Layout) -> Iterator[tuple[float, ...]]:
        slot_of = {name: slot for slot, name in enumerate(self._schema.known.used, FIRST_USED_SLOT)}
        for column, factors, centred in layout.products:
            for factor in factors:
                step: tuple[int, float] = k.ABOUT, layout.origin(factor, centred=centred)
                if factor.levels:
                    step = k.AMONG, len(self.codes) + 1
                    self.codes += layout.members(factor)
                elif factor.above is not None:
                    step = k.ABOVE, factor.above
                elif factor.below is not None:
                    step = k.BELOW, factor.below
                low = -math.inf if factor.low is None else factor.low
                high = math.inf if factor.high is None else factor.high
                yield from [(column, slot_of[factor.field], *step, low, high)] * factor.power
        yield from ((before, level, k.ADD, 0, 0, 0) for before, level in reversed(layout.links))


def _reads(slot: list[int], candidate: Candidate | None) -> tuple[bool, bool]:
    """Whether it reads labels, and units. A candidate with numbers is asked about at every cell anyway."""
    by_label = slot[k.KIND] == k.CANDIDATE and not (candidate and candidate.numbers)
    return by_label or slot[k.KIND] in _WITH_LABELS, bool(slot[k.UNIT] or slot[k.ALERTS] & k.TAKES_TEXT)


def _alerts(schema: Schema, used: Used) -> int:
    has_room = schema.room > 0
    alerts = k.ON_MISSING * (has_room and used.lacks_indicator) | k.ON_STRAY * (not used.strayed)
    alerts |= k.IS_FLAG * used.is_flag
    if used.kind != "number":
        return alerts | k.ON_VALUE * (has_room and len(used.levels) < schema.max_levels(used))
    if used.is_flag:
        return alerts | k.ON_UNTRUE | k.ON_ABSENT * (not used.was_absent) | _CHECKS
    if used.firsts is not None or used.watched:
        return (alerts | k.ON_VALUE | k.TAKES_TEXT | _CHECKS | _unit_alerts(used)) & ~k.IS_PLAIN
    return alerts | _CHECKS | _unit_alerts(used)


def _watch(slot: Any, candidate: Candidate) -> None:
    checks = k.CHECK_FORMAT | k.CHECK_SIZE * (candidate.may_be_number or bool(candidate.amounts))
    if not any(candidate.numbers):
        checks = 0 if candidate.identifies else checks | k.TAKES_TEXT
    slot[k.KIND], slot[k.ALERTS] = k.CANDIDATE, k.ON_VALUE | checks
    slot[k.EXPECTED], slot[k.NEXT_LOOK] = hash(candidate.current), candidate.next_look()


def _unit_alerts(used: Used) -> int:
    is_plain = not (used.codes or used.hidden or used.function in _FUNCTIONS)
    if used.unit is None:
        return k.ON_BARE | k.ON_UNIT | k.TAKES_TEXT
    return k.ON_BARE * (not used.has_bare) if used.unit else k.IS_PLAIN * is_plain
