"""Keeps a model's terms and unused fields within the caps, and logs what becomes of them."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import chain

from stream_lr.features.classifier import UNREPEATED, Candidate
from stream_lr.features.known import Known, Used
from stream_lr.features.names import missing_term, number_term, unlike
from stream_lr.features.notices import notices_of
from stream_lr.features.products import Factors, can_centre, factors_of
from stream_lr.scoring.terms import Term
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate

MAX_UNUSED_FIELDS = 256  # Undecided and left-out fields that a model keeps in mind.
_BLANK = Known()
_SIGNS = frozenset("*({")  # Of the names of products.


@dataclass
class Amendments:
    """What the last row did to the schema that the earlier rows must follow."""

    added: list[Term] = field(default_factory=list)
    admitted: dict[str, Candidate] = field(default_factory=dict)  # Each new field's past.
    refilled: list[str] = field(default_factory=list)  # Fields whose fill moved, though rows hold it.
    unflagged: list[str] = field(default_factory=list)  # Fields whose absence has counted as false so far.
    codes: dict[str, float] = field(default_factory=dict)  # Codes that came to light, also the target's.
    retired: bool = False  # Whether terms were removed.


class Register:
    def __init__(self, settings: ModelSettings, known: Known) -> None:
        self.settings = settings
        self.known = known
        self._left_out = set(known.left_out)
        self.changes = 0  # Grows whenever a plan made from this schema goes out of date.
        self.last = Amendments()

    @property
    def is_blank(self) -> bool:
        return self.known == _BLANK

    @property
    def room(self) -> int:
        return self.settings.max_terms - len(self.known.terms) - len(self.last.added)

    @property
    def takes_candidates(self) -> bool:
        return self._unused < MAX_UNUSED_FIELDS

    @property
    def takes_numbers(self) -> bool:
        """Each new number may get its term, so more of them are kept in mind."""
        return self._unused < MAX_UNUSED_FIELDS + self.settings.max_terms

    @property
    def _unused(self) -> int:
        return len(self.known.candidates) + len(self.known.left_out)

    def is_wanted(self, name: str) -> bool:
        return is_candidate(name, self.settings) and name not in self._left_out

    def add(self, term: Term) -> bool:
        self.changes += 1
        if self.room <= 0:
            return False
        if not _SIGNS.isdisjoint(term.name):
            term = unlike(term, chain(self.known.terms, self.last.added))
        self.last.added.append(term)
        if not self.room:
            self.warn_of_cap(f"The model has reached --max-terms {self.settings.max_terms}")
        return True

    def add_products(self, wanted: Iterable[Factors]) -> None:
        """Those that are not terms yet, as far as there is room. Each one's divisors must come first."""
        present = set(map(factors_of, chain(self.known.terms, self.last.added)))
        for factors in wanted:
            if factors not in present:
                if not self.add(number_term(factors, self.settings.degree)):
                    return
                if not can_centre(factors, self.known.used, present):
                    self.known.raw.append(self.last.added[-1].name)
                present.add(factors)

    def add_indicator(self, name: str, used: Used) -> None:
        if used.lacks_indicator:
            used.has_indicator = self.add(missing_term(name, self.settings.degree))

    def retire(self, name: str) -> None:
        del self.known.used[name]
        self.drop(
            {term.name for term in self.known.terms if name in (term.field, *(f.field for f in term.factors))}
        )

    def drop(self, terms: Container[str]) -> None:
        self.changes += 1
        self.last.retired = True
        self.known.terms[:] = [term for term in self.known.terms if term.name not in terms]
        self.known.raw[:] = [name for name in self.known.raw if name not in terms]

    def leave_out(self, name: str, cause: str, *, holds_numbers: bool) -> None:
        candidate = self.known.candidates.pop(name, None)
        self.known.left_out.append(name)
        self._left_out.add(name)
        self.note_crowding(is_number=holds_numbers)
        if not (candidate and candidate.reported):
            cure = " If it is a category with that many levels, raise --max-levels." * (cause == UNREPEATED)
            cure += " If it is a measurement, name it in --features." * holds_numbers
            self.warn(f"Field {name!r} is left out: {cause}.{cure}", name)

    def forget_one(self, present: Container[str], before: int) -> bool:
        """Drop an unused field that is not `present`, and if undecided has had no cell since row `before`."""
        candidates = self.known.candidates
        for name, candidate in candidates.items():
            if candidate.counted <= before and not candidate.current and name not in present:
                del candidates[name]
                return True
        for name in self.known.left_out:
            if name not in present:
                self.known.left_out.remove(name)
                self._left_out.remove(name)
                return True
        return False

    def note_crowding(self, *, is_number: bool) -> None:
        if self._unused in (MAX_UNUSED_FIELDS, MAX_UNUSED_FIELDS + self.settings.max_terms):
            self.changes += 1
            if not (is_number and self.takes_numbers):
                self.warn_of_cap("Too many fields are undecided or left out")

    def note(self, used: Used, sentence: str) -> None:
        if not used.strayed:
            used.strayed = True
            self.changes += 1
            self.warn(sentence)

    def warn_of_cap(self, cap: str) -> None:
        if not self.known.capped:
            self.known.capped = True
            self.warn(f"{cap}; what comes beyond it is left out, and counted as overflowed.")

    def warn(self, sentence: str, left_out: str | None = None) -> None:
        notices_of(self.settings).warn(sentence, left_out=left_out)
