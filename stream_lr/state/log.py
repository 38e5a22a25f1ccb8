"""The log's rows: cells as they were read, so that a replay also follows the undecided fields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.learning.saving import State
from stream_lr.rows.batch import BATCH_CELLS
from stream_lr.rows.columns import Labels, Rows, merge_rows, numeric_cells
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_read


class Piece(NamedTuple):
    """Rows without the record bytes behind them. Only the labels that learning has asked for can matter."""

    names: tuple[str, ...]
    numbers: Floats
    labels: dict[int, Labels]

    def rows(self) -> Rows:
        def spell(column: int) -> Labels:
            return self.labels.get(column) or numeric_cells(self.numbers[:, column]).spell()

        return Rows(self.names, self.numbers, spell)

    def where(self, kept: Flags) -> "Piece":
        if kept.all():
            return self
        labels = {column: Labels(codes[kept], texts) for column, (codes, texts) in self.labels.items()}
        return Piece(self.names, self.numbers[kept], labels)

    def of_keys(self, field: str | None, wanted: Callable[[str | None], bool]) -> Flags:
        if field not in self.names:
            return np.full(len(self.numbers), field is None and wanted(None))
        codes, texts = self.rows().labels(self.names.index(field))
        return np.fromiter(map(wanted, texts), np.bool_, len(texts))[codes]

    def state(self, settings: ModelSettings) -> State:
        columns = [column for column, name in enumerate(self.names) if is_read(name, settings)]
        labels = {}
        for place, column in enumerate(columns):
            if column in self.labels:
                codes, texts = self.labels[column]
                used = np.flatnonzero(np.bincount(codes)).tolist()
                distinct: dict[str, int] = {}
                code_of = np.zeros(len(texts), np.min_scalar_type(len(used)))
                code_of[used] = [distinct.setdefault(texts[code], len(distinct)) for code in used]
                labels[place] = code_of[codes], list(distinct)
        names = [self.names[column] for column in columns]
        return {"names": names, "numbers": self.numbers.T[columns], "labels": labels}

    @classmethod
    def restore(cls, state: State) -> "Piece":
        labels = {
            column: Labels(codes.astype(np.int64), texts)
            for column, (codes, texts) in state["labels"].items()
        }
        return cls(tuple(state["names"]), np.ascontiguousarray(state["numbers"].T), labels)


def joined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The same rows in few pieces, since a piece costs far more than a row does."""
    run: list[Piece] = []
    names: set[str] = set()
    count = 0
    for piece in pieces:
        if size := len(piece.numbers):
            names.update(piece.names)
            if run and (count + size) * len(names) > BATCH_CELLS:
                yield _join(run, count)
                run, names, count = [], set(piece.names), 0
            run.append(piece)
            count += size
    if run:
        yield _join(run, count)


def _join(run: Sequence[Piece], count: int) -> Piece:
    if len(run) == 1:
        return run[0]
    rows = merge_rows([piece.rows() for piece in run], np.arange(count))
    spelled = sorted({rows.position[piece.names[column]] for piece in run for column in piece.labels})
    return Piece(rows.names, rows.numbers, {column: rows.labels(column) for column in spelled})
