"""Where the worker thread's time goes, for one model and for many."""

import time
from collections import Counter
from statistics import median

from benchmarks.speed.rows import as_json, make_frame
from benchmarks.speed.timing import print_table
from stream_lr.formats.decoder import Decoder
from stream_lr.learning.warming import warm_up
from stream_lr.settings.model import ModelSettings
from stream_lr.slices import Slices
from stream_lr.state.format import Head
from stream_lr.state.restoring import Saved
from stream_lr.state.store import Store

ROWS, STEP, COMMIT_EVERY = 512_000, 64_000, 4


def stages(runs):
    warm_up()
    columns = {}
    for keys in (0, 1000):
        values = Slices.of(as_json(make_frame(ROWS, 10, keys=keys)))
        store = Store(Saved.blank(Head()), ModelSettings(model_per="store" if keys else None), "bench")
        first, *later = (_one_pass(store, values) for _ in range(runs + 1))
        if keys:
            columns[f"{keys:,} new keys"] = first
        columns[f"{keys or 1:,} running"] = {stage: median(one[stage] for one in later) for stage in first}
    rows = [[stage, *(f"{one[stage]:.2f}" for one in columns.values())] for stage in first]
    print_table(
        ["µs a row", *columns], [*rows, ["all", *(f"{sum(one.values()):.2f}" for one in columns.values())]]
    )
    return columns


def _one_pass(store, values):
    models = store.models
    seconds, decoder, solved = Counter(), Decoder(), models.solve_seconds

    def timed(stage, work, *arguments):
        started = time.perf_counter()
        result = work(*arguments)
        seconds[stage] += time.perf_counter() - started
        return result

    for step, start in enumerate(range(0, ROWS, STEP), 1):
        for batch in timed("decoding", list, decoder.decode(values[start : start + STEP])):
            timed("terms and gradient steps", models.learn, batch)
        seconds["solves and drift tests"] = models.solve_seconds - solved
        if step % COMMIT_EVERY == 0:
            timed("messages", lambda: [message.to_json() for message in models.publish(fresh=False)])
            timed("state", store.commit, Head())
    seconds["terms and gradient steps"] -= seconds["solves and drift tests"]
    return {stage: 1e6 * spent / ROWS for stage, spent in seconds.items()}
