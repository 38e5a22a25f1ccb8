"""Tells a sheet's totals, subtotals and averages from rows that only have such a name."""

from collections import Counter
from itertools import compress

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.formats.files.blocks import Block, Mask
from stream_lr.rows.arrow import matching
from stream_lr.rows.cells import TEXT

_TOTAL = (
    r"(?:sub|sous|grand)?-?tota(?:l|ls|le|les|lt|al|ux)|(?:zwischen|gesamt|del)?sum(?:me|ma|a)?|somme|soma|"
    r"(?:gesamt|teil)?ergebnis|(?:ins)?gesamt|result|razem|celkem|toplam|yhteensä|i alt|итого?|всего|"
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|среднее"
)
_OTHER = r"all|overall|m[eé]dian?|min|max|minimum|maximum|count|anzahl|sd|std\.? ?(?:dev)?|standard deviation"
_LABEL = (
    rf"(?i)^[ *]*(?:(?:{_TOTAL})(?:[ :.(*].*)?|(?:.* (?:{_TOTAL})|{_OTHER})[ :.*]*)$"
    "|(?:[合小总總][計计]|平均|합계)$"
)
_REMARK = r"^\s*(?:[*†©]|#\s|\pL[^:]*:(?:\s|$))"
_FOOT = 8  # The last rows, where a summary needs no label.
_LEVEL = 3  # A label that has been a row's this much more often than a summary's is a category's level.

Label = tuple[int, str]  # Its column and text.


class Totals:
    def __init__(self, width: int) -> None:
        self.doubtful: list[int] = []  # The lines at the table's ends that were kept in spite of their label.
        self._table = np.zeros((2, width))  # Each column's count and sum.
        self._group = np.zeros((2, width))  # The same since the summary before.
        self._is_after_summary = False
        self._as_rows: Counter[Label] = Counter()

    @np.errstate(all="ignore")
    def find(self, block: Block, values: Floats, rows: Mask) -> Mask:
        """The summaries among these rows of a block, whose `values` are columns × rows."""
        found, places, start = np.zeros(len(rows), bool), np.flatnonzero(rows), 0
        is_filled = (2 * np.count_nonzero(np.isnan(column)) <= len(rows) for column in values)
        first = next(compress(range(len(values)), is_filled), 0)  # A table may begin in column B.
        labels = _labels(block, values, rows, first)
        ends = [*places[: not self._table.any()].tolist(), *places[-_FOOT:].tolist() * block.is_last]
        repeats = Counter(labels.values())
        unique = {row for row, it in labels.items() if it[1] and repeats[it] == 1 and not self._as_rows[it]}
        if labels or ends:
            is_ordinary = rows.copy()
            is_ordinary[[row for row, it in labels.items() if it[1] or row in ends[-2:]]] = False
            ordinary = _Ordinary(values if is_ordinary.all() else values[:, is_ordinary])
            gaps = places[1:][np.diff(block.lines[rows]) > 1]
            remarks = np.flatnonzero(matching(block.columns[first], _REMARK) & rows)
        for row in sorted({*labels, *ends}):
            label = labels.get(row)
            if label and self._as_rows[label] >= _LEVEL and row not in ends:
                continue
            self._add(values[:, start:row], rows[start:row])
            is_apart = self._is_after_summary or {row, row + 1} <= unique
            is_apart |= row in ends and row in gaps and 3 * len(gaps) <= len(places)
            is_remark = row in ends and row in remarks and len(remarks) <= min(_FOOT, len(places) // 3)
            below = (it in labels or np.isnan(values[first:, it]).any() for it in ends if it > row)
            is_outermost = row in ends and (row == places[0] or all(below))
            signs = is_apart + (row in unique or is_remark) + is_outermost
            # In a series that doubles, each row is nearly the sum of those above it.
            doubles = not label and np.isclose(values[:, row], 2 * values[:, row - 1], 0.02).sum() > 1
            if not doubles and self._is_summary(values[:, row], label, ordinary, signs):
                found[row] = self._is_after_summary = True
            elif row in unique and is_outermost:
                self.doubtful.append(int(block.lines[row]))
            if label:
                self._as_rows[label] += -1 if found[row] else 1
            start = row + int(found[row])
        self._add(values[:, start:], rows[start:])
        return found

    def _add(self, values: Floats, rows: Mask) -> None:
        if rows.any():
            if self._is_after_summary:
                self._group[:], self._is_after_summary = 0, False
            known = np.isfinite(values) & rows
            is_full = known.all()  # As a rule, and sums with a mask are several times slower.
            counts = np.full(len(values), len(rows)) if is_full else known.sum(1)
            tally = counts, values.sum(1, where=is_full or known)
            self._table += tally
            self._group += tally

    def _is_summary(self, row: Floats, label: Label | None, ordinary: "_Ordinary", signs: int) -> bool:
        """Adding up is enough. Else it takes three signs: a firm may be Total, and a grade Average."""
        known = np.isfinite(row)
        # Half of the last place shown.
        rounding = 0.5 * np.select([row.round(k) == row for k in range(6)], [0.1**k for k in range(6)], 1e-6)
        agrees = False
        for count, total in (self._table, self._group):
            sums = (abs(row - total) <= rounding + 1e-3 * abs(total)) & (count > 1)
            means = abs(row - total / count) <= 2 * rounding + 1e-6 * abs(row)
            # Small whole numbers often agree by chance, but hardly in three columns.
            added, least = sums & ~means, 200 * rounding
            added &= abs(row) > np.where((count < 5) & (added.sum() < 3), least, np.minimum(least, 1))
            telling = means & (200 * rounding < ordinary.spread)
            if 2 * (sums | means).sum() <= known.sum():
                agrees |= bool(label and added.any())
            elif not label:
                if (added & (count >= 5)).sum() > 1 and (known & ~sums & ~means).sum() <= 1:
                    return True
            elif added.any() or (telling.sum() > 1 and (means == known).all()):
                return True
            else:
                agrees |= bool(telling.any())
        lacks = (np.isnan(row) | (row == TEXT) & ordinary.is_numeric) & ordinary.is_filled
        is_hollow = lacks.any() if label else 2 * lacks.sum() >= max(1, ordinary.is_filled.sum())
        huge = known & (abs(row) > 2 * ordinary.peak) & (ordinary.spread > 0)
        is_huge = label and label[1] and 2 * huge.sum() > known.sum()
        return signs + agrees + bool(is_hollow) + bool(is_huge) >= 3


class _Ordinary:
    """What the rows with no such label are like."""

    def __init__(self, values: Floats) -> None:
        known = np.isfinite(values)
        low, high = values.min(1, where=known, initial=np.inf), values.max(1, where=known, initial=-np.inf)
        self.spread, self.peak = high - low, np.maximum(high, -low)
        self.is_numeric = 2 * known.sum(1) > values.shape[1]
        self.is_filled = np.isnan(values).sum(1) <= values.shape[1] / 20


def _labels(block: Block, values: Floats, rows: Mask, first: int) -> dict[int, Label]:
    """The rows that are named like a total, or whose first cell is empty."""
    labels = dict.fromkeys(np.flatnonzero(np.isnan(values[first]) & rows).tolist(), (first, ""))
    for place in np.flatnonzero((values == TEXT).any(1)).tolist()[::-1]:
        found = np.flatnonzero(matching(block.columns[place], _LABEL) & rows)
        texts = block.columns[place].to_pylist() if len(found) else []
        labels |= {row: (place, texts[row]) for row in found.tolist()}
    return labels
