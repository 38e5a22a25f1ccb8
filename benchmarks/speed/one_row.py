"""A dict at a time, beside river's scaler and regression."""

import time

from river import linear_model, preprocessing

from benchmarks.speed.rows import make_frame
from benchmarks.speed.timing import alternate, print_table
from stream_lr import Model, StreamRegressor

ROWS, FEATURES = 20_000, 10


def one_row(runs):
    """CPU µs a row. Each run of learning begins with a new model."""
    frame = make_frame(ROWS, FEATURES)
    rows, targets = frame.drop(columns="y").to_dict("records"), frame.y.tolist()

    def river():
        return preprocessing.StandardScaler() | linear_model.LinearRegression()

    def learn(model):
        for x, y in zip(rows, targets, strict=True):
            model.predict_one(x)
            model.learn_one(x, y)
        return model

    def score(predict):
        for x in rows:
            predict(x)

    def cost(work):
        def run():
            started = time.process_time()
            work()
            return 1e6 * (time.process_time() - started) / ROWS

        return run

    theirs, ours = learn(river()), Model(learn(StreamRegressor()).messages()[0])
    works = {
        "predict_one with learn_one": (lambda: learn(StreamRegressor()), lambda: learn(river())),
        "Model.predict": (lambda: score(ours.predict), lambda: score(theirs.predict_one)),
    }
    results = {
        name: alternate({"stream-lr": cost(own), "river": cost(peer)}, runs)
        for name, (own, peer) in works.items()
    }
    lines = [
        [name, f"{it['stream-lr']:.2f}", f"{it['river']:.2f}", f"{it['stream-lr'] / it['river']:.2f}"]
        for name, it in results.items()
    ]
    print_table([f"{FEATURES} features", "CPU µs a row", "river's", "× river's cost"], lines)
    return results
