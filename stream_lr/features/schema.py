"""Admits fields, levels and terms as rows call for them, up to the caps."""

import math
import re
from dataclasses import dataclass, field
from itertools import islice

from stream_lr.features import identifiers
from stream_lr.features.classifier import SETTLING_VALUES, UNREPEATED, YOUNG_ROWS, Candidate, Verdict, oddness
from stream_lr.features.known import Known, Used
from stream_lr.features.names import level_term, missing_term, number_term
from stream_lr.features.notices import notices_of
from stream_lr.features.powers import monomials
from stream_lr.rows.amounts import HEX_OR_HUGE, is_hex, read_amount
from stream_lr.rows.cells import LARGEST, MAX_TEXT, MISSING, TEXT, read_label, read_number
from stream_lr.rows.columns import Rows
from stream_lr.rows.missing import named_codes
from stream_lr.scoring.terms import Factor, Field, Term
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate, is_named

MAX_UNUSED_FIELDS = 256  # Undecided and left-out fields that a model keeps in mind.
_SUSPECT_AFTER = 32  # Unrepeated values after which the log says that a field is not being used.
_CROWDED_TERMS = 128
_YES = re.compile(r"yes|y|x|on|t|checked|[✓✔]", re.IGNORECASE)


@dataclass
class Amendments:
    """What the last row did to the schema that the earlier rows must follow."""

    added: list[Term] = field(default_factory=list)
    admitted: dict[str, Candidate] = field(default_factory=dict)  # Each new field's past.
    refilled: list[str] = field(default_factory=list)  # Fields whose fill moved, though rows hold it.
    unflagged: list[str] = field(default_factory=list)  # Fields whose absence has counted as false so far.
    codes: dict[str, float] = field(default_factory=dict)  # Codes that came to light, also the target's.
    retired: bool = False  # Whether terms were removed.


class Schema:
    def __init__(self, settings: ModelSettings, known: Known) -> None:
        self.settings = settings
        self.known = known
        self.ordinals = {name: [read_label(level) for level in levels] for name, levels in settings.ordinal}
        self._left_out = set(known.left_out)
        self.turned_away = 0  # The last row's fields that there was no room to keep in mind.
        self.changes = 0  # Grows whenever a plan made from this schema goes out of date.
        self._last = Amendments()

    @property
    def room(self) -> int:
        return self.settings.max_terms - len(self.known.terms) - len(self._last.added)

    @property
    def takes_candidates(self) -> bool:
        return self._unused < MAX_UNUSED_FIELDS

    @property
    def _unused(self) -> int:
        return len(self.known.candidates) + len(self.known.left_out)

    @property
    def takes_numbers(self) -> bool:
        """Each new number may get its term, so more of them are kept in mind."""
        return self._unused < MAX_UNUSED_FIELDS + self.settings.max_terms

    def is_wanted(self, name: str) -> bool:
        return is_candidate(name, self.settings) and name not in self._left_out

    def is_declared(self, name: str) -> bool:
        return name in self.ordinals or name in self.settings.categorical

    def fields(self) -> list[Field]:
        return [self._describe(name, used) for name, used in self.known.used.items()]

    def _describe(self, name: str, used: Used) -> Field:
        fill = None if used.kind == "category" else used.fill
        origin = fill if used.kind == "number" and self.settings.degree > 1 else None
        named = () if used.kind == "ordinal" else named_codes(self.settings.missing, name)
        missing = tuple(dict.fromkeys([*named, *used.codes]))
        return Field(
            name, used.kind, fill, origin, tuple(used.levels), used.unit or None, missing, used.is_flag
        )

    def observe(
        self, rows: Rows, row: int, names: list[str], learned: int, codes: dict[str, tuple[float, float]]
    ) -> Amendments:
        """Take in these fields of a row that follows `learned` others.

        `codes` has each field's code that the row brought to light, and one of that field's real values.
        """
        last = self._last = Amendments()
        self.turned_away = 0
        settled = self._settled_numbers() if self.settings.degree > 1 else []
        for name in sorted(names):
            column = rows.position.get(name)
            number = MISSING if column is None else float(rows.numbers[row, column])
            used = self.known.target if name == self.settings.target else self.known.used.get(name)
            if used and used.kind == "number":
                if name in codes:
                    self._add_code(name, used, *codes[name])
                self._update_number(rows, row, name, used, learned)
            elif used:
                self._update_levels(name, used, self._label(rows, row, name, number))
            elif rows.instant(row, name) is not None and not is_named(name, self.settings):
                self._leave_out(name, "it is a time, by its schema", holds_numbers=True)
            else:
                label = self._label(rows, row, name, number)
                self._consider(name, label, TEXT if is_hex(label) else number, learned)
        if self.settings.degree > 1 and settled != self._settled_numbers():
            self._add_products()
        self._last = Amendments()
        last.added.sort(key=lambda term: term.name)
        self.known.terms += last.added
        return last

    def _label(self, rows: Rows, row: int, name: str, number: float) -> str:
        plain = abs(number) <= HEX_OR_HUGE and number != 1  # 1 may be true.
        if plain and name not in self.known.used and self._may_become_a_number(name, number):
            return read_label(number)  # Asking the rows would spell out the whole column.
        if name not in rows.position or (math.isnan(number) and name not in self.ordinals):
            return ""
        label = rows.label(row, rows.position[name])
        return "" if math.isnan(number) and label not in self.ordinals[name] else label

    def _may_become_a_number(self, name: str, number: float) -> bool:
        if candidate := self.known.candidates.get(name):
            return candidate.may_be_number
        return not (self.is_declared(name) or self._identifies(name, number))

    def _identifies(self, name: str, first: float) -> bool:
        return identifiers.is_identifier(name, first) and not is_named(name, self.settings)

    def _settled_numbers(self) -> list[str]:
        return [
            name for name, used in self.known.used.items() if used.kind == "number" and used.firsts is None
        ]

    def _add(self, term: Term) -> bool:
        self.changes += 1
        if self.room <= 0:
            return False
        self._last.added.append(term)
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

    def _update_number(self, rows: Rows, row: int, name: str, used: Used, learned: int) -> None:
        column = rows.position.get(name)
        number = MISSING if column is None else float(rows.numbers[row, column])
        label = rows.label(row, column) if column is not None and abs(number) > HEX_OR_HUGE else ""
        self._update_unit(name, used, number, label)
        if used is self.known.target:
            return
        if used.is_flag and (number == 1 or math.isnan(number)):
            used.was_absent |= number != 1
            return
        if used.is_flag:
            used.is_flag = False
            self.changes += 1
            if used.was_absent:
                self._add_indicator(name, used)
                self._last.unflagged += [name] * used.has_indicator
        if used.guessed and learned < YOUNG_ROWS and not used.unit and _is_hex_like(label, used.fill):
            self._retire(name)
            self._consider(name, label, TEXT, learned)
        elif not math.isfinite(number := used.read(label) if label else used.unless_code(number)):
            self._note_no_number(name, used, number, label)
        elif not (used.watched and self._watch(rows, row, name, used, number)):
            self._settle_fill(name, used, number)

    def _update_unit(self, name: str, used: Used, number: float, label: str) -> None:
        is_bare = 0 < abs(number) < math.inf
        if used.unit is None and (amount := read_amount(label)) and math.isfinite(amount.value):
            self._take_unit(name, used, amount.unit)
        elif used.unit is None and is_bare and number > -99:  # A code needs no unit either.
            used.unit = ""
        elif used.unit and is_bare and not used.has_bare:
            used.has_bare = True
            if number > -99:
                self._warn(f"Field {name!r} also holds bare numbers, which are taken to be in {used.unit!r}.")

    def _take_unit(self, name: str, used: Used, unit: str) -> None:
        self.changes += 1
        used.unit = unit
        named = named_codes(self.settings.missing, name)
        used.codes = [*used.codes, *(code for code in named if not isinstance(code, str))]
        self._warn(f"Field {name!r} is read as a number in {unit!r}.")

    def _add_code(self, name: str, used: Used, code: float, real: float) -> None:
        self.changes += 1
        used.codes = [*used.codes, code]
        self._last.codes[name] = code
        cause = f"{name!r} keeps holding {read_label(code)}, far from its other values"
        if used is self.known.target:
            self._warn(f"The target {cause}; such rows count as having no target, the earlier ones too.")
            return
        self._warn(f"Field {cause}; that counts as missing, in the earlier rows too.")
        self._add_indicator(name, used)
        used.watched = None
        if used.fill == code or used.firsts is not None:
            used.fill, used.firsts = real, None

    def _watch(self, rows: Rows, row: int, name: str, used: Used, number: float) -> bool:
        """Whether this value shows that the field measures nothing, and so retires it."""
        used.watched = [*(used.watched or ()), (number, self._target(rows, row))]
        values, targets = zip(*used.watched, strict=True)
        cause = identifiers.judge_values(name, values)
        if not cause and len(self.known.used) > 1 and identifiers.counts_rows(name, values, targets):
            cause = identifiers.COUNTER
        if cause:
            self._retire(name)
            self._leave_out(name, cause, holds_numbers=True)
        elif len(values) >= identifiers.COUNTED_VALUES or not identifiers.is_doubtful(name, values):
            used.watched = None
        return bool(cause)

    def _target(self, rows: Rows, row: int) -> float:
        column = rows.position[self.settings.target]
        number = float(rows.numbers[row, column])
        amount = None if math.isfinite(number) else read_amount(rows.label(row, column))
        return amount.value if amount else number

    def _retire(self, name: str) -> None:
        del self.known.used[name]
        self.changes += 1
        self._last.retired = True
        self.known.terms[:] = [
            term
            for term in self.known.terms
            if name != term.field and all(factor.field != name for factor in term.factors)
        ]

    def _settle_fill(self, name: str, used: Used, number: float) -> None:
        if used.firsts is not None:
            _take_fill(used, [*used.firsts, number])
            if used.has_indicator:
                self._last.refilled.append(name)

    def _note_no_number(self, name: str, used: Used, number: float, label: str) -> None:
        self.changes += 1
        self._add_indicator(name, used)
        if number != TEXT:
            return
        if used.unit and read_amount(label):
            cause = f"Field {name!r} is in {used.unit!r}, so {label!r} and other units count as missing"
            self._note(used, f"{cause}; send them all in one unit.")
        else:
            cause = f"Field {name!r} is a number, so text such as {label[:40]!r} counts as missing."
            self._note(used, cause + " If it is a category, pass --categorical." * (not oddness(label)))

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
        known, named = self.known, is_named(name, self.settings)
        has_room = name in known.candidates or self.takes_numbers
        if has_room and math.isfinite(number) and not named and identifiers.is_time(name, number):
            self._leave_out(name, identifiers.TIMES, holds_numbers=True)
            return
        candidate = known.candidates.get(name) or self._new_candidate(name, label, number)
        if candidate is None:
            return
        candidate.observe(learned, label, number)
        if math.isfinite(number) and not (
            candidate.numbers or (candidate.identifies and number.is_integer())
        ):
            candidate.reconsider(LARGEST ** (1 / self.settings.degree))
        keyed, crowded = self.settings.model_per is not None, len(known.terms) >= _CROWDED_TERMS
        verdict, cause = candidate.judge(
            named=named, max_levels=self.settings.max_levels, keyed=keyed, crowded=crowded
        )
        if verdict is Verdict.NUMBER and candidate.numbers and not named:
            cause = identifiers.judge_values(name, candidate.numbers, SETTLING_VALUES)
            verdict = Verdict.LEAVE_OUT if cause else verdict
        if self.is_declared(name) or verdict in (Verdict.NUMBER, Verdict.CATEGORY):
            del known.candidates[name]
            self._admit(name, candidate, verdict)
        elif verdict is Verdict.LEAVE_OUT:
            self._leave_out(name, cause, holds_numbers=bool(candidate.numbers))
        elif candidate.reported or not label:
            return
        elif cause == identifiers.TIMES and len(candidate.levels) == 1:
            self._warn(f"Field {name!r} is left out: {cause}.", name)
        elif candidate.identifies and math.isfinite(number):
            candidate.reported = True
            cure = "If it is a measurement, name it in --features."
            self._warn(f"Field {name!r} is an identifier, so it is left out unless it repeats. {cure}", name)
        elif cause and sum(candidate.levels.values()) == len(candidate.levels) == _SUSPECT_AFTER:
            candidate.reported = True
            self._warn(f"Field {name!r} is left out while {cause}.", name)

    def _new_candidate(self, name: str, label: str, number: float) -> Candidate | None:
        if not label:
            return None
        has_room = self.takes_numbers if math.isfinite(number) else self.takes_candidates
        if not (has_room or is_named(name, self.settings)):
            self.turned_away += 1
            return None
        candidate = self.known.candidates[name] = Candidate(identifies=self._identifies(name, number))
        self._note_crowding(is_number=math.isfinite(number))
        return candidate

    def _note_crowding(self, *, is_number: bool) -> None:
        if self._unused in (MAX_UNUSED_FIELDS, MAX_UNUSED_FIELDS + self.settings.max_terms):
            self.changes += 1
            if not (is_number and self.takes_numbers):
                self._warn_of_cap("Too many fields are undecided or left out")

    def _leave_out(self, name: str, cause: str, *, holds_numbers: bool) -> None:
        candidate = self.known.candidates.pop(name, None)
        self.known.left_out.append(name)
        self._left_out.add(name)
        self._note_crowding(is_number=holds_numbers)
        if not (candidate and candidate.reported):
            cure = " If it is a category with that many levels, raise --max-levels." * (cause == UNREPEATED)
            cure += " If it is a measurement, name it in --features." * holds_numbers
            self._warn(f"Field {name!r} is left out: {cause}.{cure}", name)

    def _admit(self, name: str, past: Candidate, verdict: Verdict) -> None:
        self.changes += 1
        if self.room <= 0:
            return
        labels = dict.fromkeys(past.runs + [""] * (past.starts[0] > 0))
        words = list(filter(None, labels))
        if name in self.ordinals:
            levels = self.ordinals[name]
            used = Used("ordinal", fill=float((len(levels) - 1) // 2), levels=list(levels))
        elif verdict is Verdict.NUMBER and not self.is_declared(name):
            used = self._new_number(name, past) if words != ["true"] else _new_flag(absent="" in labels)
        elif len(words) == 1 and _YES.fullmatch(words[0]) and not self.is_declared(name):
            used = Used("category", levels=[""], is_flag=True)
        else:
            used = Used("category")
        self.known.used[name] = used
        self._last.admitted[name] = past
        if past.reported:
            self._warn(f"Field {name!r} is used after all, as a {used.kind}, and so are its earlier cells.")
        if used.kind != "category":
            self._add(number_term((Factor(name),), self.settings.degree))
        for label in words if used.is_flag else labels:
            if used.kind != "number":
                self._update_levels(name, used, label)
            elif not math.isfinite(number := used.read(label)):
                self._note_no_number(name, used, number, label)

    def _new_number(self, name: str, past: Candidate) -> Used:
        values = past.amounts or past.numbers
        used = Used("number", unit="" if any(value > -99 for value in values if value) else None)
        if past.amounts:
            self._take_unit(name, used, past.unit or "")
        elif len(values) == 1 and not is_named(name, self.settings):
            used.guessed = True
            used.watched = [(values[0], 0.0)] if identifiers.is_doubtful(name, values) else None
        _take_fill(used, [value for value in values if value not in used.codes][:SETTLING_VALUES] or [0.0])
        return used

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


def _new_flag(*, absent: bool) -> Used:
    return Used("number", is_flag=True, was_absent=absent)


def _is_hex_like(label: str, first: float) -> bool:
    """Whether text is hex, and so long that a field's first number is likely to have been hex too."""
    return is_hex(label) and first.is_integer() and (len(label) >= 6 or first >= 10 ** (len(label) - 2))


def _take_fill(used: Used, values: list[float]) -> None:
    """The median of the first three values; of two, the smaller in size, as the less likely to be wild."""
    settled = len(values) >= SETTLING_VALUES
    used.fill = (sorted(values)[1] if settled else min(values, key=abs)) + 0.0
    used.firsts = None if settled else values
