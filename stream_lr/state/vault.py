"""A shard's checkpoints as records. Each part is a blob, which serves every checkpoint until it changes."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter

import msgspec

from stream_lr.state.catalogue import (
    BLOBS,
    CATALOGUE,
    CONTENTS_KEY,
    Answer,
    Catalogue,
    Checkpoint,
    decode_part,
)
from stream_lr.state.format import Record, chunk_key, compressed
from stream_lr.state.packing import pack
from stream_lr.state.thinning import byte_bound, worth_keeping

OUTCOMES = 32  # The last so many are kept.


class Blob(msgspec.Struct, array_like=True, gc=False):
    version: int  # Of the checkpoint that stored it.
    fingerprint: int = 0
    chunks: int = 0  # With none, the part has gone.
    size: int = 0
    samples: int = 0  # Of a model, like the next.
    cost: float | None = None


Contents = tuple[bytes, int, float | None]  # A part's packed value, and a model's samples and cost.
Part = tuple[str, int, Callable[[], Contents]]  # With its name and fingerprint.


class Vault:
    def __init__(self, stored: Mapping[str, list[bytes]] | None = None) -> None:
        """`stored` has the pieces of the catalogue and of the table of blobs."""
        self.catalogue = decode_part(stored[CATALOGUE], Catalogue) if stored else Catalogue()
        self.changed = False  # The catalogue has, since the last records.
        self._blobs = decode_part(stored[BLOBS], dict[str, list[Blob]]) if stored else {}  # Oldest first.
        self._contents = {part: len(chunks) for part, chunks in (stored or {}).items()}
        self._unwritten: dict[bytes, bytes | None] = {}
        self.unwritten_bytes = 0  # Any thread may read it.
        self._blobs_changed = not stored

    @property
    def size(self) -> int:
        return sum(blob.size for blobs in self._blobs.values() for blob in blobs)

    def blob(self, part: str, version: int) -> Blob | None:
        blobs = self._blobs.get(part, [])
        at = bisect_right(blobs, version, key=attrgetter("version"))
        return blobs[at - 1] if at and blobs[at - 1].chunks else None

    def keys(self, version: int) -> dict[str, list[bytes]]:
        """For each part of a checkpoint, the keys of its records."""
        return {part: list(_keys(part, blob)) for part in self._blobs if (blob := self.blob(part, version))}

    def add(self, checkpoint: Checkpoint, parts: Iterable[Part]) -> None:
        """It gets its size, and its cost: the models', weighted by their rows."""
        version, own = checkpoint.version, {}
        for part, fingerprint, contents in parts:
            blob = self.blob(part, version)
            if not blob or blob.fingerprint != fingerprint:
                data, samples, cost = contents()
                chunks = list(compressed(data))
                blob = Blob(version, fingerprint, len(chunks), sum(map(len, chunks)), samples, cost)
                self._unwritten.update(zip(_keys(part, blob), chunks, strict=True))
                self.unwritten_bytes += blob.size
                self._blobs.setdefault(part, []).append(blob)
            own[part] = blob
        for part in self._blobs.keys() - own.keys():
            if self._blobs[part][-1].chunks:
                self._blobs[part].append(Blob(version))
        costs = [(blob.cost, blob.samples) for blob in own.values() if blob.cost is not None]
        if rows := sum(samples for _, samples in costs):
            checkpoint.cost = math.fsum(cost * (samples / rows) for cost, samples in costs)
        checkpoint.size = sum(blob.size for blob in own.values())
        self.catalogue.checkpoints.append(checkpoint)
        self.catalogue.last_version = version
        self.changed = self._blobs_changed = True

    def tell(self, outcome: Answer) -> None:
        self.catalogue.outcomes, self.changed = [*self.catalogue.outcomes, outcome][-OUTCOMES:], True

    def thin(self, now: float, reach: int) -> None:
        kept = worth_keeping(self.catalogue, now, reach)
        self._keep(kept)
        while self.size > byte_bound(self.catalogue.checkpoints):
            kept.pop()
            self._keep(kept)

    def _keep(self, versions: list[int]) -> None:
        catalogue, kept = self.catalogue, sorted(versions)
        if len(kept) == len(catalogue.checkpoints):
            return
        catalogue.checkpoints = [each for each in catalogue.checkpoints if each.version in versions]
        for part, blobs in list(self._blobs.items()):
            # A blob serves the checkpoints from its own up to the next blob's.
            places = [*(bisect_left(kept, blob.version) for blob in blobs), len(kept)]
            left: list[Blob] = []
            for blob, first, end in zip(blobs, places, places[1:], strict=False):
                if first < end and (blob.chunks or left):
                    left.append(blob)
                else:
                    self._delete(_keys(part, blob))
            self._blobs[part] = left
            if not left:
                del self._blobs[part]
        self.changed = self._blobs_changed = True

    def _delete(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            if chunk := self._unwritten.pop(key, None):
                self.unwritten_bytes -= len(chunk)
            else:
                self._unwritten[key] = None

    def records(self) -> list[Record]:
        """What has changed, to be stored all or none. The catalogue is last, so that it is found at once."""
        if not self.changed:
            return []
        if self._blobs_changed:
            self._replace(BLOBS, self._blobs)
        self._replace(CATALOGUE, self.catalogue)
        records, self._unwritten = list(self._unwritten.items()), {}
        self.changed, self._blobs_changed, self.unwritten_bytes = False, False, 0
        return [*records, (CONTENTS_KEY, msgspec.json.encode(self._contents))]

    def _replace(self, part: str, value: object) -> None:
        chunks = list(compressed(pack(value)))
        self._delete(chunk_key(part, index) for index in range(len(chunks), self._contents.get(part, 0)))
        self._unwritten |= {chunk_key(part, index): chunk for index, chunk in enumerate(chunks)}
        self._contents[part] = len(chunks)


def _keys(part: str, blob: Blob) -> Iterator[bytes]:
    return (chunk_key(f"{blob.version}/{part}", index) for index in range(blob.chunks))
