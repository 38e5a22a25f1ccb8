"""Reading a file for a command: the progress bar, and the account of rows that could not be used."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from stream_lr.cli.terminal.screen import progress_bar
from stream_lr.cli.text import count
from stream_lr.errors import StreamLRError
from stream_lr.features.diagnosis import Survey, near_spellings
from stream_lr.formats.files.reader import FileReader
from stream_lr.rows.batch import Batch, Reason, Rejection
from stream_lr.scoring.message import Message
from stream_lr.settings.commands import FileSettings
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)

_EXAMPLES = 5
_PATIENCE_ROWS = 100_000


def open_file(path: str, model: ModelSettings, file: FileSettings) -> FileReader:
    return FileReader(path, model, file)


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


class RejectionTally:
    """How many rows were rejected for each reason, and the first few of them."""

    def __init__(self) -> None:
        self._counts: Counter[Reason] = Counter()
        self._first: defaultdict[Reason, list[Rejection]] = defaultdict(list)

    @property
    def total(self) -> int:
        return self._counts.total()

    def add(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            self._counts[rejection.reason] += 1
            if self._counts[rejection.reason] <= _EXAMPLES:
                self._first[rejection.reason].append(rejection)

    def sentences(self, path: str, verb: str = "Rejected") -> list[str]:
        found = []
        for reason, total in self._counts.most_common():
            first = self._first[reason]
            rows = ", ".join(str(rejection.origin) for rejection in first) + (
                ", …" if total > len(first) else ""
            )
            where = f"{'row' if total == 1 else 'rows'} {rows}"
            found.append(
                f"{verb} {count(total, 'row')} of {label(path)} ({reason}; {where}): {first[0].detail}."
            )
        return found


class Reading:
    """A file that is being learned from."""

    def __init__(self, path: str, model: ModelSettings, file: FileSettings) -> None:
        self._path = path
        self._reader = open_file(path, model, file)
        # The first batch is read now, so that a wrong path or format is told before any long work.
        batches = iter(self._reader)
        self._batches = chain(list(islice(batches, 1)), batches)
        self._survey = Survey(model)
        self._tally = RejectionTally()
        self._used = self._skipped = 0
        self._seen: dict[str, None] = {}

    def batches(self) -> Iterator[Batch]:
        rows = 0
        with progress_bar(label(self._path)) as advance:
            for batch in self._batches:
                yield batch
                rows += len(batch.rows) + len(batch.rejections)
                advance(rows, self._reader.progress())

    def account(self, batch: Batch, rejections: Sequence[Rejection], *, used: int) -> None:
        self._survey.add(batch, rejections)
        self._seen |= dict.fromkeys(batch.rows.names)
        self._used += used
        self._skipped += len(batch.skipped)
        # Good rows may still come, but a long file or an endless pipe should not keep the cause to its end.
        if not self._used and self._tally.total < _PATIENCE_ROWS <= self._tally.total + len(rejections):
            log.warning("%s Reading on.", self._survey.nothing_learned())
        self._tally.add(rejections)

    @property
    def gave_nothing(self) -> bool:
        """Whether the file had no rows, or only rejected ones. One of deletes alone has done its job."""
        return not self._used and bool(self._tally.total or not self._skipped)

    def failure(self) -> StreamLRError:
        """For when no row could be used."""
        return StreamLRError(self._survey.nothing_learned())

    def warn(self, messages: Sequence[Message]) -> list[str]:
        """Log, and return, what of the file is not in these models."""
        sentences = self._tally.sentences(self._path)
        if self._used:
            fields = dict.fromkeys(field.name for message in messages for field in message.fields)
            sentences += [
                *absent_fields(fields, self._seen, self._path, "learned"),
                *self._survey.absent_fields(),
                *filter(None, [self._survey.unused_fields(messages)]),
            ]
        return warn_all(sentences)

    def warn_of_test(self, message: Message) -> list[str]:
        """Log, and return, what of the file could not be scored as it should."""
        absent = absent_fields((field.name for field in message.fields), self._seen, self._path)
        return warn_all(self._tally.sentences(self._path) + absent)
