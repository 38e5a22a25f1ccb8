"""The names of the fields that learned rows have had, whether or not a model uses them."""

from collections.abc import Iterable

import numpy as np

from stream_lr.arrays import Ints
from stream_lr.rows.cells import MAX_FIELDS
from stream_lr.rows.columns import Rows
from stream_lr.scoring.message import Message
from stream_lr.scoring.spelling import lookalikes


class Seen:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = dict.fromkeys(names)  # By first row and then by name, so that batches play no part.

    def add(self, rows: Rows, learned: Iterable[Ints]) -> None:
        if len(self.names) == MAX_FIELDS or rows.position.keys() <= self.names.keys():
            return
        index = np.sort(np.concatenate([np.empty(0, np.int64), *learned]), kind="stable")
        for part in (index[:1], index[1:]):  # The first row mostly has them all, which spares the rest.
            new = sorted(rows.position.keys() - self.names.keys())
            columns = np.array([rows.position[name] for name in new], np.int64)
            filled = ~np.isnan(rows.numbers[part[:, None], columns])
            firsts = sorted((filled[:, at].argmax(), new[at]) for at in np.flatnonzero(filled.any(axis=0)))
            self.names |= {name: None for _, name in firsts[: MAX_FIELDS - len(self.names)]}

    def mark(self, messages: list[Message]) -> list[Message]:
        """Tell readers which of the names they could take for misspellings."""
        names = tuple(self.names)
        for message in messages:
            pairs = lookalikes(names, tuple(field.input for field in message.fields))
            message.lookalikes = sorted({name for name, _ in pairs}) or None
        return messages
