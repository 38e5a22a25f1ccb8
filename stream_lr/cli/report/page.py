"""The page that --report writes. It is one file, with no script, and it fetches nothing."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.cli import grids, summary
from stream_lr.cli.report import plots, shapes
from stream_lr.cli.report.trace import MAX_PAIRS, Pairs, Trace
from stream_lr.cli.text import count, listing, printable
from stream_lr.learning.discovery.effects import Effects
from stream_lr.scoring.message import Message

_MAX_TABLE_MODELS = 500
_MAX_LISTED_CHANGES = 8
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 }
h2 { font-size: 1.3rem; margin: 2.5rem 0 0; padding-top: 1rem; border-top: 1px solid #d9dde3 }
h3 { font-size: 1.1rem; margin: 1.8rem 0 0 }
p { color: #566070; margin: .2rem 0 .6rem }
p.warning { color: #7a3b00; background: #fff4e5; padding: .3rem .7rem; border-radius: 4px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1.2rem; background: #f5f6f8;
     padding: .8rem 1rem; border-radius: 6px }
dt { font-weight: 600 } dd { margin: 0 }
svg { width: 100%; height: auto } svg text { font-family: inherit !important }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .25rem .9rem; text-align: right; border-bottom: 1px solid #eceef1; white-space: nowrap }
tr > :first-child, tr > :last-child { text-align: left }
tr > :first-child { padding-left: 0; white-space: normal; min-width: 8rem }
"""


def learn_report(
    source: str, messages: Sequence[Message], trace: Trace, warnings: Sequence[str], totals: Mapping[str, int]
) -> bytes:
    with plots.style():
        scatter = _scatter(trace.pairs, messages[0].target, _how_predicted(messages, trace))
        if len(messages) == 1 and not messages[0].is_pool:
            course = _course(messages[0], trace)
            parts = [*course[:-1], scatter, course[-1]]
        else:
            parts = [_models(messages, len(trace.paths)), scatter]
            for message in messages:
                if message.key in trace.paths:
                    parts += [_tag("h2", summary.title(message)), *_course(message, trace)]
    return _page(source, messages, warnings, parts, totals)


def fit_report(
    source: str,
    message: Message,
    pairs: Pairs,
    costs: Floats,
    effects: Effects | None,
    warnings: Sequence[str],
) -> bytes:
    """`costs` are those of gradient descent, step by step; the normal equation has none."""
    parts = [_facts(message)]
    fit = message.fits[message.served]
    with plots.style():
        parts += _discovered(message, effects)
        if len(costs) > 1:
            note = "Half the mean squared error on the training rows."
            parts.append(_section("Cost", note, plots.descent_curve(costs)))
        if fit and (errors := fit.robust_std_errors) and any(errors.values()):
            names = list(errors)
            values = np.array([fit.coefficients[name] for name in names])
            figure = plots.coefficient_intervals(names, values, np.array(list(errors.values())))
            note = "Robust 95% intervals, the surest first. One that crosses 0 may have no effect."
            parts.append(_section("Intervals", note, figure))
        parts.append(_scatter(pairs, message.target, "These are the training rows."))
    parts.append(_section("Coefficients", f"{_units(message)}.", _table(grids.batch_grid(message))))
    return _page(source, [message], warnings, parts)


def _how_predicted(messages: Sequence[Message], trace: Trace) -> str:
    if rows := trace.settings.horizon_rows:
        how = f"Each row was predicted with coefficients at least {count(rows, 'row')} old."
    elif trace.settings.pool:
        how = "Each row was predicted just before it was learned. Paths are of the keys' own fits."
    elif len(messages) == 1:
        how = (
            "Each row was predicted as a saved model would: with coefficients at least "
            f"{count(messages[0].horizon or 1, 'row')} old by the end, and younger before."
        )
    else:
        how = "Each row of the models below was predicted with coefficients at least its model's horizon old."
    return f"{how} The RMSE is of the last rows only."


def _models(messages: Sequence[Message], detailed: int) -> str:
    grid = grids.models_grid(messages, _MAX_TABLE_MODELS)
    which = "All" if len(grid.rows) == len(messages) else f"The {len(grid.rows)} largest"
    note = f"{which}, by their count of rows. Details of {detailed} that came early in the file follow."
    return _section("Models", note, _table(grid))


def _course(message: Message, trace: Trace) -> list[str]:
    path = trace.paths[message.key]
    cost = (
        "Half the mean squared error on recent rows. The fits are judged on the very next row, and what is "
        f"served as a reader finds it: {count(message.horizon or 1, 'row')} later, by the end."
    )
    changes = [f"row {row:,} ({listing(terms, 3)})" for row, terms in path.changes.items()]
    if changes:
        cost += f" Changes caught: {listing(changes, _MAX_LISTED_CHANGES)}."
    terms = f"{_units(message)}, by rows learned."
    if len(message.coefficients) >= plots.MAX_PLOTTED_TERMS:
        terms += f" Shown are {plots.MAX_PLOTTED_TERMS} terms: those that moved, then the surest."
    last = "After the last row. The standard errors are the exact fit's."
    return [
        _facts(message),
        *_discovered(message, trace.effects.get(message.key)),
        _section("Cost", cost, plots.cost_curve(path)),
        *_by_age(message),
        _section("Coefficient paths", terms, plots.coefficient_paths(path, message)),
        _section("Coefficients", last, _table(grids.stream_grid(message))),
    ]


def _units(message: Message) -> str:
    return f"Of the {message.link.function} of the target" if message.link else "In the file's own units"


def _discovered(message: Message, effects: Effects | None) -> list[str]:
    if not effects:
        return []
    parts, unit = [], f"{message.link.function}({message.target})" if message.link else message.target
    if effects.curves:
        note = (
            "How the mean prediction moves as a field takes each value and the others stay as they were. "
            f"The 95% intervals are from {count(effects.rows, 'row')}, and take the choice of terms as given."
            + _strongest(len(effects.curves), shapes.MAX_CURVES)
        )
        parts.append(
            _section("Fitted curves", note, shapes.curves(effects.curves[: shapes.MAX_CURVES], unit))
        )
    if surfaces := effects.surfaces[: shapes.MAX_SURFACES]:
        note = "The same for two fields that the model multiplies. Grey cells have no rows."
        note += _strongest(len(effects.surfaces), shapes.MAX_SURFACES)
        parts.append(_section("Interactions", note, shapes.heat_maps(surfaces, unit)))
    return parts


def _strongest(found: int, most: int) -> str:
    return f" Shown are the strongest {most} of {found}." * (found > most)


def _by_age(message: Message) -> list[str]:
    note = "What a reader paid on recent rows, by the age of the coefficients that were served for that age."
    enough = len(message.cost_by_age or ()) > 1
    return [_section("Cost by age", note, plots.cost_by_age(message))] if enough else []


def _scatter(pairs: Pairs, target: str, note: str) -> str:
    if not (shown := len(pairs.columns()[0])):
        return ""
    if shown < pairs.total:
        note += f" Shown are {shown:,} of {pairs.total:,}{', picked at random' * (shown == MAX_PAIRS)}."
    note += " The wildest few may lie off the axes."
    return _section("Predictions", note, plots.predictions_and_residuals(pairs, target))


def _page(
    source: str,
    messages: Sequence[Message],
    warnings: Sequence[str],
    parts: Sequence[str],
    totals: Mapping[str, int] | None = None,
) -> bytes:
    heading = f"{messages[0].target}, from {source}"
    models = "" if len(messages) == 1 else f"{count(len(messages), 'model')}: "
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", f"{heading} · stream-lr"),
        f"<style>{_STYLE}</style>",
        _tag("h1", heading),
        _tag("p", f"{models}{summary.counts(messages, totals)}."),
        *(f'<p class="warning">{escape(printable(warning))}</p>' for warning in warnings),
        *parts,
        "</html>\n",
    ]
    return "\n".join(lines).encode()


def _section(heading: str, note: str, markup: str) -> str:
    return f"<section>{_tag('h3', heading)}{_tag('p', note)}\n{markup}</section>"


def _facts(message: Message) -> str:
    return (
        f"<dl>{''.join(_tag('dt', label) + _tag('dd', text) for label, text in summary.facts(message))}</dl>"
    )


def _table(grid: grids.Grid) -> str:
    lines = ["".join(_tag("th", cell) for cell in grid.header)]
    lines += ["".join(_tag("td", cell) for cell in row) for row in grid.rows]
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"
