"""Admits fields, levels and terms as rows call for them, up to the caps."""

import math
import re
from collections.abc import Collection, Iterable
from itertools import chain, islice

from msgspec.structs import replace

from stream_lr.features import identifiers, numbers
from stream_lr.features.classifier import SETTLING_VALUES, Candidate, Verdict
from stream_lr.features.expansion import formula_products, has_own_term, is_entangled
from stream_lr.features.known import Known, Used
from stream_lr.features.names import level_term, own_term
from stream_lr.features.products import Factors, Layout, monomials
from stream_lr.features.register import MAX_UNUSED_FIELDS, Amendments, Register
from stream_lr.rows.amounts import HEX_OR_HUGE, is_hex, read_amount
from stream_lr.rows.cells import LARGEST, MAX_TEXT, MISSING, TEXT, read_label, read_number
from stream_lr.rows.columns import Rows
from stream_lr.rows.missing import named_codes
from stream_lr.rows.times import DAY
from stream_lr.scoring.terms import Field
from stream_lr.settings.derived import PARTS
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_category, is_named, source_of

_SUSPECT_AFTER = 32  # Unrepeated values after which the log says that a field is not being used.
_CROWDED_TERMS = 128
MAX_CODES = 8  # Of a field. Each costs learning the window again.
_SWAP_EVERY, _SWAPS = 256, 16  # Rows, and fields. Each new field is slow, so a flood of names gets few.
_YES = re.compile(r"yes|y|x|on|t|checked|[✓✔]", re.IGNORECASE)


class Schema(Register):
    def __init__(self, settings: ModelSettings, known: Known) -> None:
        super().__init__(settings, known)
        known.target.function = settings.link
        self.ordinals = {name: [read_label(level) for level in levels] for name, levels in settings.ordinal}
        self.turned_away = 0  # The last row's fields that there was no room to keep in mind.

    def is_declared(self, name: str) -> bool:
        return name in self.ordinals or is_category(name, self.settings)

    def max_levels(self, used: Used) -> float:
        return math.inf if used.function else self.settings.max_levels

    def takes_code(self, name: str) -> bool:
        used = self.known.used.get(name, self.known.target)
        is_fixed = used.function == "trend" or is_entangled(self.settings.parsed, name)
        return len(used.codes) < MAX_CODES and not is_fixed

    def fields(self) -> list[Field]:
        has_origins = self.settings.degree > 1 or Layout(self.known).has_origins
        return [self._describe(name, used, has_origins) for name, used in self.known.used.items()]

    def _describe(self, name: str, used: Used, has_origins: bool) -> Field:
        fill = None if used.kind == "category" else used.origin
        field = Field(name, used.kind, fill, levels=used.levels, flag=used.is_flag)
        if derived := self.settings.derived.get(name):
            field = replace(field, source=derived.source, function=used.function, exponent=used.exponent)
        if used.function in PARTS:
            field = replace(field, timezone=self.settings.timezone)
            return field if fill is None else replace(field, fill=0.0, since=round(fill * DAY, 6))
        named = () if used.kind == "ordinal" else named_codes(self.settings.missing, field.input)
        origin = fill if used.kind == "number" and has_origins else None
        missing = tuple(dict.fromkeys([*named, *used.codes]))
        return replace(field, origin=origin, unit=used.unit or None, missing=missing)

    def observe(
        self, rows: Rows, row: int, names: list[str], learned: int, codes: dict[str, tuple[float, float]]
    ) -> Amendments:
        """Take in these fields of a row that follows `learned` others.

        `codes` has each field's code that the row brought to light, and one of that field's real values.
        """
        last = self.last = Amendments()
        self.turned_away = 0
        multiplies = self.settings.greatest_degree > 1
        before = (self._settled(), self.changes) if multiplies else None
        for name in sorted(names):
            column = rows.position.get(name)
            number = MISSING if column is None else rows.numbers.item(row, column)
            used = self.known.target if name == self.settings.target else self.known.used.get(name)
            if used and used.kind == "number":
                if name in codes:
                    numbers.add_code(self, name, used, *codes[name])
                numbers.update_number(self, rows, row, name, used, number, learned)
                if name in self.known.used or not self.is_wanted(name):
                    continue
                used = None  # It proved to be hex, and is considered anew.
            if used:
                self._update_levels(name, used, self._label(rows, row, name, number))
            elif rows.instant(row, name) is not None and not is_named(name, self.settings):
                self.leave_out(name, "it is a time, by its schema", holds_numbers=True)
            elif not learned and self._needs_no_trial(name, number):
                self._admit_at_sight(name, number)
            else:
                label = self._label(rows, row, name, number)
                self._consider(name, label, TEXT if is_hex(label) else number, learned)
        if before and (formula := self.settings.parsed):
            if before != (self._settled(), self.changes):
                self.add_products(formula_products(formula, self.known.used))
        elif before and before[0] != (settled := self._settled()):
            own = [name for name in settled if name not in self.settings.derived]
            self.add_products(monomials(own, self.settings.degree))
        self.last = Amendments()
        last.added.sort(key=lambda term: term.name)
        self.known.terms += last.added
        return last

    def revise(self, add: Iterable[Factors], retire: Collection[str]) -> Amendments:
        """Retire and add products, between two rows."""
        last = self.last = Amendments()
        if retire:
            self.drop(retire)
        self.add_products(add)
        self.last = Amendments()
        self.known.terms += last.added
        return last

    def make_room(self, rows: Rows, row: int, learned: int) -> int:
        """Now and then, let a row's new fields replace some that no longer come. Returns when next."""
        if not learned % _SWAP_EVERY:
            known, values = self.known, zip(rows.names, rows.numbers[row].tolist(), strict=True)
            cells = {name: number for name, number in values if not math.isnan(number)}
            new = sorted(filter(self.is_wanted, cells.keys() - known.used.keys() - known.candidates.keys()))
            away = (name for name in new if not self._has_room_for(name, cells[name]))
            for name in islice(away, _SWAPS):
                if not self.forget_one(cells, learned - _SWAP_EVERY):
                    break
                identifies = self._identifies(name, cells[name])
                known.candidates[name] = Candidate(counted=learned, identifies=identifies)
                self.changes += 1
        return learned - learned % _SWAP_EVERY + _SWAP_EVERY

    def _has_room_for(self, name: str, number: float) -> bool:
        has_room = self.takes_numbers if math.isfinite(number) else self.takes_candidates
        return has_room or is_named(name, self.settings)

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

    def _settled(self) -> list[str]:
        return [name for name, it in self.known.used.items() if it.kind == "number" and it.firsts is None]

    def _update_levels(self, name: str, used: Used, label: str) -> None:
        if label in used.levels:
            return
        if not label or used.kind == "ordinal":
            self.add_indicator(name, used)
            if label:
                self.note(used, f"Field {name!r} holds {label[:40]!r}; levels not in --ordinal are missing.")
        elif len(label) <= MAX_TEXT and len(used.levels) < self.max_levels(used):
            # The first level is the reference, and has no term, unless it stands for the intercept.
            has_term = not used.hidden and (used.levels or not self._has_constant())
            self.changes += 1
            if not has_term or self.add(level_term(name, label, self.settings.degree)):
                self._check_level(name, used, label)
                used.levels += (label,)
            if len(used.levels) == self.max_levels(used):
                self.warn_of_cap(f"Field {name!r} has reached --max-levels {self.settings.max_levels}")

    def _has_constant(self) -> bool:
        terms = chain(self.known.terms, self.last.added)
        return self.settings.has_intercept or any(term.kind == "level" for term in terms)

    def _needs_no_trial(self, name: str, number: float) -> bool:
        """Whether `_consider` would surely take this cell of a first row for a plain number."""
        settings = self.settings
        is_open = self._unused + 1 < MAX_UNUSED_FIELDS and self.room > 0 and name not in self.known.candidates
        is_special = settings.parsed or name in settings.derived or self.is_declared(name)
        return is_open and not is_special and numbers.is_beyond_doubt(name, number)

    def _admit_at_sight(self, name: str, number: float) -> None:
        """To the same effect as `_consider`, in a fifth of the time. Every key has a first row."""
        self.known.used[name] = Used("number", number, [number], guessed=not is_named(name, self.settings))
        self.last.admitted[name] = Candidate(numbers=[number])
        self.add(own_term(name, self.settings.degree))

    def _consider(self, name: str, label: str, number: float, learned: int) -> None:
        known, named = self.known, is_named(name, self.settings)
        has_room = name in known.candidates or self.takes_numbers
        if has_room and math.isfinite(number) and not named and identifiers.is_time(name, number):
            self.leave_out(name, identifiers.TIMES, holds_numbers=True)
            return
        formula = self.settings.parsed
        if formula and name in formula.numbers and number == TEXT and not read_amount(label):
            self.warn(
                f"--formula needs numbers in {source_of(name, self.settings)!r}, so text counts as missing."
            )
            label = ""
        candidate = known.candidates.get(name) or self._new_candidate(name, label, number)
        if candidate is None:
            return
        candidate.observe(learned, label, number)
        if math.isfinite(number) and not (
            candidate.numbers or (candidate.identifies and number.is_integer())
        ):
            candidate.reconsider(LARGEST ** (1 / self.settings.greatest_degree))
        keyed, crowded = self.settings.model_per is not None, len(known.terms) >= _CROWDED_TERMS
        verdict, cause = candidate.judge(
            named=named, max_levels=self.settings.max_levels, keyed=keyed, crowded=crowded
        )
        if verdict is Verdict.NUMBER and candidate.numbers and not named:
            cause = identifiers.judge_values(name, candidate.numbers, SETTLING_VALUES)
            verdict = Verdict.LEAVE_OUT if cause else verdict
        if verdict is Verdict.WAIT and is_entangled(formula, name):
            verdict = candidate.guess()
        if self.is_declared(name) or verdict in (Verdict.NUMBER, Verdict.CATEGORY):
            del known.candidates[name]
            self._admit(name, candidate, verdict)
        elif verdict is Verdict.LEAVE_OUT:
            self.leave_out(name, cause, holds_numbers=bool(candidate.numbers))
        elif candidate.reported or not label:
            return
        elif cause == identifiers.TIMES and len(candidate.levels) == 1:
            self.warn(f"Field {name!r} is left out: {cause}.", name)
        elif candidate.identifies and math.isfinite(number):
            candidate.reported = True
            cure = "If it is a measurement, name it in --features."
            self.warn(f"Field {name!r} is an identifier, so it is left out unless it repeats. {cure}", name)
        elif cause and sum(candidate.levels.values()) == len(candidate.levels) == _SUSPECT_AFTER:
            candidate.reported = True
            self.warn(f"Field {name!r} is left out while {cause}.", name)

    def _new_candidate(self, name: str, label: str, number: float) -> Candidate | None:
        if not label:
            return None
        if not self._has_room_for(name, number):
            self.turned_away += 1
            return None
        candidate = self.known.candidates[name] = Candidate(identifies=self._identifies(name, number))
        self.note_crowding(is_number=math.isfinite(number))
        return candidate

    def _admit(self, name: str, past: Candidate, verdict: Verdict) -> None:
        self.changes += 1
        if self.room <= 0:
            return
        labels = dict.fromkeys(past.runs + [""] * (past.starts[0] > 0))
        words, entangled = list(filter(None, labels)), is_entangled(self.settings.parsed, name)
        if name in self.ordinals:
            levels = self.ordinals[name]
            used = Used("ordinal", fill=float((len(levels) - 1) // 2), levels=tuple(levels))
        elif verdict is Verdict.NUMBER and not self.is_declared(name):
            used = (
                numbers.new_number(self, name, past)
                if words != ["true"] or name in self.settings.derived
                else numbers.new_flag(absent="" in labels)
            )
        elif len(words) == 1 and _YES.fullmatch(words[0]) and not (self.is_declared(name) or entangled):
            used = Used("category", levels=("",), is_flag=True)
        else:
            used = Used("category")
        self.known.used[name] = used
        if derived := self.settings.derived.get(name):
            used.function = derived.function
        if entangled:
            used.firsts, used.hidden = None, not has_own_term(self.settings.parsed, name)
            if past.counted > 1:  # The earlier rows lack it, and only at 0 are their products known.
                used.fill = math.inf if (used.exponent or 0) < 0 else float(used.function == "log")
        self.last.admitted[name] = past
        if past.reported:
            self.warn(f"Field {name!r} is used after all, as a {used.kind}, and so are its earlier cells.")
        if used.kind != "category" and not used.hidden:
            self.add(own_term(name, self.settings.degree))
        for label in words if used.is_flag else labels:
            if used.kind != "number":
                self._update_levels(name, used, label)
            elif not math.isfinite(number := used.read(label)):
                numbers.note_no_number(self, name, used, number, label)

    def _check_level(self, name: str, used: Used, label: str) -> None:
        twins = [level for level in used.levels if level.casefold() == label.casefold()]
        if twins:
            self.note(used, f"Field {name!r} holds both {twins[0]!r} and {label!r}, which are two levels.")
        elif math.isfinite(number := read_number(label)) and self._may_become_a_number(name, number):
            self.note(used, f"Field {name!r} began as text, so numbers such as {label!r} are levels of it.")
