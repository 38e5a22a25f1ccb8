"""The learner without a broker: beside other libraries, on a file, and as its sizes grow."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from river import linear_model, preprocessing
from scipy.linalg.blas import dsyrk
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
from vowpalwabbit import Workspace

from benchmarks.speed.rows import make_frame, make_levels
from benchmarks.speed.timing import alternate, print_rates, print_table, rate
from stream_lr import StreamRegressor
from stream_lr.formats.files.reader import FileReader
from stream_lr.learning.models import Models
from stream_lr.learning.warming import warm_up, warm_up_wide
from stream_lr.settings.commands import FileSettings
from stream_lr.settings.model import ModelSettings

POLARS_ENVIRONMENT = Path(".venv-polars")
PEER_CHUNK, CHUNK = 1000, 100_000
PASSES = 10  # For the two fastest, each with a new model. One is so short that a hiccup decides it.


def _chunks(frame, size):
    chunks = (frame.iloc[start : start + size] for start in range(0, len(frame), size))
    return [(chunk.drop(columns="y"), chunk["y"]) for chunk in chunks]


def _in_chunks(make_model, chunks):
    model = make_model()
    for x, y in chunks:
        model.learn_many(x, y)


def _ours(frame, passes=1, **options):
    one_pass = partial(_in_chunks, partial(StreamRegressor, **options), _chunks(frame, CHUNK))
    return rate(passes * len(frame), lambda: [one_pass() for _ in range(passes)])


def _river():
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def _row_by_row(rows, targets):
    model = _river()
    for row, y in zip(rows, targets, strict=True):
        model.predict_one(row)
        model.learn_one(row, y)


def _polars_python():
    python = POLARS_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        base = os.environ.get("PYTHON312") or shutil.which("python3.12")
        if not base:
            sys.exit("polars-online needs Python 3.12: put python3.12 on PATH, or name it in PYTHON312.")
        subprocess.run([base, "-m", "venv", POLARS_ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "polars-online==1.3.0"], check=True)
    return python


def _polars(python, file, rows):
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1", "POLARS_ONLINE_MAX_THREADS": "1"}
    command = [python, "-W", "ignore", "-m", "benchmarks.speed.polars_peer", file, str(PASSES)]
    seconds = float(subprocess.run(command, env=one_thread, check=True, stdout=subprocess.PIPE).stdout)
    return PASSES * rows / seconds


def learn_many(runs):
    warm_up()
    warm_up_wide()
    python, results = _polars_python(), {}
    for features, count in ((10, 500_000), (100, 100_000)):
        frame = make_frame(count, features)
        rows = frame.drop(columns="y").to_dict("records")
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            frame.to_parquet(file.name)
            contenders = {
                "river, row by row": rate(count, partial(_row_by_row, rows, frame["y"].tolist())),
                "river, learn_many": rate(count, partial(_in_chunks, _river, _chunks(frame, PEER_CHUNK))),
                "polars-online": partial(_polars, python, file.name, count),
                "stream-lr": _ours(frame, PASSES),
            }
            results[features] = alternate(contenders, runs)
        print_rates(
            f"In memory, {features} features", results[features], "river, row by row", "polars-online"
        )
    return results


def file(runs):
    def ours(path):
        settings = ModelSettings()
        models = Models(settings, "bench")
        for batch in FileReader(path, settings, FileSettings()):
            models.learn(batch)

    def scikit_learn(path):
        scaler, model = StandardScaler(), SGDRegressor()
        for chunk in pd.read_csv(path, chunksize=10_000):
            y = chunk.pop("y")
            model.partial_fit(scaler.partial_fit(chunk).transform(chunk), y)

    def vowpal_wabbit(path):
        Workspace(arg_list=["--quiet", "--data", path]).finish()

    warm_up()
    frame = make_frame(1_000_000, 10)
    with tempfile.TemporaryDirectory() as folder:
        csv, own_format = f"{folder}/rows.csv", f"{folder}/rows.vw"
        frame.to_csv(csv, index=False)
        line = "{10} | " + " ".join(f"x{j}:{{{j}}}" for j in range(10)) + "\n"
        Path(own_format).write_text("".join(line.format(*row) for row in frame.to_numpy().tolist()))
        contenders = {
            "stream-lr": rate(len(frame), partial(ours, csv)),
            "scikit-learn": rate(len(frame), partial(scikit_learn, csv)),
            "Vowpal Wabbit": rate(len(frame), partial(vowpal_wabbit, own_format)),
        }
        rates = alternate(contenders, runs)
    print_rates("From a text file, 10 features", rates, "stream-lr")
    return rates


def growth(runs):
    warm_up()
    warm_up_wide()
    long = make_frame(4_000_000, 10)
    sizes = {
        "terms": {
            n: _ours(make_frame(rows, n)) for n, rows in ((10, 1_000_000), (100, 200_000), (1000, 10_000))
        },
        "window": {n: _ours(long, window=n) for n in (1000, 10_000, 100_000, 1_000_000)},
        "keys": {
            n: _ours(make_frame(2_000_000, 10, keys=n), model_per="store") for n in (1, 100, 1000, 10_000)
        },
    }
    results = {}
    for name, contenders in sizes.items():
        costs = results[name] = {n: 1e6 / value for n, value in alternate(contenders, runs).items()}
        first = next(iter(costs.values()))
        rows = [[f"{n:,}", f"{cost:.2f}", f"{cost / first:.2f}"] for n, cost in costs.items()]
        print_table([name, "µs a row", "× the first"], rows)
    return results


def many_terms(runs):
    """1,000 terms beside the one sum of products that any exact fit needs, from a new model on and later."""
    rows, stages = 10_000, ("the first 10,000 rows", "the next 20,000")
    frames = {"dense": make_frame(3 * rows, 1000), "one-hot, from 10 fields": make_levels(3 * rows, 10, 101)}
    chunks = {name: _chunks(frame, rows) for name, frame in frames.items()}
    warm_up()
    warm_up_wide()
    models = {}

    def begin(name):
        models[name] = StreamRegressor()
        models[name].learn_many(*chunks[name][0])

    def go_on(name):
        _in_chunks(lambda: models[name], chunks[name][1:])

    contenders = {"dsyrk": rate(rows, partial(dsyrk, 1.0, np.ascontiguousarray(chunks["dense"][0][0]).T))}
    for name in frames:
        contenders[name, stages[0]] = rate(rows, partial(begin, name))
        contenders[name, stages[1]] = rate(2 * rows, partial(go_on, name))
    costs = {key: 1e6 / value for key, value in alternate(contenders, runs).items()}
    table = [["BLAS `dsyrk`", f"{costs['dsyrk']:.1f}", "1.00", ""]]
    for stage, name in product(stages, frames):
        cost = costs[name, stage]
        ratios = (f"{cost / costs[peer]:.2f}" for peer in ("dsyrk", ("dense", stage)))
        table.append([f"{name}: {stage}", f"{cost:.1f}", *ratios])
    print_table(["1,000 terms", "µs a row", "× dsyrk", "× dense"], table)
    return costs


def times(runs):
    """--time on each form of a time, beside the same terms from columns that the producer worked out."""
    warm_up()
    frame = make_frame(500_000, 10)
    at = pd.Series(pd.date_range("2025-01-01", periods=len(frame), freq="61s", tz="Europe/Oslo"))
    epoch, parts = at.dt.as_unit("s").astype("int64"), ("hour", "day_of_week", "month")
    ready = frame.assign(trend=epoch / 86_400, **{part: getattr(at.dt, part) for part in parts})
    contenders = {"columns": _ours(ready, categorical=parts, features=[*ready.columns.drop("y")])}
    for name, cells in {"epoch": epoch, "typed": at, "ISO text": at.astype(str)}.items():
        contenders[name] = _ours(frame.assign(at=cells), time="at", timezone="Europe/Oslo")
    rates = alternate(contenders, runs)
    print_rates("10 features and a time", rates, "columns")
    return rates


def discover(runs):
    """--discover over the plain speed, from a new model on, by the rows and what there is to find."""
    warm_up()
    curves = {
        "a line": lambda x: 0,
        "a bend and a product": lambda x: 2 * (x.x1 - 0.5).clip(0) + x.x2 * x.x3,
        "more than the cap": lambda x: x.filter(like="x").sum(axis=1) ** 2 / 2,
    }
    lengths, table = (20_000, 200_000, 1_000_000, 4_000_000), []
    for name, keys in [*((name, 0) for name in curves), ("a bend and a product", 100)]:
        ratios, options = [], {"model_per": "store"} if keys else {}
        for length in lengths:
            frame = make_frame(length, 10, keys=keys)
            frame["y"] += curves[name](frame)
            rates = alternate({on: _ours(frame, discover=on, **options) for on in (False, True)}, runs)
            ratios.append(f"{rates[True] / rates[False]:.2f}")
        table.append([name + f", {keys} keys" * bool(keys), *ratios])
    print_table(["to find", *(f"{length:,} rows" for length in lengths)], table)


def start(runs):
    def seconds(*command):
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started

    command = Path(sys.executable).with_name("stream-lr")
    contenders = {
        "import numpy": partial(seconds, sys.executable, "-c", "import numpy"),
        "--help": partial(seconds, command, "--help"),
    }
    times = alternate(contenders, 3 * runs)
    rows = [[name, f"{value:.3f}", f"{value / times['import numpy']:.2f}"] for name, value in times.items()]
    print_table(["Start", "s", "× import numpy"], rows)
    return times
