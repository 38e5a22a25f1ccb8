"""What checkpoints cost a shard behind a backlog: `python -m benchmarks.checkpoints`. It needs no broker."""

import json
import time

import numpy as np

from stream_lr.pipeline.commits import Intent
from stream_lr.pipeline.records import Records, Step
from stream_lr.pipeline.trainer import Trainer
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices
from stream_lr.state.format import Head
from stream_lr.state.restoring import Saved
from stream_lr.state.vault import Vault

TERMS, STEP, STEPS_PER_COMMIT, ROUNDS = 10, 50_000, 20, 3
CASES = {  # Keys, steps, and how far a slope moves from one step to the next.
    "one model": (0, 100, 0.0),
    "one model, a change every 50,000 rows": (0, 100, 1.0),
    "1,000 keys": (1000, 20, 0.0),
}


def make_values(keys: int, slope: float) -> Slices:
    random = np.random.default_rng(0)
    x = random.normal(size=(STEP, TERMS)).round(3)
    y = (x.sum(axis=1) + slope * x[:, 0] + random.normal(size=STEP)).round(3)
    names = [*(f"x{term}" for term in range(TERMS)), "y"]
    rows = (dict(zip(names, row, strict=True)) for row in np.column_stack([x, y]).tolist())
    named = (row | {"k": f"k{at % keys}"} if keys else row for at, row in enumerate(rows))
    return Slices.of([json.dumps(row).encode() for row in named])


def learn(values: list[Slices], keys: int, steps: int, *, keeps: bool) -> tuple[float, int]:
    """The CPU seconds, and the bytes of checkpoints written."""
    model, service = ModelSettings(model_per="k" if keys else None), ServiceSettings(topic=("t",), name="m")
    trainer = Trainer(model, service, 0, Saved.blank(Head(offsets={0: 0})), lambda: False)
    if keeps:
        trainer.keep_checkpoints(Vault(), 1)
    started, written = time.process_time(), 0
    for number in range(steps):
        offsets = number * STEP + np.arange(STEP)
        records = Records(offsets, 1 + offsets // 1000, Slices.nothing(STEP), values[number % 2])
        trainer.learn(Step(records, 0 * offsets, {0: (number + 1) * STEP}, {}))
        if (number + 1) % STEPS_PER_COMMIT == 0 and (commit := trainer.commit(Intent(True, False), 0.0)):
            written += sum(len(value or b"") for _, value, _ in commit.checkpoints)
    return time.process_time() - started, written


def main() -> None:
    print(
        "| Stream | CPU time with checkpoints, to that without | Bytes written for each row |\n|---|--:|--:|"
    )
    for name, (keys, steps, slope) in CASES.items():
        values = [make_values(keys, 0), make_values(keys, slope)]
        learn(values, keys, 2, keeps=True)
        runs = [[learn(values, keys, steps, keeps=keeps) for keeps in (False, True)] for _ in range(ROUNDS)]
        without, with_them = np.min(runs, axis=0)
        print(f"| {name} | {with_them[0] / without[0]:.2f} | {with_them[1] / steps / STEP:.1f} |", flush=True)


if __name__ == "__main__":
    main()
