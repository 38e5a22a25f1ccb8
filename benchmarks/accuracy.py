"""Progressive RMSE of stream-lr at its defaults, beside river, scikit-learn and Vowpal Wabbit.

Run `python -m benchmarks.accuracy`. It prints a Markdown table.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn

from benchmarks.accuracy_peers import PEERS
from benchmarks.accuracy_streams import made_up_streams, progressive_rmse, public_streams
from stream_lr.learning.learner import Learner
from stream_lr.rows.batch import batch_from_columns
from stream_lr.settings.model import ModelSettings

AGE = 100  # Of a downstream reader's coefficients, in rows.


def errors(stream, predict, learn):
    """The RMSE with current coefficients, and with those of AGE rows before."""
    targets = stream.frame[stream.target].to_numpy()
    current, old = np.zeros(len(targets)), np.zeros(len(targets))
    for row in range(len(targets)):
        current[row] = predict(row)
        if row + AGE < len(targets):
            old[row + AGE] = predict(row + AGE)
        learn(row)
    return progressive_rmse(current, targets), progressive_rmse(old[AGE:], targets[AGE:])


def our_errors(stream, serve):
    # Named, so that times are features here as they are for the peers.
    fields = {"features": tuple(stream.numeric), "categorical": tuple(stream.categorical)}
    settings = ModelSettings(target=stream.target, serve=serve, **fields)
    learner, rows = Learner(settings, stream.name, None, None), batch_from_columns(stream.frame).rows
    return errors(
        stream,
        lambda row: learner.predict(rows, np.array([row]))[0],
        lambda row: learner.learn(rows, np.array([row])),
    )


def peer_errors(stream, peer):
    records = stream.frame.to_dict("records")
    numeric = stream.numeric
    rows = [
        (
            {name: record[name] for name in numeric if not pd.isna(record[name])},
            {f"{name}={record[name]}": 1.0 for name in stream.categorical},
        )
        for record in records
    ]
    return errors(
        stream,
        lambda row: peer.predict(*rows[row]),
        lambda row: peer.learn(*rows[row], records[row][stream.target]),
    )


def report(streams, published):
    """`published` has errors of further set-ups by stream; the best peer may be one of those."""
    print(f"| stream | RMSE | best peer | ratio | {AGE} rows old: ratio | with `--serve exact` |")
    print("|---|--:|---|--:|--:|--:|")
    ratios = []
    for stream in streams:
        peers = {name: peer_errors(stream, make(stream)) for name, make in PEERS.items()}
        current = {name: pair[0] for name, pair in peers.items()} | published.get(stream.name, {})
        best, best_old = min(current, key=current.get), min(old for _, old in peers.values())
        ours, ours_old = our_errors(stream, "auto")
        ratios.append((ours / current[best], ours_old / best_old, our_errors(stream, "exact")[1] / best_old))
        figures = " | ".join(f"{ratio:.3f}" for ratio in ratios[-1])
        print(f"| {stream.name} | {ours:.5g} | {best} | {figures} |", flush=True)
    means = " | ".join(f"**{mean:.3f}**" for mean in np.exp(np.log(ratios).mean(axis=0)))
    print(f"| geometric mean | | | {means} |\n", flush=True)


def main():
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    np.seterr(all="ignore")  # Some peers diverge.
    if folder := os.environ.get("STREAM_LR_REFERENCE_DATA"):
        recorded = json.loads((Path(folder) / "streams" / "peers.json").read_text())
        published = {
            stream: {f"{peer} (recorded)": error for peer, error in about["learners"].items()}
            for stream, about in recorded.items()
        }
        report(public_streams(folder), published)
    else:
        print("Set STREAM_LR_REFERENCE_DATA to measure on the public streams too.\n")
    report(made_up_streams(), {})


if __name__ == "__main__":
    main()
