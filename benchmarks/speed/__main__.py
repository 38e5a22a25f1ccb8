"""Measure speed beside the peers, and print Markdown tables. Needs Linux, and an otherwise idle machine."""

import argparse
import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # Before numpy loads.

from benchmarks.speed import joining, library, plot, schemas, service
from benchmarks.speed.cluster import start_cluster
from benchmarks.speed.keys import keyed_memory
from benchmarks.speed.one_row import one_row
from benchmarks.speed.stages import stages

WITHOUT_BROKER = {
    part.__name__: part
    for part in (
        library.learn_many,
        one_row,
        library.file,
        library.growth,
        library.many_terms,
        library.discover,
        library.times,
        library.start,
        stages,
        keyed_memory,
    )
}
WITH_BROKER = {
    part.__name__: part
    for part in (
        service.throughput,
        schemas.avro,
        service.many_keys,
        service.wide,
        service.memory,
        service.latency,
        service.idle,
        joining.join,
        joining.prediction_latency,
        joining.restore,
    )
}
PARTS = [*WITHOUT_BROKER, *WITH_BROKER]
PLOT = "docs/images/speed.png"

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--runs", type=int, default=5)
options = parser.parse_args()

results = {}
for name in options.only:
    if name in WITHOUT_BROKER:
        results[name] = WITHOUT_BROKER[name](options.runs)
    else:
        with start_cluster() as cluster:
            results[name] = WITH_BROKER[name](cluster, options.runs)
if results.keys() >= {"throughput", "learn_many", "growth"}:
    plot.draw(results, PLOT)
    print(f"Drew {PLOT}.")
