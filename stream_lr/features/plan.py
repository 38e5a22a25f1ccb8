"""A schema laid over the columns of some rows, as the tables that the kernel reads."""

from collections.abc import Iterable

import numpy as np

from stream_lr.features.known import Used
from stream_lr.features.powers import is_product
from stream_lr.features.schema import Schema
from stream_lr.kernels import encoding as k
from stream_lr.rows.columns import Rows

_KINDS = {"number": k.NUMBER, "ordinal": k.ORDINAL, "category": k.CATEGORY}
_WITH_LABELS = (k.ORDINAL, k.CATEGORY, k.CANDIDATE, k.UNSEEN_ORDINAL)
_WEIGHT_SLOT = 1


class Plan:
    """Good for as long as `changes` is the schema's, on rows with these `names`."""

    def __init__(self, schema: Schema, rows: Rows) -> None:
        self.names, self.changes = rows.names, schema.changes
        self.fields: list[str] = []  # The name of each slot.
        self._schema = schema
        self._slots: list[list[int]] = []
        self._fills: list[float] = []
        self._levels: list[tuple[int, int]] = []
        self._lay_out(rows)
        self.slots = np.array(self._slots, np.int64)
        self.fills = np.array(self._fills)
        self.levels = np.array(self._levels, np.int64).reshape(-1, 2)
        self.products = np.array(self._factors(), np.int64).reshape(-1, 2)
        # A candidate with numbers is asked about at every cell, so it needs no labels.
        numeric = {name for name, candidate in schema.known.candidates.items() if candidate.numbers}
        kinds = [slot[k.KIND] for slot in self._slots]
        self._with_labels = [
            at for at, kind in enumerate(kinds) if kind in _WITH_LABELS and self.fields[at] not in numeric
        ]
        self._covered = {*self.fields[_WEIGHT_SLOT + 1 :], *rows.names}
        del self._slots, self._fills, self._levels
        self.bind(rows)
        self.follow(at for at, kind in enumerate(kinds) if kind == k.CANDIDATE)

    def bind(self, rows: Rows) -> bool:
        """Point the slots at the columns of other rows, unless those bring new fields."""
        if not self._covered.issuperset(rows.names):
            return False
        sources = [rows.position.get(name, k.ABSENT) for name in self.fields]
        if self._schema.settings.weight is None:
            sources[_WEIGHT_SLOT] = k.UNWEIGHTED
        self.slots[:, k.SOURCE] = sources
        self.names = rows.names
        self.labelled = frozenset(sources[slot] for slot in self._with_labels) - {k.ABSENT}
        return True

    def follow(self, slots: Iterable[int]) -> None:
        """Candidates and unsettled fills change with nearly every cell: too often for a new plan."""
        known = self._schema.known
        for slot in slots:
            name = self.fields[slot]
            if candidate := known.candidates.get(name):
                alerts = k.ON_VALUE | k.CHECK_FORMAT | k.CHECK_SIZE * candidate.may_be_number
                self.slots[slot, k.EXPECTED : k.ALERTS + 1] = (
                    hash(candidate.current),
                    candidate.next_look(),
                    alerts,
                )
            elif used := known.used.get(name):
                self.fills[slot], self.slots[slot, k.ALERTS] = used.fill, self._alerts(used)

    def _lay_out(self, rows: Rows) -> None:
        """Slots are in an order that the order of the fields in a record has no part in."""
        schema, known, settings = self._schema, self._schema.known, self._schema.settings
        self._add(settings.target, k.TARGET)
        self._add(settings.weight or "", k.WEIGHT)
        place = {
            (term.kind, term.field if term.field is not None else term.factors[0].field, term.level): column
            for column, term in enumerate(known.terms)
            if not is_product(term)
        }
        for name, used in known.used.items():
            slot = self._add(name, _KINDS[used.kind], used.fill)
            slot[k.TERM] = place.get(("number", name, None), -1)
            slot[k.INDICATOR] = place.get(("missing", name, None), -1)
            slot[k.ALERTS] = self._alerts(used)
            slot[k.FIRST] = len(self._levels)
            self._levels += sorted(
                (hash(level), rank if used.kind == "ordinal" else place.get(("level", name, level), -1))
                for rank, level in enumerate(used.levels)
            )
            slot[k.LAST] = len(self._levels)
        for name in known.candidates:
            self._add(name, k.CANDIDATE)
        for name in sorted(rows.position.keys() - known.used.keys() - known.candidates.keys()):
            if schema.is_wanted(name):
                self._add_unseen(name)

    def _add(self, name: str, kind: int, fill: float = 0.0) -> list[int]:
        slot = [0] * k.SLOT_WIDTH
        slot[k.KIND] = kind
        self._slots.append(slot)
        self._fills.append(fill)
        self.fields.append(name)
        return slot

    def _add_unseen(self, name: str) -> None:
        schema = self._schema
        if schema.room <= 0:
            self._add(name, k.OVERFLOW)
        else:
            checks = 0 if schema.is_declared(name) else k.CHECK_FORMAT | k.CHECK_SIZE
            self._add(name, k.UNSEEN_ORDINAL if name in schema.ordinals else k.UNSEEN)[k.ALERTS] = (
                k.ON_VALUE | checks
            )

    def _alerts(self, used: Used) -> int:
        schema = self._schema
        alerts = k.ON_MISSING * (schema.room > 0 and not used.has_indicator) | k.ON_STRAY * (not used.strayed)
        if used.kind == "number":
            settling = k.ON_VALUE * (used.firsts is not None)
            return alerts | settling | k.CHECK_FORMAT | k.CHECK_SIZE
        return alerts | k.ON_VALUE * (schema.room > 0 and len(used.levels) < schema.settings.max_levels)

    def _factors(self) -> list[tuple[int, int]]:
        slot_of = {name: slot for slot, name in enumerate(self.fields)}
        return [
            (column, slot_of[factor.field])
            for column, term in enumerate(self._schema.known.terms)
            if is_product(term)
            for factor in term.factors
            for _ in range(factor.power)
        ]
