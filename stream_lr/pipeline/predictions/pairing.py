"""Tells from a sample whether labels are in the same partitions as their rows."""

from stream_lr.formats.decoder import Decoder
from stream_lr.pipeline.predictions.ids import Ids
from stream_lr.pipeline.records import Records
from stream_lr.pipeline.schemas import Schemas, plain_keys
from stream_lr.pipeline.sources import PARTITION_MASK
from stream_lr.settings.model import ModelSettings

MOST_ROWS, MOST_LABELS = 20_000, 200_000


class Pairing:
    def __init__(self, model: ModelSettings) -> None:
        self._decoder, self._field = Decoder(model), model.join_on or ""
        self._rows: dict[bytes, int] = {}  # By an id's digest, its partition.
        self._labels: dict[bytes, int] = {}

    def wants(self, source: int) -> bool:
        return len(self._labels) < MOST_LABELS if source < 0 else len(self._rows) < MOST_ROWS

    def add(self, source: int, records: Records, schemas: Schemas | None) -> None:
        for batch in self._decoder.decode(records.values, records.keys, schemas):
            keys = plain_keys(batch, self._field, records.keys, schemas)
            ids = Ids(batch.rows, self._field, keys[batch.origins])
            digests = (digest.tobytes() for digest in ids.digests[ids.known])
            (self._labels if source < 0 else self._rows).update(
                dict.fromkeys(digests, source & PARTITION_MASK)
            )

    def count(self) -> tuple[int, int]:
        """The pairs found, and those among them whose row and label are apart."""
        both = self._rows.keys() & self._labels.keys()
        return len(both), sum(self._rows[digest] != self._labels[digest] for digest in both)
