"""A schema laid over the columns of some rows, as the tables that the kernel reads."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from stream_lr.features.classifier import Candidate
from stream_lr.features.identifiers import names_a_label
from stream_lr.features.known import Used
from stream_lr.features.products import Layout
from stream_lr.features.schema import Schema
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


class Plan:
    """Good for as long as `changes` is the schema's, on rows with these `names`."""

    def __init__(self, schema: Schema, rows: Rows) -> None:
        self.names, self.changes = rows.names, schema.changes
        self.fields: list[str] = []  # The name of each slot.
        self._schema = schema
        self._slots: list[list[int]] = []
        self._values: list[list[float]] = []
        self._levels: list[tuple[int, int, int, bool]] = []
        self._codes: list[float] = []
        self._texts: set[tuple[int, int]] = set()  # Each plane of `Rows.hashes` that a slot reads.
        self._sources: list[int] = []
        self.alarm = -1  # While new fields are turned away, the slot that stops the kernel at its NEXT_LOOK.
        layout = Layout(schema.known)
        self._lay_out(rows, layout)
        self.products = np.array(list(self._steps(layout)), np.float64).reshape(-1, 6)
        self.slots = np.array(self._slots, np.int64)
        self.values, self.codes = np.array(self._values), np.array(self._codes, np.float64)
        self.levels = np.array(self._levels, np.int64).reshape(-1, 4)
        self._covered = {*self.fields[FIRST_USED_SLOT:], *rows.names}
        del self._slots, self._values, self._levels, self._codes
        self.bind(rows)

    def bind(self, rows: Rows) -> bool:
        """Point the slots at the columns of other rows, unless those bring new fields."""
        if not self._covered.issuperset(rows.names):
            return False
        sources = self._sources = [rows.position.get(name, k.ABSENT) for name in self.fields]
        if self._schema.settings.weight is None:
            sources[_WEIGHT_SLOT] = k.UNWEIGHTED
        self.slots[:, k.SOURCE] = sources
        self.names = rows.names
        self.labelled = {(plane, sources[slot]) for plane, slot in self._texts if sources[slot] >= 0}
        return True

    def follow(self, slots: Iterable[int]) -> None:
        """Candidates and young numbers change with nearly every cell: too often for a new plan."""
        known = self._schema.known
        for at in slots:
            name, slot = self.fields[at], self.slots[at]
            if candidate := known.candidates.get(name):
                _watch(slot, candidate)
            elif not at:
                slot[k.ALERTS] = _unit_alerts(known.target)
            elif used := known.used.get(name):
                self.values[at, k.FILL], slot[k.ALERTS] = used.origin, self._alerts(used)
            elif not self._schema.is_wanted(name):
                slot[k.KIND], slot[k.ALERTS] = k.UNSEEN, 0
            for plane, is_read in zip((LABELS, UNITS), self._reads(name, slot.tolist()), strict=True):
                (self._texts.add if is_read else self._texts.discard)((plane, at))
                if self._sources[at] >= 0:
                    (self.labelled.add if is_read else self.labelled.discard)((plane, self._sources[at]))

    def _reads(self, name: str, slot: list[int]) -> tuple[bool, bool]:
        # A candidate with numbers is asked about at every cell, so it needs no labels.
        by_label = slot[k.KIND] == k.CANDIDATE and not self._schema.known.candidates[name].numbers
        return by_label or slot[k.KIND] in _WITH_LABELS, bool(slot[k.UNIT] or slot[k.ALERTS] & k.TAKES_TEXT)

    def _lay_out(self, rows: Rows, layout: Layout) -> None:
        """Slots are in an order that the order of the fields in a record has no part in."""
        schema, known, settings = self._schema, self._schema.known, self._schema.settings
        self._add_used(settings.target, k.TARGET, known.target)[k.ALERTS] = _unit_alerts(known.target)
        self._add(settings.weight or "", k.WEIGHT)
        place = layout.own
        for name, used in known.used.items():
            slot = self._add_used(name, _KINDS[used.kind], used)
            if used.kind != "number":
                slot[k.FIRST], ranks = len(self._levels), {level: n for n, level in enumerate(used.levels)}
                unseen = [level for level in CYCLES.get(used.function or "", ()) if level not in ranks]
                stand_ins = {it: stand_in(used.function, it, tuple(ranks)) for it in unseen if ranks}
                self._levels += sorted(
                    (hash(label), ranks[level], place.get(("level", name, level), -1), label != level)
                    for label, level in ({level: level for level in ranks} | stand_ins).items()
                )
                slot[k.LAST] = len(self._levels)
            slot[k.TERM] = place.get(("number", name, None), -1)
            slot[k.INDICATOR] = place.get(("missing", name, None), -1)
            slot[k.ALERTS] = self._alerts(used)
        if settings.time:
            self._add(TIME, k.TIME)
        # A candidate that is absent, and was so in the last row, has nothing to tell.
        present = {name for name, candidate in known.candidates.items() if candidate.current}
        for name in sorted((rows.position.keys() | present) - known.used.keys()):
            if candidate := known.candidates.get(name):
                _watch(self._add(name, k.CANDIDATE), candidate)
            elif schema.is_wanted(name):
                self._add_unseen(name)
        for at, (name, slot) in enumerate(zip(self.fields, self._slots, strict=True)):
            labels, units = self._reads(name, slot)
            self._texts.update([(LABELS, at)] * labels + [(UNITS, at)] * units)
        if schema.room > 0 and not schema.takes_candidates:
            self.alarm = len(self._slots)  # A candidate that is in every row, and never changes.
            self._add(settings.target, k.CANDIDATE)[k.ALERTS] = k.ON_VALUE
            self._texts.add((BLANK, self.alarm))

    def _add_used(self, name: str, kind: int, used: Used) -> list[int]:
        slot = self._add(name, kind, used.origin)
        slot[k.UNIT], slot[k.FIRST] = hash(used.unit or ""), len(self._codes)
        slot[k.FUNCTION], self._values[-1][k.EXPONENT] = (
            _FUNCTIONS.get(used.function or "", 0),
            used.exponent or 0.5,
        )
        self._codes += used.codes
        slot[k.LAST] = len(self._codes)
        return slot

    def _add(self, name: str, kind: int, fill: float = 0.0) -> list[int]:
        slot = [0] * k.SLOT_WIDTH
        slot[k.KIND], slot[k.TERM] = kind, -1
        self._slots.append(slot)
        self._values.append([fill, 0.0, 0.0, 0.0])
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

    def _alerts(self, used: Used) -> int:
        schema = self._schema
        alerts = k.ON_MISSING * (schema.room > 0 and used.lacks_indicator) | k.ON_STRAY * (not used.strayed)
        alerts |= k.IS_FLAG * used.is_flag
        if used.kind != "number":
            return alerts | k.ON_VALUE * (schema.room > 0 and len(used.levels) < schema.max_levels(used))
        if used.is_flag:
            return alerts | k.ON_UNTRUE | k.ON_ABSENT * (not used.was_absent) | _CHECKS
        if used.firsts is not None or used.watched:
            return (alerts | k.ON_VALUE | k.TAKES_TEXT | _CHECKS | _unit_alerts(used)) & ~k.IS_PLAIN
        return alerts | _CHECKS | _unit_alerts(used)

    def _steps(self, layout: Layout) -> Iterator[tuple[float, ...]]:
        slot_of = {name: slot for slot, name in enumerate(self._schema.known.used, FIRST_USED_SLOT)}
        for column, factors, centred in layout.products:
            for factor in factors:
                step: tuple[int, float] = k.ABOUT, layout.origin(factor, centred=centred)
                if factor.levels:
                    step = k.AMONG, len(self._codes) + 1
                    self._codes += layout.members(factor)
                elif factor.above is not None:
                    step = k.ABOVE, factor.above
                elif factor.below is not None:
                    step = k.BELOW, factor.below
                low = -math.inf if factor.low is None else factor.low
                high = math.inf if factor.high is None else factor.high
                yield from [(column, slot_of[factor.field], *step, low, high)] * factor.power
        yield from ((before, level, k.ADD, 0, 0, 0) for before, level in reversed(layout.links))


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
