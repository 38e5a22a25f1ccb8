"""Drives decoders and encoders, and keeps every row's terms as a learner's window would."""

import io
import json

import numpy as np
import pyarrow as pa

from stream_lr.features.diagnosis import Survey
from stream_lr.features.encoder import Encoder
from stream_lr.formats.decoder import Decoder
from stream_lr.rows.batch import batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.files import read_file

TRUTH = {"intercept": 7.0, "area": 2.5, "rooms": -3.0, "city=Tromsø": 10.0, "city=Bodø": -4.0}


def flats(count=60):
    """Rows whose y follows TRUTH exactly."""
    rows = []
    for n in range(count):
        area, rooms, city = 980.5 + 7.25 * (n * n % 17), 1 + n % 4, ["Oslo", "Tromsø", "Bodø"][n % 3]
        y = 7 + 2.5 * area - 3 * rooms + TRUTH.get(f"city={city}", 0)
        rows.append({"area": area, "rooms": rooms, "city": city, "y": y})
    return rows


def as_json(rows):
    return [json.dumps(row).encode() for row in rows]


def as_arrow(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


class Encoded:
    def __init__(self, **options):
        self.settings = ModelSettings(**options)
        self.encoder, self.survey = Encoder(self.settings), Survey(self.settings)
        self.x, self.y, self.weight = np.zeros((0, 0)), [], []
        self.origins, self.rejections, self.skipped = [], [], []

    def batches(self, batches):
        for batch in batches:
            segments, rejected = self.encoder.encode(batch.rows, np.arange(len(batch.rows)))
            for segment in segments:
                earlier = segment.change.extend(self.x) if segment.change else self.x
                self.x = np.vstack([earlier, segment.x])
                self.y += segment.y.tolist()
                self.weight += segment.weight.tolist()
                self.origins += batch.origins[segment.index].tolist()
            rejections = batch.rejections_with(rejected)
            self.survey.add(batch, rejections)
            self.rejections += rejections
            self.skipped += batch.skipped
        return self

    def dicts(self, rows, chunk=500):
        starts = range(0, len(rows), chunk)
        return self.batches(batch_from_dicts(rows[start : start + chunk]) for start in starts)

    def records(self, values):
        return self.batches(Decoder(self.settings).decode(values))

    def file(self, path, **options):
        return self.batches(read_file(str(path), self.settings, **options))

    @property
    def names(self):
        return [term.name for term in self.encoder.terms]

    @property
    def reasons(self):
        return [(rejection.origin, rejection.reason.value) for rejection in self.rejections]

    def column(self, name):
        return self.x[:, self.names.index(name)].tolist()

    def coefficients(self):
        """By least squares, in raw units."""
        solution = np.linalg.lstsq(np.column_stack([np.ones(len(self.y)), self.x]), self.y)[0]
        to_raw = self.encoder.to_raw()
        return dict(
            zip(["intercept", *self.names], solution if to_raw is None else to_raw @ solution, strict=True)
        )

    def bits(self):
        return self.names, self.encoder.fields, self.x.tobytes(), self.y
