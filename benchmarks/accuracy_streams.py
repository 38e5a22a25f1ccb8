"""The streams that accuracy is measured on: public ones, and made-up ones that are each hard in one way."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass
class Stream:
    name: str
    frame: pd.DataFrame
    target: str = "y"
    categorical: list[str] = field(default_factory=list)

    @property
    def numeric(self):
        return [name for name in self.frame if name != self.target and name not in self.categorical]


def progressive_rmse(predictions, targets):
    """Over all but the first tenth of the rows, without the largest 0.1% of the errors."""
    errors = np.nan_to_num(np.abs(np.asarray(predictions) - targets), nan=np.inf)[len(targets) // 10 :]
    kept = np.sort(errors)[: len(errors) - len(errors) // 1000]
    return float(np.sqrt(np.mean(kept**2)))


def public_streams(folder):
    folder = Path(folder) / "streams"
    for name, about in json.loads((folder / "streams.json").read_text()).items():
        frame = pd.read_csv(folder / about["file"], dtype=dict.fromkeys(about["categorical"], str))
        frame = frame[[*about["numeric"], *about["categorical"], about["target"]]]
        yield Stream(name, frame.dropna(subset=about["target"]), about["target"], about["categorical"])


def _stream(name, x, y, **categories):
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    for column, codes in categories.items():
        frame[column] = [f"level{code}" for code in codes]
    return Stream(name, frame, categorical=list(categories))


def made_up_streams(seed=0, rows=20_000):
    random = np.random.default_rng(seed)

    def normal(*shape):
        return random.normal(size=shape)

    x = normal(rows, 10) * 10.0 ** random.uniform(-3, 4, 10)
    yield _stream("mixed scales", x, x @ (normal(10) / x.std(axis=0)) + normal(rows))

    x = normal(600, 12) @ normal(12, 12)
    yield _stream("600 rows", x, x @ normal(12) + 3 * normal(600))

    x = normal(1000, 4) @ normal(4, 50) + 0.05 * normal(1000, 50)
    yield _stream("50 collinear, 1,000 rows", x, x @ normal(50) + normal(1000))

    x = np.column_stack([1.7e9 + 60.0 * np.arange(rows), normal(rows, 3)])
    yield _stream("epoch trend", x, (x[:, 0] - 1.7e9) / 20_000 + x[:, 1:] @ normal(3) + normal(rows))

    x = normal(rows, 6) @ normal(6, 6)
    x = x[np.argsort(x[:, 0])]
    yield _stream("sorted", x, x @ normal(6) + normal(rows))

    x = normal(rows, 4) @ normal(4, 50) + 0.05 * normal(rows, 50)
    yield _stream("50 collinear", x, x @ normal(50) + normal(rows))

    x, even = normal(rows, 3), random.integers(100, size=rows)
    skewed = random.choice(100, rows, p=(odds := 1 / np.arange(1, 101)) / odds.sum())
    y = x @ normal(3) + 2 * normal(100)[even] + 2 * normal(100)[skewed] + normal(rows)
    yield _stream("100 levels, twice", x, y, even=even, skewed=skewed)

    x = np.column_stack([random.lognormal(0, 1.5, (rows, 4)), random.standard_t(2.5, (rows, 4))])
    yield _stream("heavy tails", x, x @ normal(8) + 2 * random.standard_t(2.5, rows))

    x = normal(rows, 30)
    yield _stream("faint signal", x, x @ (0.03 * normal(30)) + normal(rows))

    x = normal(rows, 8)
    slopes = normal(8) + np.cumsum(0.01 * normal(rows, 8), axis=0)
    yield _stream("wandering slopes", x, (x * slopes).sum(axis=1) + normal(rows))

    x = normal(rows, 8)
    slopes = normal(5, 8).repeat(rows // 5, axis=0)
    yield _stream("sudden changes", x, (x * slopes).sum(axis=1) + normal(rows))

    x = pd.DataFrame(normal(rows, 6)).ewm(alpha=0.02).mean().to_numpy() * 10
    noise = pd.Series(normal(rows)).ewm(alpha=0.1).mean().to_numpy() * 4
    yield _stream("slow series", x, x @ normal(6) + noise + 0.5 * normal(rows))

    x = np.column_stack(
        [normal(rows, 3), (random.random((rows, 3)) < 0.02) * random.lognormal(0, 1, (rows, 3))]
    )
    claims = (random.random(rows) < 0.02) * random.lognormal(3, 0.5, rows)
    yield _stream("rare events", x, x @ (2 * normal(6)) + claims)


def noisy_streams(seed=0, rows=20_000):
    """One linear signal, under noises that are each hard for an interval in one way."""
    random, place = np.random.default_rng(seed), np.arange(rows)
    x, noise = random.normal(size=(rows, 4)), random.normal(size=rows)
    signal = x.sum(axis=1) / 2
    wander = pd.Series(random.normal(size=rows)).ewm(alpha=0.03, adjust=False).mean().to_numpy() * 8
    targets = {
        "normal": signal + noise,
        "skewed": signal + random.lognormal(0, 1, rows),
        "heavy tails": signal + random.standard_t(2, rows),
        "noise in proportion": np.exp(0.6 * signal) * random.gamma(6, 1 / 6, rows),
        "counts": random.poisson(np.exp(0.5 * signal)),
        "0 or 1": (signal + noise > 0) * 1.0,
        "mostly 0": (random.random(rows) < 0.1) * random.lognormal(0, 1, rows),
        "calm and wild spells": signal + noise * np.exp(0.6 * wander),
        "wandering level": signal + 2 * wander + 0.3 * noise,
        "steps in the noise": signal + noise * np.array([1, 4, 1, 0.2, 1])[5 * place // rows],
    }
    return [_stream(name, x, y) for name, y in targets.items()]


def curved_streams(seed=0, rows=10_000):
    """Streams that no line fits, and last one that a line does."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return random.normal(size=shape)

    for count in (600, rows):
        x = random.random((count, 10))
        y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
        yield _stream(f"Friedman's first, {count:,} rows", x, y + normal(count))

    x, shop = random.lognormal(0, 0.6, (rows, 4)), random.integers(12, size=rows)
    y = np.exp(0.4 * normal(12))[shop] * x[:, 0] ** -1.2 * x[:, 1] ** 0.5 * np.exp(0.2 * normal(rows))
    yield _stream("elasticities", x, y, shop=shop)

    x = normal(rows, 5)
    y = 2 * (x[:, 0] > 0.3) + 2 * (x[:, 1] > 0) * (x[:, 2] < 0.5) + np.abs(x[:, 3])
    yield _stream("steps", x, y + 0.5 * normal(rows))

    x, hour, day = normal(rows, 2), np.arange(rows) % 24, np.arange(rows) // 24 % 7
    y = np.where(day < 5, 5.0 * np.isin(hour, (7, 8, 16, 17)), 2.0 * (abs(hour - 14) < 4)) + np.tanh(
        2 * x[:, 0]
    )
    yield _stream("rush hours", x, y + normal(rows), hour=hour, day=day)

    x = normal(rows, 6)
    yield _stream("three at once", x, x[:, 0] * x[:, 1] * x[:, 2] + x[:, 3] + normal(rows))

    x = normal(rows, 10)
    yield _stream("a line", x, x @ normal(10) + normal(rows))
