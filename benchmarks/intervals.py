"""How often readers' intervals hold the target, and their score over that of rolling quantiles of the errors.

Run `python -m benchmarks.intervals`. It prints Markdown tables.
"""

import os

import numpy as np
import pandas as pd

from benchmarks.accuracy_readers import models_for
from benchmarks.accuracy_streams import noisy_streams, public_streams
from stream_lr.rows.batch import batch_from_columns

CASES = ((0.9, 1), (0.9, 100), (0.5, 1), (0.8, 1), (0.99, 1), (0.99, 100))  # A level and an age.
LEAST_ROWS, ROLLING_ROWS = 5000, 500


def judged(low, high, targets, level):
    """Coverage and interval score, after the first tenth of the rows; the score without its largest 0.1%."""
    low, high, targets = (column[len(column) // 10 :] for column in (low, high, targets))
    beyond = np.maximum(low - targets, 0) + np.maximum(targets - high, 0)
    scores = np.sort(high - low + 2 / (1 - level) * beyond)
    return np.mean(beyond == 0), scores[: len(scores) - len(scores) // 1000].mean()


def against_rolling(predictions, low, high, targets, level, age):
    """Our coverage, and our score over that of the same predictions' last errors, known `age` rows before."""
    errors = pd.Series(targets - predictions).rolling(ROLLING_ROWS, min_periods=1)
    tails = ((1 - level) / 2, (1 + level) / 2)
    rolling = [predictions + errors.quantile(tail).shift(age).to_numpy() for tail in tails]
    coverage, score = judged(low, high, targets, level)
    return coverage, score / judged(*rolling, targets, level)[1]


def measured(stream, level, age):
    models = models_for(stream, horizon=age, interval=level)
    models.keeps_bounds = True
    outcome = models.learn(batch_from_columns(stream.frame))
    low, high = outcome.bounds[outcome.learned].T
    return against_rolling(outcome.predictions, low, high, outcome.targets, level, age)


def long_public_streams(folder):
    return [stream for stream in public_streams(folder) if len(stream.frame) > LEAST_ROWS]


def report(streams):
    header = " | ".join(f"{level:.0%}, {age} old" for level, age in CASES)
    print(f"| stream | {header} |\n|---" + "|--:" * len(CASES) + "|")
    ratios = []
    for stream in streams:
        figures = [measured(stream, *case) for case in CASES]
        ratios.append([ratio for _, ratio in figures])
        print(f"| {stream.name} |", " | ".join("{:.1%}, {:.2f}".format(*pair) for pair in figures), "|")
    means = " | ".join(f"**{mean:.3f}**" for mean in np.exp(np.mean(np.log(ratios), axis=0)))
    print(f"| geometric mean | {means} |\n")


def main():
    if folder := os.environ.get("STREAM_LR_REFERENCE_DATA"):
        report(long_public_streams(folder))
    else:
        print("Set STREAM_LR_REFERENCE_DATA to measure on the public streams too.\n")
    report(noisy_streams())


if __name__ == "__main__":
    main()
