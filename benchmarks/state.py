"""The bytes that a broker stores for a slow stream, with one commit a second: python -m benchmarks.state

The clock is simulated. Models begin with full windows, and run for long enough to include their snapshots.
All cases take some minutes; name some as arguments to run only those.
"""

import sys
import time
from typing import NamedTuple

import numpy as np

from benchmarks.speed.rows import as_json, make_frame
from benchmarks.speed.timing import print_table
from stream_lr.formats.decoder import Decoder
from stream_lr.kafka.service.output.writer import MESSAGES_GZIP, as_batches
from stream_lr.pipeline.pace import Pace
from stream_lr.pipeline.stages import Pipeline
from stream_lr.settings.model import ModelSettings
from tests.support.saving import Topic

MARKER_BYTES = 78  # A transaction ends with a control batch in each partition that it wrote to.
DAY, ALLOWANCE = 86_400, 50e6
PARTITIONS = 12


class Case(NamedTuple):
    features: int
    seconds: int
    keys: int = 0
    levels: int = 0  # Of one more field, a category.
    decimals: int = 6
    interval: int = 1  # Seconds between commits.

    @property
    def rate(self):
        return 100 if self.keys else 1

    def values(self, count):
        frame = make_frame(count, self.features, keys=self.keys).round(self.decimals)
        if self.levels:
            codes = np.random.default_rng(1).integers(self.levels, size=count)
            frame = frame.assign(
                c=[f"c{code}" for code in codes], y=(frame.y + codes % 7).round(self.decimals)
            )
        return as_json(frame)


CASES = {
    "10 terms": Case(10, 10_000),
    "1 term, short rows": Case(1, 10_000, decimals=1),
    "200 terms": Case(200, 9000),
    "200 one-hot terms": Case(1, 9000, levels=200, decimals=1),
    "1,000 keys, 10 terms": Case(10, 300, keys=1000),
    "1,000 keys, 1 term, short rows": Case(1, 300, keys=1000, decimals=1),
    "1,000 keys, 3 terms, short rows": Case(3, 300, keys=1000, decimals=1),
    "1,000 keys, 10 terms, short rows": Case(10, 300, keys=1000, decimals=1),
    "1,000 keys, 10 one-hot terms": Case(1, 300, keys=1000, levels=10, decimals=1),
    "The same, every 20 s": Case(1, 600, keys=1000, levels=10, decimals=1, interval=20),
}


def stored_bytes(records, gzip_level):
    batches = as_batches(((*record, ()) for record in records), 0, gzip_level)
    return sum(map(len, batches)) + MARKER_BYTES * bool(records)


def measure(case):
    """Bytes a day of input, state and coefficients; and the seconds that a restore then takes."""
    settings = ModelSettings(model_per="store" if case.keys else None)
    topic, decoder, before = Topic(), Decoder(), 3 * settings.window_rows * (case.keys or 1)
    models, values = topic.open(settings), case.values(before + case.rate * case.seconds)
    head, pipeline, began = topic.head, Pipeline(models, Pace(case.interval)), time.time_ns() // 1_000_000
    head.topic, head.offsets = "input", dict.fromkeys(range(PARTITIONS), 10_000_000)

    def second(number, rows):
        for batch in decoder.decode(rows):
            pipeline.learn(batch, np.full(len(rows), began + 1000 * number))
        for partition in {row % PARTITIONS for row in range(number, number + min(len(rows), PARTITIONS))}:
            head.offsets[partition] += len(rows)
            head.last_read[partition] = head.offsets[partition] - 1, time.time_ns() // 1_000_000
        messages = pipeline.publish(time.time(), fresh=False)
        for message in messages:
            message.shard, message.offsets = 0, head.offsets
        published = [(f"test/{message.key}".encode(), message.to_json()) for message in messages]
        return sum(map(len, rows)), *map(stored_bytes, (topic.commit(), published), (0, MESSAGES_GZIP))

    second(0, values[:before])
    step = case.rate * case.interval
    seconds = [
        second((at - before) // case.rate, values[at : at + step]) for at in range(before, len(values), step)
    ]
    totals = np.sum(seconds, axis=0)
    started = time.perf_counter()
    topic.open(settings)
    return *(totals * DAY / case.seconds), time.perf_counter() - started


def main():
    rows = []
    for name in sys.argv[1:] or CASES:
        read, state, coefficients, restore = measure(CASES[name])
        megabytes = [f"{count / 1e6:,.0f}" for count in (read, state, 3 * read + ALLOWANCE, coefficients)]
        rows.append([name, *megabytes, f"{(state + coefficients) / read:.1f}", f"{restore:.2f}"])
    print_table(
        ["MB a day", "input", "state", "its limit", "coefficients", "both ÷ input", "restore, s"], rows
    )


if __name__ == "__main__":
    main()
