"""Makes batches of a CSV file's or a sheet's rows, without the notes and totals that surround them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow.compute as pc

from stream_lr.arrays import Floats, Ints
from stream_lr.errors import StreamLRError
from stream_lr.formats.files.blocks import Block, Mask, Texts, all_plain_numbers, plain_numbers
from stream_lr.formats.files.header import Header
from stream_lr.formats.files.separators import DecimalMarks, Numerals, holds_amounts, without_accounting
from stream_lr.formats.files.totals import Totals
from stream_lr.rows.arrow import as_arrow, cells_of, matching
from stream_lr.rows.batch import Batch, Chunk, Reason, Rejection
from stream_lr.rows.cells import MAX_FIELDS, MAX_TEXT, TEXT, clean, read_number
from stream_lr.rows.columns import Cells, Labels, rows_from_cells
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate, may_hold_numbers, named_fields

_EXAMPLES = 5
_TOTALS = "Left out as totals or other summaries of %s: %s."
_NOTES = "Left out as notes or units in %s: %s."
_DOUBTFUL = "Kept as rows of %s, since they are named like totals but do not add up: %s."
_PADDED = "Shorter than the header of %s, so read with their last cells empty: %s."


class Table:
    def __init__(
        self,
        header: Header,
        settings: ModelSettings,
        decimal: str | None,
        delimiter: str,
        file: str,
        warn: Callable[[str], None],
    ) -> None:
        self._names, self._marks, self._file = header.names, DecimalMarks(decimal, delimiter, file), file
        self._places, self._warn = _named_columns(header, settings, file, warn), warn
        self._numeric = {name: at for name, at in self._places.items() if may_hold_numbers(name, settings)}
        self._totals = Totals(len(header.names))
        self._has_rows = False
        self._plain: list[int] = []
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, list[int]] = defaultdict(list)

    def chunks(self, blocks: Iterable[Block]) -> Iterator[Chunk]:
        yield from map(self._chunk, blocks)
        self._tell(_DOUBTFUL, np.array(self._totals.doubtful, np.int64))
        for sentence, count in (+self._counts).items():
            more = f" and {count - _EXAMPLES:,} more" * (count > _EXAMPLES)
            lines = ", ".join(map(str, self._examples[sentence]))
            self._warn(sentence % (self._file, f"line{'s' * (count > 1)} {lines}{more}"))

    def _tell(self, sentence: str, lines: Ints) -> None:
        self._counts[sentence] += len(lines)
        self._examples[sentence] = [*self._examples[sentence], *lines[:_EXAMPLES].tolist()][:_EXAMPLES]

    def _chunk(self, block: Block) -> Chunk:
        texts, numbers, values = self._read(block)
        has_number = np.asarray((is_number := values > TEXT).any(0))
        is_numeric = _counts(is_number) > _counts((values == TEXT) & has_number)
        passed = self._headers_and_notes(block, values, has_number, is_numeric)
        totals = self._totals.find(block, values, has_number & ~passed)
        self._tell(_TOTALS, block.lines[totals])
        passed |= totals
        ragged = self._short_rows(block, values, ~passed, is_numeric)
        keep = ~passed & ~np.isin(block.lines, [rejection.origin for rejection in ragged])
        self._has_rows |= bool(has_number.any())

        def kept(cells: Texts) -> Texts:
            return cells if keep.all() else cells.filter(as_arrow(keep))

        def spell(place: int) -> Labels:
            return cells_of(kept(texts[place])).spell()

        def as_written() -> list[dict[str, object]]:
            columns = [kept(block.columns[place]).to_pylist() for place in self._places.values()]
            return [dict(zip(self._places, row, strict=True)) for row in zip(*columns, strict=True)]

        chosen = slice(None) if keep.all() else keep
        cells = [Cells(numbers[place][chosen], partial(spell, place)) for place in self._places.values()]
        rows = rows_from_cells(list(self._places), cells, int(keep.sum()))
        batch = Batch(rows, block.lines[keep], sorted([*block.rejections, *ragged]))
        return Chunk(batch, as_written, block.lines[passed].tolist())

    def _plain_numbers(self, block: Block) -> list[Floats | None]:
        """The columns that were full of them in the last block are tried together."""
        together = all_plain_numbers([block.columns[at] for at in self._plain]) if self._plain else None
        found = {} if together is None else dict(zip(self._plain, together, strict=True))
        plain = [found[at] if at in found else plain_numbers(cells) for at, cells in enumerate(block.columns)]
        if together is None:
            self._plain = [at for at, it in enumerate(plain) if it is not None and np.isfinite(it).all()]
        return plain

    def _read(self, block: Block) -> tuple[list[Texts], list[Floats], Floats]:
        """Each column with its numbers in plain form, what its cells read as, and the same without units."""
        texts, plain = list(block.columns), self._plain_numbers(block)
        numerals = {}
        for name, at in self._numeric.items():
            if plain[at] is None:
                texts[at] = without_accounting(texts[at])
            if quick := self._marks.with_points(name, texts[at]):
                texts[at], plain[at] = quick
            elif plain[at] is not None or name in self._marks.used or holds_amounts(texts[at]):
                typed = None if block.typed is None else block.typed[at]
                numerals[name] = Numerals.of(texts[at], typed, plain[at] is not None)
        settled = {self._places[name]: it for name, it in self._marks.rewrite(numerals, block.lines).items()}
        for at, column in settled.items():
            if column.cells is not texts[at]:
                texts[at], plain[at] = column.cells, plain_numbers(column.cells)
        numbers = [
            cells_of(cells).numbers if it is None else it for cells, it in zip(texts, plain, strict=True)
        ]
        values = [settled[at].amounts(it) if at in settled else it for at, it in enumerate(numbers)]
        return texts, numbers, np.array(values)

    def _headers_and_notes(self, block: Block, values: Floats, has_number: Mask, is_numeric: Mask) -> Mask:
        """Blank rows, the header again, and lines of words above the first numbers or below the last."""
        passed, words = np.zeros(len(has_number), bool), values == TEXT
        if has_number.all() and not words.any():
            return passed
        names = [name for name in self._names if name]
        is_wordy = words[is_numeric].any(0) & ~has_number
        numbered = block.lines[has_number]
        probe = max(self._places, key=lambda name: read_number(name) == TEXT)
        suspects = is_wordy | (matching(block.columns[self._places[probe]], re.escape(probe)) & words.any(0))
        for row in np.flatnonzero(suspects).tolist():
            # A file that was appended brings its byte-order mark along.
            cells = [clean(column[row].as_py()).lstrip("\ufeff# ") for column in block.columns]
            cells = [cell.strip('"') for cell in cells if cell]
            passed[row] = cells == [name.lstrip("# ") for name in names]
            at = int(np.searchsorted(numbered, block.lines[row]))
            around = (numbered[max(0, at - 1) : at + 2] - block.lines[row]).tolist()
            heads_rows = around[1:] == [1, 2] and around[0] < -1 and ":" not in "".join(cells)
            is_header = len(set(cells) & set(names)) > 1 or (heads_rows and 1 < len(set(cells)) == len(cells))
            if is_wordy[row] and is_header and not passed[row]:
                raise StreamLRError(
                    f"Line {block.lines[row]} of {self._file} begins another table, with the columns "
                    f"{', '.join(cells)[:80]!r}; give each table a file or a sheet of its own."
                )
        if has_number.all():
            return passed
        passed |= ~np.any([matching(column, r"\S") for column in block.columns], 0)
        if len(numbered):
            is_outside = (block.lines < numbered[0]) & (not self._has_rows)
            is_outside |= (block.lines > numbered[-1]) & block.is_last
            notes = is_outside & ~passed & (is_wordy | (words.sum(0) == 1) & (len(names) > 2))
            for at in np.flatnonzero(~is_numeric).tolist():  # A category's level shows a real row.
                levels = block.columns[at].filter(as_arrow(has_number & words[at]))
                notes &= ~np.array(pc.is_in(block.columns[at], levels).to_pylist(), bool)
            self._tell(_NOTES, block.lines[notes])
            passed |= notes
        return passed

    def _short_rows(self, block: Block, values: Floats, rows: Mask, is_numeric: Mask) -> list[Rejection]:
        """Spreadsheets leave off empty cells at the end. But a row may also have lost one further left."""
        named = max(self._places.values()) + 1
        if block.widths is None or not (is_short := rows & (block.widths < named)).any():
            return []
        is_absent = np.arange(len(values))[:, None] >= block.widths
        numbered = rows & (values > TEXT).any(0)
        is_often_absent = (is_absent & numbered).sum(1) >= max(3, numbered.sum() / 200)
        may_be_empty = ~is_numeric | is_often_absent | (np.isnan(values) & ~is_absent & numbered).any(1)
        has_words, has_numbers = (
            (kind & ~is_short & rows).any(1) for kind in (values == TEXT, values > TEXT)
        )
        is_misplaced = (values == TEXT) & (is_numeric & ~has_words)[:, None]
        is_misplaced |= (values > TEXT) & (~is_numeric & ~has_numbers)[:, None]
        is_ragged = is_short & (is_misplaced | is_absent & ~may_be_empty[:, None])[:named].any(0)
        self._tell(_PADDED, block.lines[is_short & ~is_ragged & is_absent[is_numeric].any(0)])
        return [
            Rejection(line, Reason.MALFORMED, f"it has {width} cells where the header has {named}")
            for line, width in zip(block.lines[is_ragged].tolist(), block.widths[is_ragged], strict=True)
        ]


def _counts(marks: Mask) -> Ints:
    """For each column. With an axis, numpy counts ten times as slowly."""
    return np.array(list(map(np.count_nonzero, marks)))


def _named_columns(
    header: Header, settings: ModelSettings, file: str, warn: Callable[[str], None]
) -> dict[str, int]:
    if header.is_absent:
        raise StreamLRError(f"{file} has no header; add a first row with the fields' names.")
    if len(header.names) > MAX_FIELDS:
        raise StreamLRError(f"{file} has more than {MAX_FIELDS:,} columns; keep only those that you need.")
    if header.passed:
        warn(f"The header of {file} is on line {header.line}; the numbers above it are left out.")
    places: dict[str, int] = {}
    for place, name in enumerate(header.names):
        if not name:
            if any(header.names[place:]):
                warn(f"Column {place + 1} of {file} has no name, so it is left out.")
        elif len(name) > MAX_TEXT:
            raise StreamLRError(
                f"Column {place + 1} of {file} has a name of over {MAX_TEXT} characters; shorten it."
            )
        elif places.setdefault(name, place) != place and (
            is_candidate(name, settings) or name in named_fields(settings)
        ):
            raise StreamLRError(f"{file} has two columns named {name!r}; rename one of them.")
    return places
