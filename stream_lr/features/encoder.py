"""Turns one model's rows into terms, admitting new terms as the rows call for them.

The kernel encodes rows by a plan, and stops at any row that could change the schema. The schema sees that
row, the plan is made anew, and the kernel goes on. So the terms depend on the rows alone, not on batches.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.features.backfill import backfill
from stream_lr.features.faults import explain
from stream_lr.features.known import Known
from stream_lr.features.plan import Plan
from stream_lr.features.powers import is_product, raw_map
from stream_lr.features.schema import Schema
from stream_lr.kernels import encoding as k
from stream_lr.rows.batch import Reason
from stream_lr.rows.cells import LARGEST
from stream_lr.rows.columns import Rows
from stream_lr.scoring.terms import Field, Term
from stream_lr.settings.model import ModelSettings

Extend = Callable[[Floats], Floats]
_SAVED_COUNTS = {"learned": k.LEARNED, "filled": k.FILLED, "overflowed": k.OVERFLOWED}


class Column(NamedTuple):
    binary: bool  # A level or a missing indicator.
    indicator: int  # For a plain number, the column of its missing indicator; else -1.
    fill: float = 0.0  # What that number's column holds where the indicator is 1.


class Segment(NamedTuple):
    """A run of rows with one set of terms."""

    index: Ints  # type: ignore[assignment]
    x: Floats
    y: Floats
    weight: Floats
    # Set when the first row admits terms or settles a fill. It takes the model's newest earlier rows, oldest
    # first and in one call, and gives them in this segment's terms.
    extend: Extend | None
    columns: tuple[Column, ...]


class Encoder:
    def __init__(self, settings: ModelSettings, known: Known | None = None) -> None:
        self._schema = Schema(settings, known or Known())
        self._limit = float(LARGEST ** (1 / settings.degree))
        self._tally = np.zeros(k.CULPRIT + 1, np.int64)
        self._plan: Plan | None = None
        self._fields: list[Field] = []
        self._packed_known = b""
        self.terms: list[Term] = self._schema.known.terms
        self._follow_terms()

    def __getstate__(self) -> dict[str, Any]:
        # river's users copy estimators between processes, and a plan holds this process's string hashes.
        return self.__dict__ | {"_plan": None}

    @property
    def fields(self) -> list[Field]:
        self._fields = self._fields or self._schema.fields()
        return self._fields

    @property
    def decisions(self) -> tuple[int, int]:
        """How many fields are in use, and how many are left out."""
        return len(self._schema.known.used), len(self._schema.known.left_out)

    @property
    def filled(self) -> int:
        return int(self._tally[k.FILLED])

    @property
    def overflowed(self) -> int:
        return int(self._tally[k.OVERFLOWED])

    def encode(self, rows: Rows, index: Ints) -> tuple[list[Segment], list[tuple[int, Reason, str]]]:
        """Encode these rows in order. Those that are rejected, returned second, leave no trace."""
        segments: list[Segment] = []
        rejected: list[tuple[int, Reason, str]] = []
        extend: Extend | None = None
        mode = k.ASK
        while len(index):
            # While terms keep coming, short segments save clearing room for rows that will not be reached.
            part = index if extend is None else index[:256]
            segment, done, extend = self._encode_segment(rows, part, mode, extend, rejected)
            if len(segment.y):
                segments.append(segment)
            index, mode = index[done:], k.ASK if extend is None else k.RESUME
        return segments, rejected

    def _encode_segment(
        self,
        rows: Rows,
        index: Ints,
        mode: int,
        extend: Extend | None,
        rejected: list[tuple[int, Reason, str]],
    ) -> tuple[Segment, int, Extend | None]:
        """The rows up to the next that admits terms, that row's place, and the `extend` for its terms."""
        count, columns, tally = len(index), self.columns, self._tally
        x, y, weight = np.zeros((count, len(columns))), np.empty(count), np.empty(count)
        tally[k.WRITTEN] = 0
        place, dropped, following = 0, [], None
        while following is None:
            plan = self.plan_for(rows)
            place = self._run(plan, rows, index, place, mode, x, y, weight)
            if place == count:
                break
            row, culprit = int(index[place]), int(tally[k.CULPRIT])
            asked = np.flatnonzero(plan.slots[:, k.ASKED]).tolist()
            plan.slots[:, k.ASKED] = 0
            if culprit >= 0:
                kind = int(plan.slots[culprit, k.KIND])
                rejected.append((row, *explain(rows, row, plan.fields[culprit], kind, self._limit)))
                dropped.append(place)
                place, mode = place + 1, k.ASK
            else:
                following = self._observe(plan, rows, row, asked)
                mode = k.RESUME
        if place < count or dropped:
            kept = place - len(dropped)
            index, x, y, weight = np.delete(index[:place], dropped), x[:kept], y[:kept], weight[:kept]
            if 2 * kept < count:
                x = x.copy()  # Frees the room that was not used.
        return Segment(index, x, y, weight, extend, columns), place, following

    def _observe(self, plan: Plan, rows: Rows, row: int, slots: list[int]) -> Extend | None:
        schema, learned = self._schema, int(self._tally[k.LEARNED])
        self._fields, self._packed_known = [], b""
        added = schema.observe(rows, row, [plan.fields[slot] for slot in slots], learned)
        self._tally[k.OVERFLOWED] += schema.turned_away
        if plan.changes == schema.changes:
            plan.follow(slots)
        if not added and not schema.refilled:
            return None
        self._follow_terms()
        return backfill(schema, added, learned)

    def _follow_terms(self) -> None:
        self.columns = _describe(self._schema.known)
        self.names = [term.name for term in self.terms]
        self._raw_map: Floats | None = None

    def peek(self, rows: Rows, index: Ints) -> Floats:
        """The terms of these rows, for a prediction. It needs no target and changes nothing."""
        x, unused = np.zeros((len(index), len(self.columns))), np.empty(len(index))
        self._tally[k.WRITTEN] = 0
        self._run(self.plan_for(rows), rows, index, 0, k.PEEK, x, unused, unused)
        return x

    def plan_for(self, rows: Rows) -> Plan:
        plan = self._plan
        if (
            plan is None
            or plan.changes != self._schema.changes
            or not (plan.names is rows.names or plan.bind(rows))
        ):
            plan = self._plan = Plan(self._schema, rows)
        return plan

    def tables(self, plan: Plan) -> k.Tables:
        return k.Tables(plan.slots, plan.fills, plan.levels, plan.products, self._limit, self._tally)

    def _run(self, plan: Plan, rows: Rows, index: Ints, start: int, mode: int, *out: Floats) -> int:
        hashes = rows.hashes(plan.labelled)
        return k.encode_rows(rows.numbers, hashes, index, start, mode, self.tables(plan), *out)

    def to_raw(self) -> Floats | None:
        """The map from [intercept, inner coefficients] to raw ones; None when they are the same."""
        if self._raw_map is None and self._schema.settings.degree > 1 and any(map(is_product, self.terms)):
            origins = {name: used.fill for name, used in self._schema.known.used.items()}
            self._raw_map = raw_map(self.terms, origins)
        return self._raw_map

    def state(self) -> dict[str, Any]:
        self._packed_known = self._packed_known or msgspec.msgpack.encode(self._schema.known)
        return {"known": self._packed_known} | {
            name: self._tally.item(at) for name, at in _SAVED_COUNTS.items()
        }

    @classmethod
    def restore(cls, settings: ModelSettings, state: dict[str, Any]) -> Self:
        encoder = cls(settings, msgspec.msgpack.decode(state["known"], type=Known))
        for name, at in _SAVED_COUNTS.items():
            encoder._tally[at] = state.get(name, 0)
        return encoder


def _describe(known: Known) -> tuple[Column, ...]:
    indicators = {term.field: place for place, term in enumerate(known.terms) if term.kind == "missing"}

    def column(term: Term) -> Column:
        if term.kind != "number" or is_product(term) or (name := term.factors[0].field) not in indicators:
            return Column(term.kind != "number", -1)
        return Column(False, indicators[name], known.used[name].fill)

    return tuple(map(column, known.terms))
