"""The error that stream-lr's readers get at its defaults, over the best peer's, by the coefficients' age.

Then, with and without --discover, over that of refitted ridge and boosted trees.
Run `python -m benchmarks.accuracy`, with `--only ages` or `--only refitted` for one part. It prints Markdown.
"""

import argparse
import os
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import sklearn
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy_peers import PEERS
from benchmarks.accuracy_readers import AGES, ages_of, frozen_error, our_errors, recorded_errors, tenths
from benchmarks.accuracy_streams import curved_streams, made_up_streams, progressive_rmse, public_streams

REFITTED = {"ridge": partial(Ridge, 1), "trees": partial(HistGradientBoostingRegressor, random_state=0)}


def peer_errors(stream, peer):
    targets = stream.frame[stream.target].to_numpy()
    rows = [
        (
            {name: record[name] for name in stream.numeric if not pd.isna(record[name])},
            {f"{name}={record[name]}": 1.0 for name in stream.categorical},
        )
        for record in stream.frame.to_dict("records")
    ]
    predictions = {age: np.zeros(len(rows)) for age in ages_of(stream)}
    for learned, row in enumerate(rows):
        for age, made in predictions.items():
            if (scored := learned + age - 1) < len(rows):
                made[scored] = peer.predict(*rows[scored])
        peer.learn(*row, targets[learned])
    return {age: progressive_rmse(made, targets) for age, made in predictions.items()}


def refitted_error(stream, peer="ridge"):
    frame, targets = stream.frame, stream.frame[stream.target].to_numpy()
    levels = pd.get_dummies(frame.drop(columns=stream.target), columns=stream.categorical, dtype=float)
    predictions = np.zeros(len(frame))
    for last, scored in pairwise(tenths(stream)):
        scaler = StandardScaler().fit(frame[stream.numeric][: last.stop])
        terms = levels.assign(
            **dict(zip(stream.numeric, scaler.transform(frame[stream.numeric]).T, strict=True))
        )
        terms = terms.fillna(0).to_numpy()
        fitted = REFITTED[peer]().fit(terms[: last.stop], targets[: last.stop])
        predictions[scored] = fitted.predict(terms[scored])
    return progressive_rmse(predictions, targets)


def measured_errors(stream):
    peers = [peer_errors(stream, make(stream)) for make in PEERS.values()]
    best = {age: np.nanmin([errors[age] for errors in peers]) for age in ages_of(stream)}
    return best | {"frozen": refitted_error(stream)}


def report(streams, peers_on):
    columns, ratios = (*AGES, "frozen"), []
    print("| stream | " + " | ".join(map(str, columns)) + " |\n|---" + "|--:" * len(columns) + "|")
    for stream in streams:
        ours, peers = our_errors(stream), peers_on(stream)
        ratios.append([ours[column] / peers[column] if column in ours else np.nan for column in columns])
        figures = " | ".join("" if np.isnan(ratio) else f"{ratio:.3f}" for ratio in ratios[-1])
        print(f"| {stream.name} | {figures} |", flush=True)
    means = " | ".join(f"**{mean:.3f}**" for mean in np.exp(np.nanmean(np.log(ratios), axis=0)))
    print(f"| geometric mean | {means} |\n", flush=True)


def report_refitted(streams, peers_on):
    columns, ratios = (
        ("plain ÷ ridge", "plain ÷ trees", "discover ÷ plain", "discover ÷ ridge", "discover ÷ trees"),
        [],
    )
    print("| stream | " + " | ".join(columns) + " |\n|---" + "|--:" * len(columns) + "|")
    for stream in streams:
        errors = peers_on(stream) | {
            "plain": frozen_error(stream),
            "discover": frozen_error(stream, discover=True),
        }
        ratios.append([np.divide(*map(errors.get, column.split(" ÷ "))) for column in columns])
        print(f"| {stream.name} | " + " | ".join(f"{ratio:.3f}" for ratio in ratios[-1]) + " |", flush=True)
    means = " | ".join(f"**{mean:.3f}**" for mean in np.exp(np.log(ratios).mean(axis=0)))
    print(f"| geometric mean | {means} |\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("ages", "refitted"))
    only = parser.parse_args().only
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    np.seterr(all="ignore")  # Some peers diverge.
    if folder := os.environ.get("STREAM_LR_REFERENCE_DATA"):
        recorded = recorded_errors(folder)
        for table in {"ages": [report], "refitted": [report_refitted], None: [report, report_refitted]}[only]:
            table(public_streams(folder), lambda stream: recorded[stream.name])
    else:
        print("Set STREAM_LR_REFERENCE_DATA to measure on the public streams too.\n")
    if only != "refitted":
        report(made_up_streams(), measured_errors)
    if only != "ages":
        report_refitted(curved_streams(), lambda stream: {it: refitted_error(stream, it) for it in REFITTED})


if __name__ == "__main__":
    main()
