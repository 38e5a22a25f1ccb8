"""Messages as tables of cells, for the terminal and the report alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from stream_lr.cli.summary import FITS, cost_age, rmse
from stream_lr.cli.text import listing, number, printable
from stream_lr.rows.times import CYCLES
from stream_lr.scoring.message import Fit, Linear, Message
from stream_lr.scoring.terms import Term

MOST_SLOPES = 5


class Grid(NamedTuple):
    """A table whose first column holds names and whose last holds words. Numbers lie between."""

    header: list[str]
    rows: list[list[str]]


def stream_grid(message: Message, truth: Mapping[str, float] | None = None) -> Grid:
    """The served coefficients and the three fits side by side, after the true ones if they are known."""
    exact = message.fits.get("exact")
    values = {"truth": [truth.get(name) for name in _names(message)]} if truth else {}
    values |= {"served": _values(message, message)}
    values |= {name: _values(message, message.fits.get(name)) for name in FITS}
    columns = {name: [number(value) for value in column] for name, column in values.items()}
    if not truth:
        columns["std error"] = [number(value, 2) for value in _errors(message, exact)]
    rows = zip(_names(message), *columns.values(), _notes(message, exact), strict=True)
    return Grid(["term", *columns, ""], _grouped(message, rows))


def batch_grid(message: Message) -> Grid:
    fit = message.fits[message.served]
    values, errors = _values(message, message), _errors(message, fit)
    header, columns = ["term", "coefficient"], [[number(value, 6) for value in values]]
    if any(error is not None for error in errors):
        ratios = [
            value / error if value is not None and error else None
            for value, error in zip(values, errors, strict=True)
        ]
        header += ["std error", "t"]
        columns += [[number(error) for error in errors], [number(ratio, 3) for ratio in ratios]]
    if fit and (robust := fit.robust_std_errors) is not None:
        header.append("robust error")
        columns.append(
            list(map(number, [fit.robust_intercept_std_error, *map(robust.get, message.coefficients)]))
        )
    rows = zip(_names(message), *columns, _notes(message, fit), strict=True)
    return Grid([*header, ""], _grouped(message, rows))


def models_grid(messages: Sequence[Message], most: int) -> Grid:
    """A row for each of the `most` models that are held or have most rows."""
    rows = []
    for message in _largest(messages, most):
        exact, drift = message.fits.get("exact"), message.drift
        rows.append(
            [
                _key(message),
                f"{message.samples:,}",
                rmse(message.cost),
                f"{cost_age(message):,}",
                number(exact.r2 if exact else None, 3),
                f"{drift.changes:,}" if drift else "–",
                _verdict(message),
            ]
        )
    return Grid(["key", "rows", "RMSE", "at age", "R²", "changes", "verdict"], rows)


def _verdict(message: Message) -> str:
    drift = message.drift
    words = f"{drift.verdict} {listing(drift.terms, 2)}".strip() if drift else ""
    return f"held ({printable(message.held.why)}), {words}" if message.held else words


def slopes_grid(messages: Sequence[Message], most: int) -> Grid | None:
    """The same models' slopes, if they are few. Levels would not compare: each has its own reference."""
    listed = _largest(messages, most)
    terms = (term for message in listed for term in message.terms)
    names = list(dict.fromkeys(term.name for term in terms if term.kind == "number"))
    if not 0 < len(names) <= MOST_SLOPES:
        return None
    rows = [[_key(each), *(number(each.coefficients.get(name)) for name in names), ""] for each in listed]
    return Grid(["key", *map(printable, names), ""], rows)


def _largest(messages: Sequence[Message], most: int) -> list[Message]:
    """After those that are held."""
    return sorted(messages, key=lambda it: (not it.held, -it.samples, it.key or ""))[:most]


def _key(message: Message) -> str:
    name = "(unknown keys)" if message.is_pool else message.name
    return printable(name if message.key is None else message.key)


def _grouped(message: Message, rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """A message has its terms in the order of admission. Here come numbers by degree, levels, and finds."""
    intercept, *others = map(list, rows)
    cycles = {field.name: CYCLES.get(field.function or "", ()) for field in message.fields}

    found = {each.name: place for place, each in enumerate(message.discovered or ())}

    def key(term: Term) -> tuple[int, str, int, str]:
        cycle = cycles.get(term.field or "", ())
        rank = cycle.index(term.level) if term.level in cycle else sum(it.power for it in term.factors)
        return found.get(term.name, -1), term.field or "", rank, term.name

    keys = map(key, message.terms)
    return [intercept, *(row for _, row in sorted(zip(keys, others, strict=True)))]


def _names(message: Message) -> list[str]:
    return ["intercept", *map(printable, message.coefficients)]


def _values(message: Message, fit: Linear | Message | None) -> list[float | None]:
    if fit is None:
        return [None] * (1 + len(message.coefficients))
    return [fit.intercept, *(fit.coefficients.get(name) for name in message.coefficients)]


def _errors(message: Message, fit: Fit | None) -> list[float | None]:
    errors = (fit and fit.std_errors) or {}
    return [fit.intercept_std_error if fit else None, *(errors.get(name) for name in message.coefficients)]


def _notes(message: Message, fit: Fit | None) -> list[str]:
    notes = {it.name: f"row {it.row:,}, gain {it.gain:.1%}" for it in message.discovered or ()}
    notes |= dict.fromkeys(message.drift.terms if message.drift else (), "moved")
    if fit:
        notes |= dict.fromkeys(fit.redundant or (), "redundant") | dict.fromkeys(
            fit.constant or (), "constant"
        )
    return [notes.get(name, "") for name in ("intercept", *message.coefficients)]
