"""Reading a file for a command: the progress bar, and the account of rows that could not be used."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from stream_lr.cli.terminal.screen import progress_bar
from stream_lr.cli.text import count
from stream_lr.features.diagnosis import Survey, Tally, near_spellings
from stream_lr.formats.files.reader import FileReader
from stream_lr.rows.batch import Batch
from stream_lr.rows.columns import Rows
from stream_lr.scoring.message import Message
from stream_lr.settings.commands import FileSettings
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

_PATIENCE_ROWS = 100_000


def label(path: str) -> str:
    return "standard input" if path == "-" else path


def warn_all(sentences: list[str]) -> list[str]:
    for sentence in sentences:
        log.warning("%s", sentence)
    return sentences


def absent_fields(needed: Iterable[str], seen: Collection[str], path: str, verb: str = "scored") -> list[str]:
    """A sentence for each field of a model that a file lacks."""
    found = []
    for name in needed:
        if name not in seen:
            hint = "".join(f" Is it {near!r}?" for near in near_spellings(name, seen)[:1])
            found.append(
                f"{label(path)} has no field {name!r}, so it was {verb} as missing in every row.{hint}"
            )
    return found


def rejected_rows(tally: Tally, path: str, verb: str = "Rejected") -> list[str]:
    """A sentence for each reason."""
    found = []
    for reason, total in tally.counts.most_common():
        first = tally.first[reason]
        rows = ", ".join(str(rejection.origin) for rejection in first) + ", …" * (total > len(first))
        where = f"{'row' if total == 1 else 'rows'} {rows}"
        found.append(f"{verb} {count(total, 'row')} of {label(path)} ({reason}; {where}): {first[0].detail}.")
    return found


class Reading:
    """A file that is being learned from. Whoever takes its batches adds each to the survey."""

    def __init__(self, path: str, model: ModelSettings, file: FileSettings) -> None:
        self.survey = Survey(model)
        self.path = path
        self._reader = FileReader(path, model, file)
        # The first batch is read now, so that a wrong path or format is told before any long work.
        batches = iter(self._reader)
        self._batches = chain(list(islice(batches, 1)), batches)
        self._seen: dict[str, None] = {}

    def first(self, count: int) -> list[Rows]:
        """At least so many rows, if there are that many. They are still to come in `batches`."""
        ahead = []
        while count > 0 and (batch := next(self._batches, None)):
            ahead.append(batch)
            count -= len(batch.rows)
        self._batches = chain(ahead, self._batches)
        return [batch.rows for batch in ahead]

    def batches(self) -> Iterator[Batch]:
        rows = 0
        with progress_bar(label(self.path)) as advance:
            for batch in self._batches:
                self._seen |= dict.fromkeys(batch.rows.names)
                yield batch
                before, rows = rows, rows + len(batch.rows) + len(batch.rejections)
                # Good rows may still come, but an endless pipe should not keep the cause to its end.
                if not self.survey.used and before < _PATIENCE_ROWS <= rows:
                    log.warning("%s Reading on.", self.survey.nothing_learned())
                advance(rows, self._reader.progress())

    def warn(self, messages: Sequence[Message]) -> list[str]:
        """Log, and return, what of the file is not in these models."""
        sentences = rejected_rows(self.survey.rejected, self.path)
        if self.survey.used:
            fields = dict.fromkeys(field.input for message in messages for field in message.fields)
            sentences += [
                *absent_fields(fields, self._seen, self.path, "learned"),
                *self.survey.absent_fields(),
                *filter(None, [self.survey.unused_fields(messages)]),
            ]
        return self._reader.remarks + warn_all(sentences)

    def warn_of_test(self, message: Message) -> list[str]:
        """Log, and return, what of the file could not be scored as it should."""
        absent = absent_fields({field.input: None for field in message.fields}, self._seen, self.path)
        return self._reader.remarks + warn_all(rejected_rows(self.survey.rejected, self.path) + absent)
