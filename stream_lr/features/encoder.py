"""Turns one model's rows into terms, admitting new terms as the rows call for them.

The kernel encodes rows by a plan, and stops at any row that could change the schema. The schema sees that
row, the plan is made anew, and the kernel goes on. So the terms depend on the rows alone, not on batches.
"""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.backfill import backfill
from stream_lr.features.codes import take_code
from stream_lr.features.faults import refusal, untimed
from stream_lr.features.known import Known
from stream_lr.features.plan import FIRST_USED_SLOT, Plan, new_plan
from stream_lr.features.products import Factors, Layout, in_order, is_product
from stream_lr.features.register import Amendments
from stream_lr.features.schema import Schema
from stream_lr.kernels import encoding as k
from stream_lr.kernels.extremes import KEPT
from stream_lr.rows.batch import Refusal
from stream_lr.rows.cells import LARGEST
from stream_lr.rows.columns import Rows, numeric_cells, take_rows, with_columns
from stream_lr.scoring.terms import Factor, Field
from stream_lr.settings.model import ModelSettings

Extend = Callable[[Floats], Floats]
_SAVED_COUNTS = {"learned": k.LEARNED, "filled": k.FILLED, "overflowed": k.OVERFLOWED}

VOID = 1 / LARGEST  # The least weight.
OWN_TREND = (0, -math.inf)
_NO_FAULTS = np.empty((0, 3), np.int64)
_NO_EXTREMES = np.array([[math.nan] * KEPT + [0] * KEPT])


class Column(NamedTuple):
    binary: bool  # A level, a product of levels, or a missing indicator.
    indicator: int  # For a plain number, the column of its missing indicator; else -1.
    fill: float = 0.0  # What that number's column holds where the indicator is 1.
    sparse: bool = False  # A bend, or a number times a level: 0 in most rows, and far from it in the rest.
    trend: tuple[int, float] = (0, 0.0)  # The power of the trend in a product, and its origin; or OWN_TREND.


_NUMBER, _BINARY = Column(False, -1), Column(True, -1)  # Nearly all are one of these.


class Change(NamedTuple):
    """What a row that admits or retires terms, settles a fill or shows a code means for the earlier rows."""

    extend: Extend  # Takes the model's newest rows, oldest first and in one call, to the new terms.
    kept: list[int]  # The places of the earlier terms that stay.
    relearn: bool  # What has been learned from them is wrong.
    code: tuple[float, float] | None  # A target that stands for none, in this row too; and a real one.

    def void(self, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """These targets and weights, such that the rows that have the code count for nothing."""
        if self.code is None:
            return y, weight
        coded = y == self.code[0]
        return np.where(coded, self.code[1], y), np.where(coded, VOID, weight)


class Segment(NamedTuple):
    """A run of rows with one set of terms."""

    index: Ints  # type: ignore[assignment]
    x: Floats
    y: Floats
    weight: Floats
    change: Change | None
    columns: tuple[Column, ...]


class Encoder:
    def __init__(self, settings: ModelSettings, known: Known | None = None) -> None:
        self._schema = Schema(settings, known or Known())
        self._limit = float(LARGEST ** (1 / settings.greatest_degree))
        self._tally = np.zeros(k.TALLY_SIZE, np.int64)
        self._extremes = _NO_EXTREMES.repeat(FIRST_USED_SLOT + len(self._schema.known.used), 0)  # By slot.
        self._plan: Plan | None = None
        self._fields: list[Field] = []
        self._packed_known = b""
        self._follow_terms()

    def __getstate__(self) -> dict[str, Any]:
        # river's users copy estimators between processes, and a plan holds this process's string hashes.
        return self.__dict__ | {"_plan": None}

    @property
    def fields(self) -> list[Field]:
        self._fields = self._fields or self._schema.fields()
        return self._fields

    @property
    def decisions(self) -> object:
        """Changes whenever a rule says what a field is."""
        known = self._schema.known
        readings = [(name, used.kind, used.unit, *used.codes) for name, used in known.used.items()]
        return readings, len(known.left_out)

    @property
    def target_unit(self) -> str | None:
        return self._schema.known.target.unit

    @property
    def filled(self) -> int:
        return int(self._tally[k.FILLED])

    @property
    def overflowed(self) -> int:
        return int(self._tally[k.OVERFLOWED])

    def encode(self, rows: Rows, index: Ints) -> tuple[list[Segment], list[Refusal]]:
        """Encode these rows in order. Those that are rejected, returned second, leave no trace."""
        segments: list[Segment] = []
        refusals: list[Refusal] = []
        change: Change | None = None
        while len(index):
            # While terms keep coming, short segments save clearing room for rows that will not be reached.
            part = index if change is None else index[:256]
            segment, done, change = self._encode_segment(rows, part, change, refusals)
            if len(segment.y):
                segments.append(segment)
            index = index[done:]
        return segments, refusals

    def _encode_segment(
        self, rows: Rows, index: Ints, change: Change | None, refusals: list[Refusal]
    ) -> tuple[Segment, int, Change | None]:
        """The rows up to the next that changes the terms, that row's place, and its change."""
        count, columns, tally = len(index), self.columns, self._tally
        x, y, weight = np.zeros((count, len(columns))), np.empty(count), np.empty(count)
        faults, dropped = np.empty((count, 3), np.int64), []
        tally[k.WRITTEN] = 0
        place, following = 0, None
        mode = k.RESUME if change else k.ASK
        while following is None:
            plan = self.plan_for(rows)
            if not tally[k.ASKING]:  # Otherwise the fleet's call of the kernel has stopped at this row.
                place = self._run(plan, rows, index, place, mode, faults, x, y, weight)
                if tally[k.FAULTS]:
                    dropped.append(faults[: tally[k.FAULTS], 0].copy())
                    refusals += self._refusals(plan, rows, index, faults)
            if place == count:
                break
            following, mode = self._observe(plan, rows, int(index[place])), k.RESUME
        if place < count or dropped:
            index = np.delete(index[:place], np.concatenate(dropped)) if dropped else index[:place]
            x, y, weight = x[: len(index)], y[: len(index)], weight[: len(index)]
            if 2 * len(index) < count:
                x = x.copy()  # Frees the room that was not used.
        return Segment(index, x, y, weight, change, columns), place, following

    def sift(self, rows: Rows, index: Ints) -> list[Refusal]:
        """Those of the rows that would be rejected if they came next."""
        faults, unused = np.empty((len(index), 3), np.int64), np.empty(1)
        self._tally[k.WRITTEN] = 0
        plan = self.plan_for(rows)
        self._run(plan, rows, index, 0, k.SIFT, faults, np.zeros((1, len(self.columns))), unused, unused)
        return self._refusals(plan, rows, index, faults)

    def _refusals(self, plan: Plan, rows: Rows, index: Ints, faults: Ints) -> list[Refusal]:
        places, slots, causes = faults[: self._tally[k.FAULTS]].T
        kinds, known = slots * (k.WORD + 1) + causes, self._schema.known
        found = []
        for kind in np.unique(kinds).tolist():
            slot, cause = divmod(kind, k.WORD + 1)
            name = plan.fields[slot]
            used = known.used.get(name) if slot else known.target
            refused, role = index[places[kinds == kind]], int(plan.slots[slot, k.KIND])
            if role == k.TIME:
                found.append(untimed(rows, refused, self._schema.settings.time or ""))
                continue
            found.append(refusal(rows, refused, name, role, cause, (used and used.unit) or "", self._limit))
        return found

    def _observe(self, plan: Plan, rows: Rows, row: int) -> Change | None:
        schema, learned = self._schema, self._tally.item(k.LEARNED)
        self._fields, self._packed_known, self._tally[k.ASKING] = [], b"", 0
        slots, codes = plan.slots[:, k.ASKED].nonzero()[0].tolist(), {}
        plan.slots[:, k.ASKED] = 0
        for slot in plan.slots[:, k.CODE_AT].nonzero()[0].tolist():
            found = take_code(self._extremes[slot], plan.slots.item(slot, k.CODE_AT) - 1)
            plan.slots[slot, k.CODE_AT] = 0
            if found and schema.takes_code(plan.fields[slot]):
                codes[plan.fields[slot]] = found
        if plan.alarm in slots:
            slots.remove(plan.alarm)
            plan.slots[plan.alarm, k.NEXT_LOOK] = schema.make_room(rows, row, learned)
        last = schema.observe(rows, row, [plan.fields[slot] for slot in slots], learned, codes)
        self._tally[k.OVERFLOWED] += schema.turned_away
        if plan.changes == schema.changes:
            plan.follow(schema, slots)
        if last.admitted or last.retired:  # A field may come without a term.
            self._follow_fields(plan, last)
        if not (last.added or last.refilled or last.codes or last.retired):
            return None
        before = self.terms
        self._follow_terms()
        code, value = codes.get(schema.settings.target), schema.known.target.value
        code = code and (value(code[0]), value(code[1]))
        kept = [place for place, term in enumerate(before) if not last.retired or term in self.terms]
        return Change(
            backfill(schema.known, kept, last, learned), kept, last.retired or bool(last.codes), code
        )

    @property
    def room(self) -> int:
        return self._schema.room

    @property
    def settled(self) -> list[str]:
        """The fields that `revise` may make factors of."""
        used = self._schema.known.used
        return [
            name
            for name, it in used.items()
            if it.firsts is None and it.function != "trend" and not it.hidden
        ]

    @property
    def needed(self) -> set[str]:
        """The terms that `revise` cannot retire."""
        needed = Layout(self._schema.known).needed()
        return {term.name for term in self.terms if not is_product(term) or term.factors in needed}

    def inputs(self, x: Floats) -> dict[str, Floats]:
        """Each field's number in these encoded rows; for a category, its level's rank, or -1 if missing."""
        return Layout(self._schema.known).inputs(x)

    def revise(self, add: Iterable[Factors] = (), retire: Collection[str] = ()) -> Change:
        """Retire bends and products by name, and add others after the terms that stay, up to the cap."""
        if retire and (needed := self.needed.intersection(retire)):
            raise ValueError(f"The model needs {sorted(needed)}.")
        kept = [place for place, name in enumerate(self.names) if name not in retire]
        last = self._schema.revise(map(in_order, add), retire)
        self._fields, self._packed_known = [], b""
        self._follow_terms()
        return Change(
            backfill(self._schema.known, kept, last, self._tally.item(k.LEARNED)), kept, False, None
        )

    def _follow_fields(self, plan: Plan, last: Amendments) -> None:
        old, used = self._extremes, self._schema.known.used
        if last.retired:
            old = old[[at for at in range(len(old)) if at < FIRST_USED_SLOT or plan.fields[at] in used]]
        new = _NO_EXTREMES.repeat(len(last.admitted), 0)
        pasts = [past.numbers for past in last.admitted.values()]
        new[:, 0] = [numbers[0] if numbers else math.nan for numbers in pasts]
        new[:, KEPT] = [numbers.count(numbers[0]) if numbers else 0 for numbers in pasts]
        self._extremes = np.concatenate([old, new])

    def _follow_terms(self) -> None:
        self.terms = list(self._schema.known.terms)
        layout = Layout(self._schema.known)
        self.columns = _describe(self._schema.known, layout)
        self.names = [term.name for term in self.terms]
        self._raw_map: Floats | None = None
        self._is_raw, self.trend = not (layout.products or layout.links or layout.trend), layout.trend
        self.has_origins = layout.has_origins

    def peek(self, rows: Rows, index: Ints, reach: tuple[float, float] | None = None) -> Floats:
        """The terms of these rows, for a prediction, with the trend within reach. It changes nothing."""
        if reach and self.trend:
            days = rows.numbers[index, rows.position[self.trend.field]].clip(*reach)
            rows = with_columns(take_rows(rows, index), {self.trend.field: numeric_cells(days)})
            index = np.arange(len(index))
        x, unused = np.zeros((len(index), len(self.columns))), np.empty(len(index))
        self._tally[k.WRITTEN] = 0
        self._run(self.plan_for(rows), rows, index, 0, k.PEEK, _NO_FAULTS, x, unused, unused)
        return x

    def plan_for(self, rows: Rows) -> Plan:
        plan = self._plan
        if (
            plan is None
            or plan.changes != self._schema.changes
            or not (plan.names is rows.names or plan.bind(rows))
        ):
            plan = self._plan = new_plan(self._schema, rows)
        return plan

    def tables(self, plan: Plan, faults: Ints = _NO_FAULTS) -> k.Tables:
        own = (self._limit, self._tally, self._extremes)
        return k.Tables(plan.slots, plan.values, plan.levels, plan.codes, plan.products, *own, faults)

    def _run(
        self, plan: Plan, rows: Rows, index: Ints, start: int, mode: int, faults: Ints, *out: Floats
    ) -> int:
        hashes = rows.hashes(plan.labelled)
        return k.encode_rows(rows.numbers, hashes, index, start, mode, self.tables(plan, faults), *out)

    def unlinked(self, inner: Floats) -> Floats:
        return Layout(self._schema.known).unlinked(inner)

    def to_raw(self) -> Floats | None:
        """The map from [intercept, inner coefficients] to raw ones; None when they are the same."""
        if self._raw_map is None and not self._is_raw:
            self._raw_map = Layout(self._schema.known).raw_map()
            self._is_raw = self._raw_map is None
        return self._raw_map

    def state(self) -> dict[str, Any]:
        self._packed_known = self._packed_known or msgspec.msgpack.encode(self._schema.known)
        counts = {name: self._tally.item(at) for name, at in _SAVED_COUNTS.items()}
        return {"known": self._packed_known, "extremes": self._extremes.tobytes()} | counts

    @classmethod
    def restore(cls, settings: ModelSettings, state: dict[str, Any]) -> Self:
        encoder = cls(settings, msgspec.msgpack.decode(state["known"], type=Known))
        for name, at in _SAVED_COUNTS.items():
            encoder._tally[at] = state.get(name, 0)
        if "extremes" in state:
            encoder._extremes[:] = np.frombuffer(state["extremes"]).reshape(-1, 2 * KEPT)
        return encoder


def _is_sparse(factor: Factor) -> bool:
    return bool(factor.levels) or factor.above is not None or factor.below is not None


def _describe(known: Known, layout: Layout) -> tuple[Column, ...]:
    columns = [_BINARY] * len(known.terms)
    for (kind, name, _), place in layout.own.items():
        if kind != "number":
            continue
        if known.used[name].function == "trend":
            columns[place] = Column(False, -1, trend=OWN_TREND)
        elif (indicator := layout.own.get(("missing", name, None))) is None:
            columns[place] = _NUMBER
        else:
            columns[place] = Column(False, indicator, known.used[name].origin)
    for place, factors, _ in layout.products:
        binary = all(factor.levels for factor in factors)
        trends = ((f.power, it.origin) for f in factors if (it := known.used[f.field]).function == "trend")
        sparse = not binary and any(map(_is_sparse, factors))
        columns[place] = Column(binary, -1, sparse=sparse, trend=next(trends, (0, 0.0)))
    return tuple(columns)
