"""The memory that a million waiting rows take, and the time to restore them: python -m benchmarks.waiting

Each is measured in a process of its own, from records of 10 features. A file stands in for the state topic.
"""

import gc
import pickle
import resource
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.speed.timing import print_table
from stream_lr.cli.warming import load_kernels
from stream_lr.pipeline.commits import Intent
from stream_lr.pipeline.records import Records, Step
from stream_lr.pipeline.trainer import Trainer
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices
from stream_lr.state.format import Head
from stream_lr.state.restoring import Saved, read_saved

ROWS, STEP = 1_000_000, 10_000
FIELDS = ["id", *(f"x{at}" for at in range(10))]
MOST_MB, MOST_SECONDS = 300, 30
CASES = {
    "whole numbers": lambda at: at,
    "UUIDs, also as keys": lambda at: str(uuid.UUID(int=hash(f"{at}") ** 2)),
}


def start(saved):
    service = ServiceSettings(topic=("rows",), name="model")
    return Trainer(ModelSettings(join_on="id"), service, 0, saved, lambda: False)


def megabytes():
    """Resident now, and at the most."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return (
        np.array([pages * resource.getpagesize(), 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])
        / 1e6
    )


def fill(case, path):
    load_kernels(ModelSettings(), records=True, predictions=True)
    trainer, before = start(Saved.blank(Head(offsets={0: 0}))), megabytes()[0]
    with path.open("wb") as file:
        for first in range(0, ROWS, STEP):
            offsets = np.arange(first, first + STEP)
            ids = list(map(CASES[case], offsets.tolist()))
            cells = zip(ids, *np.random.default_rng(first).normal(size=(10, STEP)).tolist(), strict=True)
            values = [msgspec.json.encode(dict(zip(FIELDS, row, strict=True))) for row in cells]
            keys = Slices.of([each.encode() if isinstance(each, str) else None for each in ids])
            records = Records(offsets, 1_700_000_000_000 + offsets, keys, Slices.of(values))
            trainer.learn(Step(records, 0 * offsets, {0: first + STEP}, {}))
            pickle.dump(trainer.commit(Intent(publish=False, fresh=False), 0).state, file)
    return megabytes() - before


def restore(path):
    load_kernels(ModelSettings(), records=True, predictions=True)
    table, before, began = {}, megabytes()[0], time.perf_counter()
    with path.open("rb") as file:
        while file.peek(1):
            table.update(record[:2] for record in pickle.load(file))
    saved = read_saved(table)
    del table
    trainer = start(saved)
    seconds = time.perf_counter() - began
    assert trainer.report().labels.waiting == ROWS
    return *(megabytes() - before), seconds


def main():
    lines, missed = [], False
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            path = Path(folder, "state")
            held, _ = pool.submit(fill, case, path).result()
            restored, peak, seconds = pool.submit(restore, path).result()
            sizes = held, restored, peak, path.stat().st_size / 1e6
        lines.append([case, *(f"{size:.0f}" for size in sizes), f"{seconds:.1f}"])
        missed |= max(held, restored) > MOST_MB or seconds > MOST_SECONDS
    print_table(
        ["ids", "MB held", "MB once restored", "MB while restoring", "MB written", "restore, s"], lines
    )
    return missed


if __name__ == "__main__":
    sys.exit(main())
