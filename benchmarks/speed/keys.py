"""The time and memory of `learn_many` as keys grow, each in a process that holds one frame at a time."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.speed.cluster import peak_megabytes
from benchmarks.speed.rows import make_frame
from benchmarks.speed.timing import print_table
from stream_lr import StreamRegressor
from stream_lr.learning.warming import warm_up

FRAMES, FRAME_ROWS = 20, 100_000


def _learn(keys):
    warm_up()
    model, seconds = StreamRegressor(model_per="store"), 0.0
    for seed in range(FRAMES):
        x = make_frame(FRAME_ROWS, 10, keys=keys, seed=seed).drop(columns="y")
        y = x.x0 + 2 * x.x1 + make_frame(FRAME_ROWS, 1, seed=FRAMES + seed).x0
        started = time.process_time()
        model.learn_many(x, y)
        seconds += time.process_time() - started
    return 1e6 * seconds / (FRAMES * FRAME_ROWS), peak_megabytes(os.getpid())


def keyed_memory(runs):
    """One run is enough for memory."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = {keys: pool.submit(_learn, keys).result() for keys in (1, 10_000)}
    rows = [[f"{keys:,}", f"{cost:.2f}", f"{peak:.0f}"] for keys, (cost, peak) in results.items()]
    print_table(["keys", "CPU µs a row", "peak MB"], rows)
    return results
