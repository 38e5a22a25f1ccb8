"""Prints models on the terminal."""

from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from stream_lr.cli import grids, summary
from stream_lr.cli.terminal.screen import console
from stream_lr.cli.text import count, printable
from stream_lr.scoring.message import Message

FIT_COLOURS = {"served": "blue", "sgd": "cyan", "minibatch": "magenta", "exact": "green"}
MAX_LISTED_MODELS = 30

_LIVE_WIDTH = 10
_NAME_WIDTH = 16
_FIRST_TO_GO = ("minibatch", "std error", "sgd", "t", "changes", "R²")


def table(grid: grids.Grid, width: int, *, live: bool = False) -> Table:
    """A `live` table keeps to one line a row, and its columns stay put."""
    grid = _narrowed(grid, width, live)
    has_words = live or any(row[-1] for row in grid.rows)
    result = Table(
        box=None, pad_edge=False, header_style="bold", collapse_padding=True, padding=(0, 1 if live else 2)
    )
    # Only the names may give way: a shortened number would be a wrong one.
    result.add_column(grid.header[0], overflow="ellipsis" if live else "fold")
    for name in grid.header[1:-1]:
        colour = FIT_COLOURS.get(name, "")
        result.add_column(
            Text(name, colour), justify="right", no_wrap=True, min_width=_LIVE_WIDTH if live else None
        )
    if has_words:
        result.add_column(grid.header[-1], no_wrap=True, min_width=5)
    for name, *numbers, words in grid.rows:
        alarming = words.startswith(("moved", "changed", "held"))
        cells = [*numbers, words] if has_words else numbers
        result.add_row(Text(name, no_wrap=live), *cells, style="bold yellow" if alarming else None)
    return result


def _narrowed(grid: grids.Grid, width: int, live: bool) -> grids.Grid:
    """Leaves out whole columns until the names have room."""
    columns = list(zip(grid.header, *grid.rows, strict=True))
    least, gap = (_LIVE_WIDTH, 1) if live else (0, 2)
    for name in _FIRST_TO_GO:
        names, *numbers, words = (max(map(len, column)) for column in columns)
        if (
            min(names, _NAME_WIDTH) + sum(max(each, least) + gap for each in numbers) + max(words, 5) + gap
            > width
        ):
            columns = [column for column in columns if column[0] != name]
    header, *rows = map(list, zip(*columns, strict=True))
    return grids.Grid(header, rows)


def print_models(messages: Sequence[Message], totals: Mapping[str, int] | None = None) -> None:
    if len(messages) == 1:
        _print_model(messages[0], totals)
        return
    screen = console()
    screen.print(f"{count(len(messages), 'model')}: {summary.counts(messages, totals)}\n", style="bold")
    screen.print(table(grids.models_grid(messages, MAX_LISTED_MODELS), screen.width))
    if slopes := grids.slopes_grid(messages, MAX_LISTED_MODELS):
        screen.print()
        screen.print(table(slopes, screen.width))
    rest = f"{len(messages) - MAX_LISTED_MODELS:,} more; " if len(messages) > MAX_LISTED_MODELS else ""
    screen.print(f"\n{rest}--json prints every model, with its coefficients.", style="dim")


def _print_model(message: Message, totals: Mapping[str, int] | None) -> None:
    screen = console()
    key = "" if message.key is None else f" for {printable(message.key)}"
    screen.print(f"{printable(message.target)}{key}: {summary.counts([message], totals)}\n", style="bold")
    screen.print(
        table(grids.stream_grid(message) if message.drift else grids.batch_grid(message), screen.width)
    )
    screen.print()
    facts = summary.facts(message)
    width = max(len(label) for label, _ in facts) + 2
    for label, sentence in facts:
        screen.print(Text.assemble((label.ljust(width), "bold"), sentence))
