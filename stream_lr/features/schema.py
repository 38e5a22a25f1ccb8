"""Admits fields, levels and terms as rows call for them, up to the caps."""

import math
from itertools import islice

from stream_lr.features.classifier import SETTLING_VALUES, Candidate, Verdict
from stream_lr.features.known import Known, Used
from stream_lr.features.names import level_term, missing_term, number_term
from stream_lr.features.notices import notices_of
from stream_lr.features.powers import monomials
from stream_lr.rows.cells import LARGEST, MAX_TEXT, MISSING, TEXT, read_label, read_number
from stream_lr.rows.columns import Rows
from stream_lr.scoring.terms import Factor, Field, Term
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate, is_named

MAX_UNUSED_FIELDS = 256  # Undecided and left-out fields that a model keeps in mind.
_SUSPECT_AFTER = 32  # Unrepeated values after which the log says that a field is not being used.


class Schema:
    def __init__(self, settings: ModelSettings, known: Known) -> None:
        self.settings = settings
        self.known = known
        self.ordinals = {field: [read_label(level) for level in levels] for field, levels in settings.ordinal}
        self.admitted: dict[str, Candidate] = {}  # The past of the fields that the last row admitted.
        self.refilled: list[str] = []  # The fields whose fill the last row moved, though rows hold it.
        self.turned_away = 0  # The last row's fields that there was no room to keep in mind.
        self.changes = 0  # Grows whenever a plan made from this schema goes out of date.
        self._new: list[Term] = []

    @property
    def room(self) -> int:
        return self.settings.max_terms - len(self.known.terms) - len(self._new)

    @property
    def takes_candidates(self) -> bool:
        return len(self.known.candidates) + len(self.known.left_out) < MAX_UNUSED_FIELDS

    def is_wanted(self, name: str) -> bool:
        return is_candidate(name, self.settings) and name not in self.known.left_out

    def is_declared(self, name: str) -> bool:
        return name in self.ordinals or name in self.settings.categorical

    def fields(self) -> list[Field]:
        return [self._describe(name, used) for name, used in self.known.used.items()]

    def _describe(self, name: str, used: Used) -> Field:
        fill = None if used.kind == "category" else used.fill
        origin = fill if used.kind == "number" and self.settings.degree > 1 else None
        return Field(name, used.kind, fill, origin, tuple(used.levels))

    def observe(self, rows: Rows, row: int, names: list[str], learned: int) -> list[Term]:
        """Take in these fields of a row that follows `learned` others; return the terms that it admits."""
        self.admitted, self.refilled, self.turned_away = {}, [], 0
        settled = self._settled_numbers() if self.settings.degree > 1 else []
        for name in sorted(names):
            column = rows.position.get(name)
            number = MISSING if column is None else float(rows.numbers[row, column])
            used = self.known.used.get(name)
            if used and used.kind == "number" and math.isfinite(number):
                self._settle_fill(name, used, number)
                continue
            label = self._label(rows, row, name, number)
            if used is None and rows.instant(row, name) is not None and not is_named(name, self.settings):
                self._leave_out_time(name)
            elif used is None:
                self._consider(name, label, number, learned)
            elif used.kind == "number":
                self._note_no_number(name, used, number, label)
            else:
                self._update_levels(name, used, label)
        if self.settings.degree > 1 and settled != self._settled_numbers():
            self._add_products()
        added, self._new = sorted(self._new, key=lambda term: term.name), []
        self.known.terms += added
        return added

    def _label(self, rows: Rows, row: int, name: str, number: float) -> str:
        if math.isfinite(number) and name not in self.known.used and self._may_become_a_number(name):
            return read_label(number)  # Asking the rows would spell out the whole column.
        if name not in rows.position or (math.isnan(number) and name not in self.ordinals):
            return ""
        label = rows.label(row, rows.position[name])
        return "" if math.isnan(number) and label not in self.ordinals[name] else label

    def _may_become_a_number(self, name: str) -> bool:
        candidate = self.known.candidates.get(name)
        return candidate.may_be_number if candidate else not self.is_declared(name)

    def _settled_numbers(self) -> list[str]:
        return [
            name for name, used in self.known.used.items() if used.kind == "number" and used.firsts is None
        ]

    def _add(self, term: Term) -> bool:
        self.changes += 1
        if self.room <= 0:
            return False
        self._new.append(term)
        if not self.room:
            self._warn_of_cap(f"The model has reached --max-terms {self.settings.max_terms}")
        return True

    def _add_products(self) -> None:
        present = {term.factors for term in self.known.terms}
        degree = self.settings.degree
        absent = (factors for factors in monomials(self._settled_numbers(), degree) if factors not in present)
        for factors in islice(absent, max(self.room, 0)):
            self._add(number_term(factors, degree))

    def _add_indicator(self, name: str, used: Used) -> None:
        if not used.has_indicator:
            used.has_indicator = self._add(missing_term(name, self.settings.degree))

    def _settle_fill(self, name: str, used: Used, number: float) -> None:
        if used.firsts is not None:
            _take_fill(used, [*used.firsts, number])
            if used.has_indicator:
                self.refilled.append(name)

    def _note_no_number(self, name: str, used: Used, number: float, label: str) -> None:
        self.changes += 1
        self._add_indicator(name, used)
        if number == TEXT:
            cause = f"Field {name!r} is a number, so text such as {label[:40]!r} counts as missing."
            self._note(used, f"{cause} If it is a category, pass --categorical.")

    def _update_levels(self, name: str, used: Used, label: str) -> None:
        if label in used.levels:
            return
        if not label or used.kind == "ordinal":
            self._add_indicator(name, used)
            if label:
                self._note(used, f"Field {name!r} holds {label[:40]!r}; levels not in --ordinal are missing.")
        elif len(label) <= MAX_TEXT and len(used.levels) < self.settings.max_levels:
            # The first level is the reference, and has no term.
            if not used.levels or self._add(level_term(name, label, self.settings.degree)):
                self._check_level(name, used, label)
                used.levels.append(label)
            if len(used.levels) == self.settings.max_levels:
                self._warn_of_cap(f"Field {name!r} has reached --max-levels {self.settings.max_levels}")

    def _consider(self, name: str, label: str, number: float, learned: int) -> None:
        known = self.known
        candidate = known.candidates.get(name)
        if candidate is None:
            if not label:
                return
            if not (self.takes_candidates or math.isfinite(number) or is_named(name, self.settings)):
                self.turned_away += 1
                self._warn_of_cap(f"More than {MAX_UNUSED_FIELDS} fields hold text that is no category")
                return
            candidate = known.candidates[name] = Candidate()
            self.changes += 1
        candidate.observe(learned, label, number)
        if math.isfinite(number) and not candidate.numbers:
            candidate.reconsider(LARGEST ** (1 / self.settings.degree))
        verdict, cause = candidate.judge(
            named=is_named(name, self.settings), max_levels=self.settings.max_levels
        )
        if verdict is Verdict.WAIT and candidate.numbers and not self.takes_candidates:
            verdict = Verdict.NUMBER
        suspect = sum(candidate.levels.values()) == len(candidate.levels) == _SUSPECT_AFTER and bool(label)
        if self.is_declared(name) or verdict in (Verdict.NUMBER, Verdict.CATEGORY):
            del known.candidates[name]
            self._admit(name, candidate, verdict)
        elif verdict is Verdict.LEAVE_OUT:
            del known.candidates[name]
            known.left_out.append(name)
            self.changes += 1
            if not candidate.reported:
                self._warn(f"Field {name!r} is left out: {cause}. To use it, pass --categorical.", name)
        elif suspect and cause:
            candidate.reported = True
            self._warn(f"Field {name!r} is left out while {cause}. To use it, pass --categorical.", name)

    def _leave_out_time(self, name: str) -> None:
        self.known.candidates.pop(name, None)
        self.known.left_out.append(name)
        self.changes += 1
        self._warn(
            f"Field {name!r} is left out: it is a time, by its schema. To use it, pass --features.", name
        )

    def _admit(self, name: str, past: Candidate, verdict: Verdict) -> None:
        self.changes += 1
        if self.room <= 0:
            return
        if name in self.ordinals:
            levels = self.ordinals[name]
            used = Used("ordinal", fill=float((len(levels) - 1) // 2), levels=list(levels))
        elif verdict is Verdict.NUMBER and not self.is_declared(name):
            used = Used("number")
            _take_fill(used, past.numbers)
        else:
            used = Used("category")
        self.known.used[name] = used
        self.admitted[name] = past
        if past.reported:
            self._warn(f"Field {name!r} is used after all, as a {used.kind}, and so are its earlier cells.")
        if used.kind != "category":
            self._add(number_term((Factor(name),), self.settings.degree))
        for label in dict.fromkeys(past.runs + [""] * (past.starts[0] > 0)):
            if used.kind != "number":
                self._update_levels(name, used, label)
            elif not math.isfinite(number := read_number(label)):
                self._note_no_number(name, used, number, label)

    def _check_level(self, name: str, used: Used, label: str) -> None:
        twins = [level for level in used.levels if level.casefold() == label.casefold()]
        if twins:
            self._note(used, f"Field {name!r} holds both {twins[0]!r} and {label!r}, which are two levels.")
        elif math.isfinite(read_number(label)) and not self.is_declared(name):
            self._note(used, f"Field {name!r} began as text, so numbers such as {label!r} are levels of it.")

    def _note(self, used: Used, sentence: str) -> None:
        if not used.strayed:
            used.strayed = True
            self.changes += 1
            self._warn(sentence)

    def _warn_of_cap(self, cap: str) -> None:
        if not self.known.capped:
            self.known.capped = True
            self._warn(f"{cap}; what comes beyond it is left out, and counted as overflowed.")

    def _warn(self, sentence: str, left_out: str | None = None) -> None:
        notices_of(self.settings).warn(sentence, left_out=left_out)


def _take_fill(used: Used, values: list[float]) -> None:
    """The median of the first three values; of two, the smaller in size, as the less likely to be wild."""
    settled = len(values) >= SETTLING_VALUES
    used.fill = (sorted(values)[1] if settled else min(values, key=abs)) + 0.0
    used.firsts = None if settled else values
