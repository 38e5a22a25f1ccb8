"""What --pool gives 400 keys of 20 rows, on fresh rows: `python -m benchmarks.pooling`."""

import time

import numpy as np

from tests.support.learning import columns, feed, new_models, rmse
from tests.support.shops import Shops, reader_of

WORLDS = {
    "Slopes differ by 0.2; noise 1": {"noise": 1.0},
    "The same, noise 0.5": {},
    "The same, noise 0.1": {"noise": 0.1},
    "One key after another": {"in_turn": True},
    "Intercepts also differ, by 50": {"intercepts": 50},
    "A category of 30 levels too": {"levels": 30},
    "Keys do not differ": {"slopes": 0},
    "Slopes differ by 5, intercepts by 20": {"slopes": 5, "intercepts": 20},
}


def microseconds(keys: int, terms: int, rows: int, *, pool: bool) -> float:
    """Of CPU, for each row."""
    random = np.random.default_rng(0)
    x, models = random.normal(size=(rows, terms)), new_models(model_per="k", pool=pool)
    frame = columns(x, x.sum(axis=1) + random.normal(size=rows)) | {"k": random.integers(keys, size=rows)}
    started = time.process_time()
    for start in range(0, rows, 20_000):
        feed(models, {name: column[start : start + 20_000] for name, column in frame.items()})
    return 1e6 * (time.process_time() - started) / rows


def main() -> None:
    print("| Keys | Alone | `--pool` | Bayes | 90% interval |\n|---|---|---|---|---|")
    for title, world in WORLDS.items():
        shops, errors = Shops(**world), []
        fresh, best = shops.fresh()
        for pool in (False, True):
            models = new_models(model_per="k", pool=pool)
            feed(models, shops.columns)
            reader = reader_of(message.to_json() for message in models.messages(fresh=True))
            errors.append(reader.predict_many(fresh) - fresh["y"])
        low, high = reader.predict_interval_many(fresh)
        ratios = " | ".join(f"{rmse(each) / shops.noise:.2f}" for each in (*errors, best))
        print(f"| {title} | {ratios} | {np.mean((low <= fresh['y']) & (fresh['y'] <= high)):.1%} |")
    for keys, terms, rows in ((1000, 10, 200_000), (200, 50, 30_000)):
        alone, pooled = (microseconds(keys, terms, rows, pool=pool) for pool in (False, True))
        print(
            f"{keys:,} keys of {terms} terms: {pooled:.0f} µs a row, {pooled / alone:.1f} times that without"
        )


if __name__ == "__main__":
    main()
