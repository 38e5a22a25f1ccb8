"""What `Model` computes, step by step, as SQL."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stream_lr.errors import StreamLRError
from stream_lr.rows.cells import FLOAT_MAX, LARGEST, WORDS
from stream_lr.rows.times import CYCLES, DAY
from stream_lr.scoring.message import Message
from stream_lr.scoring.model import level_of
from stream_lr.scoring.output import LARGEST_LOG
from stream_lr.scoring.sql.columns import Columns, spellings, text_spellings
from stream_lr.scoring.sql.keys import Table
from stream_lr.scoring.sql.sharing import MOST_COLUMNS, Sharing
from stream_lr.scoring.sql.syntax import among, case, chained, clipped, double, minus, number, text
from stream_lr.scoring.sql.times import Times
from stream_lr.scoring.terms import Factor, Field
from stream_lr.settings.commands import Dialect

_NO_VALUE = [word for word, value in WORDS.items() if word and math.isnan(value)]
_FEW_KEYS, _ROOM_FOR_NAMES = 8, 200
# PostgreSQL fails where a double would round to 0, so what comes near that is taken for 0.
_LEAST_LOG, _LEAST_DIGITS = -700.0, -250


def to_sql(models: Mapping[str | None, Message], dialect: Dialect) -> str:
    """`models` has the one model under None; or one for each key, and under None that for the other keys."""
    if len({(it.link and it.link.function, it.floor, it.ceiling) for it in models.values()}) > 1:
        raise StreamLRError("These messages differ in their link, floor or ceiling; keep those of one model.")
    keyed, found = {key: message for key, message in models.items() if key is not None}, []
    if keyed:
        tabled = _Writer(dialect, keyed.values()).tabled(keyed) if len(keyed) > _FEW_KEYS else None
        found.append(tabled or _Writer(dialect, keyed.values()).branched(keyed))
    if None in models:
        found.append(_Writer(dialect, [models[None]]).single())
    return found[0] if len(found) == 1 else f"COALESCE({found[0]},\n{found[1]})"


class _Category(NamedTuple):
    subject: str
    levels: dict[str, str | None]  # The level that each of its values scores as; None is missing.
    otherwise: str | None

    def by_level(self, values: Mapping[str | None, float], *, apart: bool = False) -> list[str]:
        """Parts of a sum. `apart`, they have one shape however many levels there are."""
        usual = values.get(self.otherwise, 0.0)
        cells = ((cell, values.get(level, 0.0)) for cell, level in sorted(self.levels.items()))
        others = [(cell, value) for cell, value in cells if value != usual]
        if not apart:
            return [case(((cell, number(value)) for cell, value in others), number(usual), of=self.subject)]
        steps = [case([(cell, number(value - usual))], number(0), of=self.subject) for cell, value in others]
        return steps + [number(usual)] * bool(usual)


class _Writer:
    """Writes one expression."""

    def __init__(self, dialect: Dialect, messages: Collection[Message]) -> None:
        self._share, self._first = Sharing(), next(iter(messages))
        self._columns = Columns(dialect, self._share)
        self._times = Times(self._columns, self._share)
        fields = [field for message in messages for field in message.fields]
        times = dict.fromkeys((field.input, field.timezone) for field in fields if field.timezone)
        # First, since a time's many steps are those that most need names.
        self._seconds = [self._times.seconds(*time) for time in times]
        # A fill is one of the field's own values.
        self._may_be_boolean = {it.input for it in fields if it.fill in (0, 1) or it.kind != "number"}

    def single(self) -> str:
        return self._finished(_sum(self._parts(self._first)), _correction(self._first))

    def branched(self, models: Mapping[str, Message]) -> str:
        key = self._columns.label(self._first.model_per or "", models)

        def by_key(sql: Mapping[str, str]) -> str:
            return case(((text(cell), sql[own] + "\n") for cell, own in spellings(models).items()), of=key)

        scores = by_key({own: _sum(self._parts(message)) for own, message in models.items()})
        return self._finished(scores, by_key({own: _correction(it) for own, it in models.items()}))

    def tabled(self, models: Mapping[str, Message]) -> str | None:
        """None if the table would be too wide."""
        table = Table(
            list(models), self._share.join(self._columns.label(self._first.model_per or "", models))
        )
        score = _sum(table.merged({key: self._parts(it, apart=True) for key, it in models.items()}))
        (correction,) = table.merged({key: [_correction(message)] for key, message in models.items()})
        if len(table.columns) > MOST_COLUMNS - _ROOM_FOR_NAMES:
            return None
        rows = {key: cells for key, *cells in zip(models, *table.columns, strict=True)}
        listed = ((text(cell), *rows[key]) for cell, key in spellings(models).items())
        self._share.table(list(table.columns.values()), listed)
        return self._finished(score, correction)

    def _finished(self, value: str, correction: str) -> str:
        link, floor, ceiling = self._first.link, self._first.floor, self._first.ceiling
        if link:
            value = self._inverse(link.function, value, correction)
        if floor is not None or ceiling is not None:
            value = clipped(self._share(value), floor, ceiling)
        for seconds in self._seconds:
            value = case([(f"{seconds} IS NOT NULL", value)])
        return self._columns.checked(self._share.finished(value))

    def _inverse(self, function: str, score: str, correction: str) -> str:
        if function == "sqrt":
            score = self._share(score)
            small = f"{score} < {number(10 ** (_LEAST_DIGITS / 2))}"
            return (
                f"({case([(small, number(0))], f'power({clipped(score, None, LARGEST)}, 2)')} + {correction})"
            )
        power = f"exp({clipped(self._share(f'({score} + {correction})'), _LEAST_LOG, LARGEST_LOG)})"
        return power if function == "log" else f"({power} - 1)"

    def _parts(self, message: Message, *, apart: bool = False) -> list[str]:
        """Those of the linear score."""
        fit = message.about_origin or message
        effects: dict[str | None, dict[str | None, float]] = {field.name: {} for field in message.fields}
        for term in message.terms:
            effects.setdefault(term.field, {})[term.level] = fit.coefficients[term.name]
        parts, categories, numbers = [double(number(fit.intercept))], {}, {}
        for field in message.fields:
            own = effects[field.name]
            if field.kind == "category":
                categories[field.name] = self._category(field)
                parts += categories[field.name].by_level(own, apart=apart) if own else []
                continue
            value = self._number(field)
            origin = (field.origin or 0.0) if message.about_origin else 0.0
            numbers[field.name] = f"COALESCE({value}, {number(field.fill or 0.0)})", origin
            parts += [case([(f"{value} IS NULL", number(own[None]))], number(0))] if None in own else []
        return parts + [
            f"{number(fit.coefficients[term.name])} * {_product(term.factors, categories, numbers)}"
            for term in message.terms
            if term.field is None
        ]

    def _read(self, field: Field) -> str:
        return self._columns.number(
            field.input, field.unit, may_be_boolean=field.input in self._may_be_boolean
        )

    def _category(self, field: Field) -> _Category:
        if field.timezone and (part := field.function) in CYCLES:
            levels = {str(place): level_of(field, label) for place, label in enumerate(CYCLES[part])}
            return _Category(self._times.place(part, field.input, field.timezone), levels, levels["0"])
        words = [code for code in field.missing if isinstance(code, str)]
        label = self._columns.label(field.input, (*field.levels, *words), _NO_VALUE)
        if codes := [number(code) for code in field.missing if not isinstance(code, str)]:
            label = self._share(case(((code, "''") for code in codes), label, of=self._read(field)))
        cells = spellings(field.levels) | dict.fromkeys(["", *text_spellings(words)])
        levels = {text(cell): level_of(field, level) for cell, level in cells.items()}
        return _Category(label, levels, field.levels[0] if field.levels else None)

    def _number(self, field: Field) -> str:
        """NULL where it is missing."""
        if field.kind == "ordinal":
            ranks = (
                (text(cell), number(field.levels.index(it))) for cell, it in spellings(field.levels).items()
            )
            return self._share(double(case(ranks, of=self._columns.label(field.input, field.levels))))
        if field.timezone:
            seconds = self._times.seconds(field.input, field.timezone)
            days = minus(f"{seconds} / {DAY}", (field.since or 0.0) / DAY)
            return clipped(days, field.low or 0.0, field.high or 0.0)
        value = self._read(field)
        if words := [code for code in field.missing if code in ("true", "false")]:
            value = case([(f"NOT {among(self._columns.label(field.input, words), words)}", value)])
        for code in field.missing:
            value = value if isinstance(code, str) else f"NULLIF({value}, {number(code)})"
        return _function(field, value)


def _sum(parts: Sequence[str]) -> str:
    return chained("\n  + ", parts)


def _correction(message: Message) -> str:
    return number(message.link.correction if message.link else 0)


def _function(field: Field, value: str) -> str:
    """NULL outside its domain, where a database would fail."""
    if field.function == "log":
        return case([(f"{value} > 0", f"ln({value})")])
    if field.function == "log1p":  # Below that size, 1 + x would lose the digits that count.
        tiny = f"abs({value}) < 1e-5", f"{value} * (1 - {value} * (0.5e0 - {value} / 3))"
        return case([(f"abs({value}) < 1e-20", value), tiny, (f"{value} > -1", f"ln(1 + {value})")])
    if field.function is None:
        return value
    exponent = field.exponent or 0.5
    size = f"abs({value})" if float(exponent).is_integer() else value
    reach = math.exp(min(math.log(FLOAT_MAX) / abs(exponent), -_LEAST_LOG)) * (1 - 1e-12)
    vanishing = math.exp(max(_LEAST_LOG / abs(exponent), _LEAST_LOG))
    low, high = (vanishing, reach) if exponent > 0 else (1 / reach, 1 / vanishing)
    is_nothing = f"{size} BETWEEN 0 AND {number(low)}" if exponent > 0 else f"{size} > {number(high)}"
    power = f"power({value}, {number(exponent)})"
    return case([(f"{size} BETWEEN {number(low)} AND {number(high)}", power), (is_nothing, number(0))])


def _product(
    factors: Sequence[Factor], categories: Mapping[str, _Category], numbers: Mapping[str, tuple[str, float]]
) -> str:
    """`numbers` has each field's value and origin."""
    degree, values = sum(factor.power for factor in factors if not factor.levels), []
    for factor in factors:
        if factor.levels:
            values += categories[factor.field].by_level(dict.fromkeys(factor.levels, 1.0))
            continue
        value, origin = numbers[factor.field]
        value = clipped(value, factor.low, factor.high)
        if factor.above is not None:
            value = case([(f"{value} > {number(factor.above)}", minus(value, factor.above))], number(0))
        elif factor.below is not None:
            value = case(
                [(f"{value} < {number(factor.below)}", f"{number(factor.below)} - {value}")], number(0)
            )
        else:
            value = minus(value, origin if factor.is_plain else factor.minus or 0.0)
        if degree > 1:
            value = case([(f"abs({value}) < 1e{_LEAST_DIGITS // degree}", number(0))], value)
        values += [value] * factor.power
    return chained(" * ", values) if len(values) > 1 else values[0]
