"""False alarms, delays and names of the drift verdict, and the exact fit's intervals and digits.

Run `python -m benchmarks.drift`. It prints Markdown tables.
"""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.accuracy_streams import public_streams
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.rows.batch import batch_from_columns, batch_from_dicts
from stream_lr.settings.model import ModelSettings
from tests.support.coverage import SHAPES, coverage
from tests.support.drifting import NOISES, as_batch, autocorrelated, final_drift, stationary, verdicts
from tests.support.nist import DEGREES, correct_digits, read_nist

WINDOW = 2000
RUNS = 50


def table(header, rows):
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def changes(found):
    """The samples and the terms of each change."""
    return list({drift.changes: drift.last_change for drift in found.values() if drift.changes}.values())


def false_alarms():
    for noise, slow in [*((noise, False) for noise in NOISES), ("autocorrelated", True)]:
        counts = Counter()
        for seed in range(100, 103):
            x, y = stationary(seed, 1_000_000, noise=noise)
            if slow:
                y -= x[:, 0]
                x[:, 0] = autocorrelated(np.random.default_rng(seed + 10), len(y), 0.99)
                y += x[:, 0]
            for case, settings in enumerate([{}, {"window": 256}, {"window": 50_000}, {"min_change": 0}]):
                counts[case] += final_drift(as_batch(x, y), **settings).changes
        yield noise + ", with an AR(1) 0.99 feature" * slow, *counts.values()


def detection(size=0.5, noise="gaussian", mean=0, correlation=0, window=WINDOW):
    delays, alone, once = [], 0, 0
    for seed in range(200, 200 + RUNS):
        start = int(np.random.default_rng(seed).integers(window, 4 * window))
        x, y = stationary(seed, 8 * window, noise=noise)
        y -= 2 * x[:, 1]
        x[:, 1] = correlation * x[:, 0] + np.sqrt(1 - correlation**2) * x[:, 1] + mean
        y[start:] += size * x[start:, 1]
        found = changes(verdicts(as_batch(x, y), window=window))
        delays += [(change.samples - start) / window for change in found[:1]]
        alone += bool(found) and found[0].terms == ["x1"]
        once += len(found) == 1
    spread = f"{min(delays):.2f} to {max(delays):.2f}" if delays else ""
    return len(delays), spread, alone, once


def creep():
    for mean in (0, 10):
        x, y = stationary(300, 200_000)
        x[:, 1] += mean
        found = changes(verdicts(as_batch(x, y + np.linspace(0, 5, len(y)) * x[:, 1])))
        named = [change.samples for change in found if change.terms == ["x1"]]
        yield mean, len(found), len(named), named[0]


def real_streams(folder):
    for stream in public_streams(folder):
        settings = {"target": stream.target, "categorical": tuple(stream.categorical)}
        found = verdicts(batch_from_columns(stream.frame), **settings)
        counts = Counter(drift.verdict for drift in found.values())
        named = {term.partition("=")[0] for change in changes(found) for term in change.terms}
        tally = [counts[verdict] for verdict in ("steady", "lagging", "changed")]
        yield stream.name, len(stream.frame), *tally, len(changes(found)), ", ".join(sorted(named))


def interval_coverage():
    cases = [{"shape": shape} for shape in SHAPES] + [{"memory": memory} for memory in (-0.5, 0.5, 0.9, 0.98)]
    cases += [{"memory": 0.9, **more} for more in ({"weighted": True}, {"l2": 0.1}, {"degree": 2})]
    cases += [{"memory": 0.98, "white": 1}, {"rare": True}, {"rare": True, "memory": 0.9}]
    cases += [{"memory": memory, "shape": "growing with x"} for memory in (0.9, 0.98)]
    for case in cases:
        covered = [coverage(1000, rows, offline=True, **case) for rows in (10, 30, 256, WINDOW)]
        yield case, *(f"{shares.min():.0f} to {shares.max():.0f}" for shares in covered)


def digits(folder):
    for name, degree in DEGREES.items():
        certified, intercept = read_nist(folder, name), not name.startswith("NoInt")
        batches = [batch_from_dicts(certified.rows)]
        message = fit_batch(batches, ModelSettings(degree=degree), intercept=intercept).message
        terms = sorted(message.coefficients, key=lambda term: (len(term), term))
        values = [message.intercept] * intercept + [message.coefficients[term] for term in terms]
        yield name, degree, f"{correct_digits(values, certified.values):.1f}"


def main():
    others = ["with `--window 256`", "`--window 50000`", "`--min-change 0`"]
    table(["noise", "false alarms in 3 million rows", *others], false_alarms())
    cases = [{}, {"noise": "student"}, {"noise": "autocorrelated"}, {"mean": 5}, {"mean": 1000}]
    cases += [{"correlation": 0.9}, {"correlation": 0.99}, {"size": 0.3}, {"size": 0.15}]
    cases += [{"window": 256}, {"window": 256, "size": 1}]
    header = ["case", f"caught, of {RUNS}", "delay in windows", "named alone", "counted once"]
    table(header, ((case, *detection(**case)) for case in cases))
    table(["mean of the creeping slope's feature", "changes", "that name it", "first at row"], creep())
    table(["noise", "% covered with 10 rows", "30", "256", "2,000"], interval_coverage())
    if folder := os.environ.get("STREAM_LR_REFERENCE_DATA"):
        table(
            ["stream", "rows", "steady", "lagging", "changed", "changes", "fields named"],
            real_streams(folder),
        )
        table(["NIST set", "degree", "correct digits"], digits(Path(folder)))


if __name__ == "__main__":
    main()
