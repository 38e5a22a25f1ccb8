"""Consoles and progress bars. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from stream_lr.cli.text import printable
from stream_lr.scoring.message import Message

_PIPE_WIDTH = 10_000  # A pipe has no edge to wrap at.


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def console(*, stderr: bool = False) -> Console:
    """Takes no string for markup, since any of them may hold a user's text."""
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return _Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if on_terminal else _PIPE_WIDTH,
        force_interactive=None if on_terminal else False,
    )


def print_json(messages: Iterable[Message]) -> None:
    sys.stdout.buffer.writelines(message.to_json() + b"\n" for message in messages)
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar(label: str, *, shown: bool = True) -> Iterator[Callable[[int, float | None], None]]:
    """Yields a function to call with the rows so far and, where it is known, the share that is done."""
    screen = console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeElapsedColumn(),
        console=screen,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
        disable=not (shown and screen.is_interactive),
    )
    task = bar.add_task(printable(label), total=None, rows=0)
    with bar:
        yield lambda rows, share: bar.update(
            task, rows=rows, completed=share, total=None if share is None else 1
        )
