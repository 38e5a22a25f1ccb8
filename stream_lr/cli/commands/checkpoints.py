"""`stream-lr checkpoints`: lists the kept states, the oldest first, and the orders that stand."""

import json
from collections.abc import Mapping
from typing import Any

from stream_lr.cli.signals import run_until_terminated
from stream_lr.cli.text import listing, number, printable
from stream_lr.kafka.client.ordering import Desk, open_desk
from stream_lr.pipeline.listing import as_json, ways_back
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.orders import ListSettings
from stream_lr.state.catalogue import Catalogue

SHOWN_SHOCKS = 3
_WORDS = ("time", "offsets", "why")


def checkpoints(settings: ListSettings, connection: ConnectionSettings) -> None:
    run_until_terminated(_list(settings, connection))


async def _list(settings: ListSettings, connection: ConnectionSettings) -> None:
    async with open_desk(connection, settings.name) as desk:
        kept = [
            as_json(each, shard, desk.shards)
            for shard, own in desk.catalogues.items()
            for each in own.checkpoints
        ]
        if settings.json:
            print("\n".join(map(json.dumps, kept)))
        else:
            _print_table([_cells(each, desk.shards) for each in kept])
            _print_shocks(desk.catalogues, desk.shards)
            await _print_orders(desk)


def _cells(checkpoint: dict[str, Any], shards: int) -> dict[str, str]:
    offsets = [f"{partition}:{offset}" for partition, offset in checkpoint["offsets"].items()]
    return ({"shard": str(checkpoint["shard"])} if shards > 1 else {}) | {
        "version": str(checkpoint["version"]),
        "samples": f"{checkpoint['samples']:,}",
        "time": checkpoint["time"],
        "cost": number(checkpoint["cost"]),
        "offsets": ",".join(offsets[:3]) + ",…" * (len(offsets) > 3),
        "why": printable(checkpoint["why"]),
    }


def _print_table(rows: list[dict[str, str]]) -> None:
    """No cell is cut to fit the terminal, since they are copied into commands."""
    rows = [{name: name for name in rows[0]}, *rows]
    widths = {name: max(len(row[name]) for row in rows) for name in rows[0]}
    for row in rows:
        cells = ((cell.ljust if name in _WORDS else cell.rjust)(widths[name]) for name, cell in row.items())
        print("  ".join(cells).rstrip())


def _print_shocks(catalogues: Mapping[int, Catalogue], shards: int) -> None:
    if lines := [f"  {flags}" for flags in ways_back(catalogues, shards)[-SHOWN_SHOCKS:]]:
        print("", "To go back and learn again without the rows of shocks, give rollback:", *lines, sep="\n")
    if any(line.endswith("..") or ".. " in line for line in lines):
        print("A range with no end is that of a shock that has not passed. It may be a real change.")


async def _print_orders(desk: Desk) -> None:
    lines = [
        f"Last order{f' in shard {shard}' * (desk.shards > 1)}, {outcome.verdict}: {printable(outcome.text)}"
        for shard, catalogue in desk.catalogues.items()
        for outcome in catalogue.outcomes[-1:]
        if outcome.verdict != "elsewhere"
    ]
    if waiting := await desk.waiting():
        lines.append(f"Orders that wait for the service: {listing([order.verb for order in waiting])}.")
    if lines:
        print("", *lines, sep="\n")
