"""An operator's orders, and the checkpoints that a rollback may name. It loads no learner."""

from collections.abc import Mapping, Sequence

import msgspec

from stream_lr.errors import StateError, StreamLRError
from stream_lr.pipeline.sources import LABELS, Sources
from stream_lr.state.catalogue import Catalogue, Checkpoint
from stream_lr.state.format import Head, compare_settings
from stream_lr.state.standing import UNBOUNDED, Skip


class RefusedError(StreamLRError):
    """An order cannot be carried out, and has changed nothing."""


class Directive(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An order, as it is on `NAME.directives`."""

    id: str
    kind: str  # hold, release or rollback.
    only: str | None = None
    to: dict[int, int] = {}  # For each shard, the version of its checkpoint.
    replay: bool = False
    skips: list[Skip] = []

    @property
    def verb(self) -> str:
        return "roll back" if self.kind == "rollback" else self.kind

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, value: bytes | None) -> "Directive | None":
        try:
            return msgspec.json.decode(value or b"", type=cls)
        except ValueError:  # Someone else's record.
            return None


def after(directives: Sequence[Directive], last: str | None) -> list[Directive]:
    """Those that follow the one with this id. If it has gone, so have all before it."""
    ids = [each.id for each in directives]
    return list(directives[len(ids) - ids[::-1].index(last) :] if last in ids else directives)


def sources_in(head: Head) -> Sources:
    labels = {LABELS: head.label_topic} if head.label_topic else {}
    return Sources(dict(enumerate((head.topic or "").split(","))) | labels)


def find(catalogues: Mapping[int, Catalogue], version: int) -> tuple[int, Checkpoint]:
    """The checkpoint, and its shard."""
    kept = {it.version: (shard, it) for shard, own in catalogues.items() for it in own.checkpoints}
    if version in kept:
        return kept[version]
    below, above = sorted(it for it in kept if it < version), sorted(it for it in kept if it > version)
    near = " and ".join(f"{it} ({kept[it][1].samples:,} samples)" for it in below[-1:] + above[:1])
    cure = f"the nearest {'are' if below and above else 'is'} {near}" if near else "there is none yet"
    raise RefusedError(f"Version {version} is no checkpoint; {cure}. `stream-lr checkpoints` lists them.")


def choose(catalogues: Mapping[int, Catalogue], versions: Sequence[int]) -> dict[int, Checkpoint]:
    """One for each shard. A shard that is not named goes back at least as far as those that are."""
    chosen: dict[int, Checkpoint] = {}
    for shard, checkpoint in (find(catalogues, version) for version in versions):
        if (other := chosen.setdefault(shard, checkpoint)) is not checkpoint:
            raise RefusedError(f"--to names both {other.version} and {checkpoint.version}; keep one.")
    earliest = min(chosen.values(), key=lambda each: each.last_row_time)
    for shard, catalogue in catalogues.items():
        if shard not in chosen and catalogue.checkpoints:
            chosen[shard] = _counterpart(catalogue, earliest, shard)
    return chosen


def _counterpart(catalogue: Catalogue, named: Checkpoint, shard: int) -> Checkpoint:
    if twin := next((it for it in catalogue.checkpoints if it.order and it.order == named.order), None):
        return twin
    earlier = [it for it in catalogue.checkpoints if it.last_row_time <= named.last_row_time]
    own = {it.version for it in catalogue.lineage()}
    if not earlier:
        raise RefusedError(
            f"Shard {shard} has no checkpoint as early as {named.version}; name one of its own too, as in "
            f"--to {named.version},{catalogue.checkpoints[0].version}."
        )
    return max(earlier, key=lambda it: (it.version in own, it.last_row_time, it.version))


def check(directive: Directive, checkpoint: Checkpoint, catalogue: Catalogue) -> None:
    """Refuse a rollback for whatever the catalogue alone shows."""
    head, origin = checkpoint.head, catalogue.origin
    try:
        if head.topic != origin.topic or head.label_topic not in (None, origin.label_topic):
            topics = " and ".join(sources_in(head).topics.values())
            raise StateError(f"was learned from {topics}; go back to the same topics")
        compare_settings(head.settings, origin.settings)
    except StateError as error:
        raise RefusedError(
            f"Checkpoint {checkpoint.version} {error} with `stream-lr run --reset`, and then roll back."
        ) from error
    for skip in directive.skips:
        if _has_learned(checkpoint, skip):
            clean = [it for it in catalogue.checkpoints if not _has_learned(it, skip)]
            cure = (
                f"use an earlier one, such as {clean[-1].version}" if clean else "none that is kept has not"
            )
            raise RefusedError(f"Checkpoint {checkpoint.version} has read into --skip {skip.text}; {cure}.")


def check_retention(
    order: Directive, checkpoint: Checkpoint, starts: Mapping[int, int], present: Mapping[int, int]
) -> dict[int, int]:
    """Where a replay begins. `starts` are the oldest offsets left; records that it would skip may be gone."""
    offsets = {
        source: checkpoint.head.offsets.get(source, 0) for source in {*checkpoint.head.offsets, *present}
    }
    for source, start in starts.items():
        for skip in sorted(order.skips, key=lambda skip: skip.first):
            if skip.source == source and skip.first <= offsets.get(source, start) < start:
                offsets[source] = max(offsets[source], min(skip.last + 1, start))
        if source < 0 and source not in checkpoint.head.offsets:  # As a new label topic is read.
            offsets[source] = start
        if offsets.get(source, start) < start:
            topic, partition = sources_in(checkpoint.head).place(source)
            lost = f"{offsets[source]}..{start - 1}"
            raise RefusedError(
                f"Retention has deleted offsets {lost} of partition {partition} of {topic}, which a replay "
                f"from checkpoint {checkpoint.version} needs; choose a later one, leave out --replay, or do "
                f"without them by --skip {topic}:{partition}:{lost}."
            )
    return offsets


def _has_learned(checkpoint: Checkpoint, skip: Skip) -> bool:
    """An open start means from the checkpoint on, so then only the end counts."""
    if skip.is_by_offset:
        offset = checkpoint.head.offsets.get(skip.source or 0, 0)
        return checkpoint.samples > 0 and offset > (skip.last if skip.first == -UNBOUNDED else skip.first)
    return checkpoint.last_row_time >= (skip.until if skip.since == -UNBOUNDED else skip.since)
