"""Explains why input gave nothing to learn, and which fields were not as the settings expect."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from stream_lr.features.notices import notices_of
from stream_lr.rows.batch import Batch, Reason, Rejection
from stream_lr.scoring.message import Message
from stream_lr.settings.derived import TIME, time_parts
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate

_KEPT_FIELDS = 20_000
_SHOWN_FIELDS = 20
_EXAMPLES = 5


class Tally:
    """How many rows were rejected for each reason, and the first few of them."""

    def __init__(self) -> None:
        self.counts: Counter[Reason] = Counter()
        self.first: defaultdict[Reason, list[Rejection]] = defaultdict(list)

    def add(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            self.counts[rejection.reason] += 1
            if self.counts[rejection.reason] <= _EXAMPLES:
                self.first[rejection.reason].append(rejection)


class Survey:
    """The fields seen so far, and what became of the rows."""

    def __init__(self, settings: ModelSettings) -> None:
        self.rows = self.used = self.skipped = 0
        self.rejected = Tally()
        self._settings = settings
        self._fields: dict[str, None] = {}
        self._last_names: tuple[str, ...] = ()

    def add(self, batch: Batch, rejections: Sequence[Rejection]) -> None:
        """`rejections` are all of the batch's: the reader's and the learner's."""
        if batch.rows.names is not self._last_names:
            self._last_names = batch.rows.names
            if len(self._fields) < _KEPT_FIELDS:
                self._fields.update(dict.fromkeys(name for name in batch.rows.names if name != TIME))
        self.rows += len(batch.rows)
        self.used += len(batch.rows) + len(batch.rejections) - len(rejections)
        self.skipped += len(batch.skipped)
        self.rejected.add(rejections)

    def nothing_learned(self) -> str:
        """One sentence with the commonest cause and the fields that were seen."""
        counts = self.rejected.counts
        if not counts:
            what = "only tombstones and deletes" if self.skipped else "no rows"
            return f"Nothing could be learned: the input holds {what}."
        [(reason, count)] = counts.most_common(1)
        settings = self._settings
        flag, name = {
            Reason.NO_TARGET: (
                "--formula" if "~" in (settings.formula or "") else "--target",
                settings.target,
            ),
            Reason.BAD_WEIGHT: ("--weight", settings.weight),
            Reason.BAD_TIME: ("--time", settings.time),
            Reason.NO_ID: ("--join-on", settings.join_on),
            Reason.NO_KEY: ("--model-per", settings.model_per),
        }.get(reason, ("", None))
        if absent := self.lacking({flag: name}):
            return f"Nothing could be learned: {absent}."
        cause = f"{count:,} of {counts.total():,} rejected because {self.rejected.first[reason][0].detail}"
        return f"Nothing could be learned: {cause}{self._seen()}."

    def _seen(self) -> str:
        return f"; the fields seen are {listing(self._fields)}" if self._fields else ""

    def lacking(self, named: Mapping[str, str | None]) -> str | None:
        """A clause on the first of these flags whose field no row has had."""
        for flag, name in named.items():
            if name and name not in self._fields:
                cause = f"no row has the field {name!r} that {flag} names{self._suggestion(name)}"
                return cause + self._seen()
        return None

    def absent_fields(self, *, target: bool = False) -> list[str]:
        """A sentence for each field that the settings name and no row has had."""
        settings = self._settings
        ordinals = [ordinal.field for ordinal in settings.ordinal]
        parents = {name[:end] for name in self._fields for end, sign in enumerate(name) if sign == "."}
        named = dict.fromkeys([settings.target] * target, "--target")
        named |= dict.fromkeys(settings.features, "--features")
        named |= dict.fromkeys(settings.categorical, "--categorical") | dict.fromkeys(ordinals, "--ordinal")
        named |= dict.fromkeys(settings.parsed.named if settings.parsed else (), "--formula")
        named |= {valid.field: "--valid" for valid in settings.valid}
        named |= {name: "--ignore" for name in settings.ignore if name not in parents}
        named |= {
            field: "--missing" for entry in settings.missing if (field := entry.rpartition("=")[0].strip())
        }
        subjects = {"--target": "No label has come yet: no record"} if settings.join_on else {}
        return [
            f"{subjects.get(flag, 'No row')} has had the field {name!r} that {flag} names"
            f"{self._suggestion(name)}."
            for name, flag in named.items()
            if name not in self._fields and name not in time_parts(settings.time)
        ]

    def unused_fields(self, messages: Sequence[Message]) -> str | None:
        """A sentence on the candidates that no model has made a term of, and the log has not named."""
        used = {field.input for message in messages for field in message.fields}
        known = used | notices_of(self._settings).left_out
        unused = [name for name in self._fields if name not in known and is_candidate(name, self._settings)]
        if not unused:
            return None
        cap = self._settings.max_terms
        if any(len(message.terms) >= cap for message in messages):
            return (
                f"Not used, with the model full at --max-terms {cap}: {listing(unused)}; "
                "raise it, or choose the fields with --features."
            )
        return f"Not used, being empty or text that is constant or hardly repeats: {listing(unused)}."

    def _suggestion(self, name: str) -> str:
        near = near_spellings(name, self._fields)
        return f" (did you mean {' or '.join(map(repr, near))}?)" if near else ""


def near_spellings(name: str, fields: Iterable[str]) -> list[str]:
    """Fields that differ from a name in case or by a typing slip, or that have it as a part of their path."""
    by_lower = {field.lower(): field for field in fields}
    lower = name.lower()
    related = [
        field for key, field in by_lower.items() if f".{lower}." in f".{key}." or lower.endswith(f".{key}")
    ]
    close = [by_lower[key] for key in difflib.get_close_matches(lower, by_lower, cutoff=0.7)]
    return list(dict.fromkeys(related + close))[:3]


def listing(names: Iterable[str]) -> str:
    first = list(islice(names, _SHOWN_FIELDS + 1))
    shown = ", ".join(repr(name[:60]) for name in first[:_SHOWN_FIELDS])
    return f"{shown} and more" if len(first) > _SHOWN_FIELDS else shown
