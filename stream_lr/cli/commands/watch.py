"""`stream-lr watch`: shows the messages on NAME.coefficients as they are published."""

import asyncio
import json
import re
import sys
import time

from rich.console import Console, ConsoleDimensions, Group, RenderableType
from rich.live import Live
from rich.text import Text

from stream_lr.cli import grids, summary
from stream_lr.cli.signals import run_until_terminated
from stream_lr.cli.terminal.dashboard import Dashboard
from stream_lr.cli.terminal.screen import console, print_json
from stream_lr.cli.terminal.tables import print_models, table
from stream_lr.cli.text import count, listing, number, printable
from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.follower import Follower
from stream_lr.kafka.client.tail import tail
from stream_lr.kafka.client.topics import Names
from stream_lr.rows.cells import read_label
from stream_lr.scoring.message import Message
from stream_lr.settings.commands import WatchSettings
from stream_lr.settings.kafka import ConnectionSettings, check_topic_name

_FRAME_SECONDS = 0.5
_PAST_ASCII = re.compile("[^ -~]+")


def watch(settings: WatchSettings, connection: ConnectionSettings) -> None:
    try:
        run_until_terminated(_watch(settings, connection))
    except KeyboardInterrupt:
        if settings.once:  # Otherwise Ctrl-C is the way to finish.
            raise


async def _watch(settings: WatchSettings, connection: ConnectionSettings) -> None:
    if settings.show == "predictions":
        check_topic_name("--name", settings.name)
        await tail(connection, Names.of(settings.name).predictions, _print_lines, follow=not settings.once)
        return
    screen = console()
    async with Follower(connection, settings.name) as follower:
        if settings.once:
            _print_latest(follower, settings)
        elif screen.is_interactive and not settings.json:
            await _show_live(screen, follower, settings)
        else:
            async for message in follower:
                if _is_chosen(message, settings):
                    print_json([message]) if settings.json else screen.print(_line(message))


def _print_lines(values: list[bytes]) -> None:
    """An id is a user's text, so what could drive a terminal is escaped, as JSON allows."""
    for value in values:
        line = _PAST_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], value.decode(errors="replace"))
        print(line)
    sys.stdout.flush()


def _is_chosen(message: Message, settings: WatchSettings) -> bool:
    return settings.only is None or read_label(settings.only) == message.key


def _chosen(follower: Follower, settings: WatchSettings) -> list[Message]:
    return [message for message in follower.messages() if _is_chosen(message, settings)]


def _print_latest(follower: Follower, settings: WatchSettings) -> None:
    if not (messages := _chosen(follower, settings)):
        raise StreamLRError(_why_nothing(follower, settings))
    (print_json if settings.json else print_models)(messages)


def _why_nothing(follower: Follower, settings: WatchSettings) -> str:
    if not (messages := follower.messages()):
        return f"{settings.name} has published nothing yet; start `stream-lr run`, and send it rows."
    if keys := sorted(message.key for message in messages if message.key is not None):
        return f"{settings.name} has no model for {settings.only!r}; its keys are {listing(keys)}."
    return f"{settings.name} is one model, without keys; leave out --only."


def _line(message: Message) -> str:
    verdict = f"{message.drift.verdict}: {summary.drift_detail(message)}" if message.drift else ""
    cost = f"{message.served} cost {number(message.cost)} at age {summary.cost_age(message):,}"
    if message.held:
        cost = f"held {summary.held_detail(message)}  {message.served} cost {number(message.cost)}"
    return (
        f"{summary.title(message)} version {message.version}  {summary.counts([message])}  {cost}  {verdict}"
    )


async def _show_live(screen: Console, follower: Follower, settings: WatchSettings) -> None:
    """Redraws on a timer, so that the age and the window's size stay current while nothing is published."""
    dashboard, version = Dashboard(), None
    with Live(console=screen, auto_refresh=False) as live:
        while True:
            messages = _chosen(follower, settings)
            size = ConsoleDimensions(screen.width, screen.height - 2)
            view: RenderableType
            if len(messages) == 1:
                if version != (version := messages[0].version):
                    dashboard.add(messages[0])
                view = dashboard.render(messages[0], size)
            else:
                view = _overview(messages, size) if messages else printable(_why_nothing(follower, settings))
            live.update(Group(_heading(follower, settings, messages), view), refresh=True)
            await asyncio.sleep(_FRAME_SECONDS)


def _heading(follower: Follower, settings: WatchSettings, messages: list[Message]) -> Text:
    name = summary.title(messages[0]) if len(messages) == 1 else printable(settings.name)
    heading = Text.assemble((name, "bold"), "  ", no_wrap=True, overflow="ellipsis")
    if not follower.connected:
        heading.append(" broker unreachable ", "bold reverse red").append(" ")
    heading.append(summary.counts(messages))
    if published := max((message.timestamp or 0 for message in messages), default=0):
        heading.append(f"  published {_age(time.time() - published)} ago", "dim")
    return heading


def _overview(messages: list[Message], size: ConsoleDimensions) -> Group:
    footer = Text(f"{count(len(messages), 'model')}; --only VALUE shows one in full.", "dim")
    return Group(table(grids.models_grid(messages, max(1, size.height - 2)), size.width, live=True), footer)


def _age(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"
