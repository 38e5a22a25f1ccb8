"""A short cut for `Model.predict`: a sum over a dict's numbers and known levels, to the same bits."""

from collections.abc import Mapping, Sequence
from typing import Any

from stream_lr.rows.cells import NUMBER_TYPES, SCALAR_TYPES, are_plain_names, read_label, read_number
from stream_lr.scoring.terms import Factor, Field

_MOST_LAYOUTS = 32
_HARMLESS = SCALAR_TYPES | NUMBER_TYPES  # In a field that the model does not use.


class QuickSum:
    def __init__(
        self,
        fields: Sequence[Field],
        effects: Mapping[str, Mapping[str | None, float]],
        products: Sequence[tuple[float, tuple[Factor, ...]]],
    ) -> None:
        """It fits only a model with no terms but levels and its numbers themselves."""
        self._inputs = {field.name for field in fields}
        self._slopes = [(factors[0].field, coefficient) for coefficient, factors in products]
        self._coded = [(it.name, it.missing) for it in fields if it.kind == "number" and it.missing]
        self._levels = [(it.name, _by_text(it, effects[it.name])) for it in fields if it.kind == "category"]
        self._others: dict[tuple[Any, ...], tuple[str, ...] | None] = {}  # By a row's names, the unused.

    @staticmethod
    def fits(fields: Sequence[Field], products: Sequence[tuple[float, tuple[Factor, ...]]]) -> bool:
        numbers = [(Factor(field.name),) for field in fields if field.kind == "number"]
        is_plain = not any(field.source or field.origin or field.kind == "ordinal" for field in fields)
        return is_plain and {factors for _, factors in products} == set(numbers)

    def add(self, total: float, row: dict[Any, Any]) -> float | None:
        """The intercept plus the row's terms; None if a name or a cell needs a closer look."""
        try:
            others = self._others[tuple(row)]
        except KeyError:
            others = self._unused(tuple(row))
        if others is None:
            return None
        for name in others:
            if type(row[name]) not in _HARMLESS:
                return None
        for name, effects in self._levels:
            if type(cell := row[name]) in NUMBER_TYPES:
                cell = read_label(cell)
            if type(cell) is not str or cell not in effects:
                return None
            total += effects[cell]
        for name, slope in self._slopes:
            if type(cell := row[name]) is not float:
                if type(cell) not in NUMBER_TYPES:
                    return None
                cell = float(read_number(cell))
            total += slope * cell
        for name, codes in self._coded:
            if read_number(row[name]) in codes:
                return None
        return total if total - total == 0 else None  # Or some cell was not finite.

    def _unused(self, names: tuple[Any, ...]) -> tuple[str, ...] | None:
        """A row that has a value in every field of the model has misspelt none."""
        is_plain = are_plain_names(names) and self._inputs.issubset(names) and self._inputs
        others = tuple(name for name in names if name not in self._inputs)
        if len(self._others) >= _MOST_LAYOUTS:
            self._others = {}
        self._others[names] = found = others if is_plain else None
        return found


def _by_text(field: Field, effects: Mapping[str | None, float]) -> dict[str, float]:
    """The levels that are written as they are read, and that no code could be."""
    return {
        level: effects.get(level, 0.0)
        for level in field.levels
        if level == read_label(level) and (number := read_number(level)) == number
        if level not in field.missing and number not in field.missing
    }
