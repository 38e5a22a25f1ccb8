"""Runs in an environment of its own. Prints the seconds that polars-online takes for its passes."""

import sys
import time

import polars
import polars_online

frame = polars.read_parquet(sys.argv[1]).rechunk()
columns = {"targets": ["y"], "features": frame.drop("y").columns}


def fit(rows):
    sgd = polars_online.spec.sgd("sgd", **columns, half_life=1000.0)
    ridge = polars_online.spec.ewridge("ridge", **columns, half_life=1000.0, standardize=True)
    polars_online.ModelBank([sgd, ridge]).fit_predict(rows)


fit(frame.head(1000))
started = time.perf_counter()
for _ in range(int(sys.argv[2])):
    fit(frame)
print(time.perf_counter() - started)
