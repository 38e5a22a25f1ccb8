"""Reads --formula. It is parsed, and never evaluated.

formulaic's parser does evaluate some calls on the left of a formula. So it gets only the operators: each name
or call is read here, as a syntax tree, and goes to the parser as a made-up name.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from stream_lr.errors import SettingsError
from stream_lr.settings.derived import Derived, Link, time_parts
from stream_lr.settings.operands import Call, Operand, OperandError, field_name, read_operand

OTHER = " "  # In a term, any field that the formula does not name. No field's name is a space.
MOST_CROSSED = 3  # The greatest power of a sum of terms.
MOST_DEGREE = 12

Shape = tuple[tuple[str, int], ...]  # A term's fields with their powers, sorted.


class Formula(NamedTuple):
    target: str
    link: Link | None
    terms: tuple[Shape, ...]  # Lowest degree first; the intercept is ().
    derived: dict[str, Derived]
    used: frozenset[str]  # The fields in its terms.
    categories: frozenset[str]
    numbers: frozenset[str]  # Those that it takes a function or a power of.
    named: tuple[str, ...]  # The input's fields on its right side, also those that it takes away.


def shape_of(factors: Iterable[tuple[str, int]]) -> Shape:
    powers: Counter[str] = Counter()
    others = []
    for name, power in factors:
        if name == OTHER:
            others.append((name, power))
        else:
            powers[name] += power
    return tuple(sorted([*others, *powers.items()]))


def degree_of(shape: Shape) -> int:
    return sum(power for _, power in shape)


def is_kept(shape: Shape, terms: Container[Shape]) -> bool:
    """Whether each of its fields is a term too."""
    return all(((name, 1),) in terms for name, _ in shape)


@lru_cache(maxsize=16)
def read_formula(text: str, target: str, time: str | None, unwanted: tuple[str | None, ...]) -> Formula:
    """`target` is for a formula with no left side. A dot does not stand for the `unwanted` fields."""
    from formulaic.errors import FormulaicError  # It imports pandas, which is slow.
    from formulaic.parser.algos.tokenize import tokenize

    reader = _Reader(text, time)
    try:
        return reader.read(list(tokenize(text)), target, unwanted)
    except FormulaicError as error:
        cause, _, marked = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
        raise reader.error(reader.place(marked.find("⧛")), _in_our_words(cause)) from None
    except RecursionError:
        raise SettingsError("--formula is nested too deeply.") from None


def _in_our_words(cause: str) -> str:
    for start, words in {
        "Missing operator": "an operator is missing; a name with spaces goes in backticks",
        "Formula ended before": "a bracket or a quote is not closed",
        "Could not find matching": "a bracket has no partner",
        "Context braces": "a bracket has no partner",
        "Unknown operator": "this is not one of the operators ~ + - * : / **",
        "Operator": "an operator lacks a term on one side",
        "The right-hand": f"the power of terms must be from 1 to {MOST_CROSSED}",
    }.items():
        if cause.startswith(start):
            return words
    return cause.rstrip(".")


class _Reader:
    def __init__(self, text: str, time: str | None) -> None:
        self._text, self._time, self._parts = text, time, time_parts(time)
        self._operands: dict[Operand, int] = {}  # Each one's first place in the text.
        self._places: list[int] = []  # In the text, of each character that the parser gets.

    def place(self, at: int) -> int:
        places = self._places or range(len(self._text))
        return places[at] if 0 <= at < len(places) else len(self._text)

    def error(self, place: int, cause: str) -> SettingsError:
        marked = " ".join(f"{self._text[:place]}▶{self._text[place:]}".split())
        return SettingsError(f"--formula, at character {place + 1} ({marked}): {cause}.")

    def read(self, tokens: Sequence[Any], target: str, unwanted: Iterable[str | None]) -> Formula:
        from formulaic.parser import DefaultFormulaParser

        tilde = next((at for at, token in enumerate(tokens) if _is_operator(token, "~")), 0)
        target, link = self._left(tokens[:tilde]) if tilde else (target, None)
        right = tokens[tilde:]
        operands = {at: self._operand(token) for at, token in enumerate(right) if _is_operand(token)}
        named = dict.fromkeys(field.source for operand in operands.values() for field, _ in operand)
        declared = {field.source for it in operands.values() for field, _ in it if field.function == "C"}
        unwanted = {*unwanted, target, self._time}
        dot = [*(OTHER * n for n in range(1, MOST_CROSSED + 1)), *(named.keys() - declared), *self._parts]
        parts = [name for name in self._parts if name not in unwanted]
        pieces = []
        for at, token in enumerate(right):
            if token.token == "." and at not in operands:
                piece = self._sum(sorted(name for name in dot if name not in unwanted), token.source_start)
            elif at not in operands:
                piece = self._checked(token, right[at - 1] if at else None)
            elif operands[at] == _plain(self._time or OTHER):
                piece = self._sum(parts, token.source_start)
            elif any(after.token in ("**", "^") for after in right[at + 1 : at + 2]):
                cause = "this power would only cross the field with itself; write a square as I(x**2)"
                raise self.error(right[at + 1].source_start, cause)
            else:
                piece = self._name(operands[at], token.source_start)
            pieces.append(f"{piece} ")
            self._places += [token.source_start] * len(pieces[-1])
        if not operands and not any(_is_value(token) for token in right):
            raise self.error(len(self._text), "it has no terms; write them as in y ~ a + b")
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
        known = list(self._operands)
        terms = [
            [known[int(it.expr[1:])] for it in term.factors if it.expr[0] == "f"]
            for term in parser.get_terms("".join(pieces)).root
        ]
        return self._formula(target, link, terms, tuple(name for name in named if name not in self._parts))

    def _left(self, tokens: Sequence[Any]) -> tuple[str, Link | None]:
        if _is_operand(tokens[0]) and len(tokens) == 1:
            match self._operand(tokens[0]):
                case [((source, None | "log" | "log1p" | "sqrt" as function, _), 1)]:
                    return source, function
        cause = (
            "the left side must be one field, or its log, log1p or sqrt; a name with spaces goes in backticks"
        )
        raise self.error(tokens[0].source_start, cause)

    def _operand(self, token: Any) -> Operand:
        try:
            return (
                _plain(field_name(token.token)) if token.kind.value == "name" else read_operand(token.token)
            )
        except OperandError as error:
            raise self.error(token.source_start, str(error)) from None

    def _checked(self, token: Any, before: Any) -> str:
        """An operator, a bracket or a number."""
        is_power = before is not None and before.token in ("**", "^")
        numbers = tuple(map(str, range(1, MOST_CROSSED + 1))) if is_power else ("0", "1")
        if is_power and token.token not in numbers:
            raise self.error(token.source_start, _in_our_words("The right-hand"))
        if _is_value(token) and token.token not in numbers:
            raise self.error(token.source_start, "this is no field; a name like it goes in backticks")
        if token.token in ("[", "]"):
            raise self.error(token.source_start, "brackets must be round")
        if _is_operator(token, "|") or "~" in token.token[not before :]:
            raise self.error(token.source_start, "a formula has one ~, and no |")
        return str(token.token).removeprefix("~")

    def _name(self, operand: Operand, place: int) -> str:
        self._operands.setdefault(operand, place)
        return f"f{list(self._operands).index(operand)}"

    def _sum(self, names: Iterable[str], place: int) -> str:
        return f"({'+'.join(self._name(_plain(name), place) for name in names)})"

    def _formula(
        self, target: str, link: Link | None, terms: list[list[Operand]], named: tuple[str, ...]
    ) -> Formula:
        operands = dict.fromkeys(operand for term in terms for operand in term)
        plain = {field.source for operand in operands for field, _ in operand if field.function is None}
        names, derived = {}, {}
        categories: set[str] = set()
        numbers: set[str] = set()
        for operand in operands:
            for field, power in operand:
                source, function, exponent = field
                is_category = function == "C"
                name = names[field] = OTHER if source.isspace() else source
                if source == self._time or source in self._parts:
                    self._check_part(operand, field, power)
                elif function and not (is_category and source not in plain):
                    name = f"pow({source}, {exponent:.12g})" if exponent else f"{function}({source})"
                    names[field] = name
                    derived[name] = Derived(source, None if function == "C" else function, exponent)
                if is_category or function or power > 1:
                    (categories if is_category else numbers).add(name)
        shapes = {shape_of((names[it], power) for operand in term for it, power in operand) for term in terms}
        used = frozenset(names.values()) - {OTHER}
        if max(map(degree_of, shapes), default=0) > MOST_DEGREE:
            raise SettingsError(f"--formula has a term of a degree above {MOST_DEGREE}.")
        if (trend := f"{self._time}.trend") in used & self._parts.keys() and ((trend, 1),) not in shapes:
            raise SettingsError(f"--formula has {trend} in a product, so it needs it as a term too.")
        if any(OTHER in dict(shape) and not is_kept(shape, shapes) for shape in shapes):
            raise SettingsError(
                "--formula has a dot in a product without its factors; write * in place of :."
            )
        ordered = tuple(sorted(shapes, key=lambda shape: (degree_of(shape), shape)))
        return Formula(target, link, ordered, derived, used, frozenset(categories), frozenset(numbers), named)

    def _check_part(self, operand: Operand, field: Call, power: int) -> None:
        is_trend = field.source == f"{self._time}.trend"
        if field.source == self._time or field.function not in (None, None if is_trend else "C"):
            raise self.error(self._operands[operand], f"{field.source} is a time, and takes no such function")
        if power > 1 and not is_trend:
            raise self.error(self._operands[operand], f"{field.source} is a category, and has no powers")


def _plain(name: str) -> Operand:
    return ((Call(name), 1),)


def _is_operand(token: Any) -> bool:
    return token.kind.value in ("name", "python")


def _is_value(token: Any) -> bool:
    return bool(token.kind.value == "value")


def _is_operator(token: Any, sign: str) -> bool:
    return token.kind.value == "operator" and sign in token.token
