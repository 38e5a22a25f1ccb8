"""Keys whose coefficients are drawn about common ones, and the best that could be done for them."""

from dataclasses import dataclass

import numpy as np

from stream_lr import Model
from stream_lr.scoring.keyed import Scorer


@dataclass
class Shops:
    keys: int = 400
    rows: int = 20
    noise: float = 0.5
    slopes: float = 0.2  # How much they differ, like the next.
    intercepts: float = 0.0
    scales: tuple = (1,) * 5
    shifts: tuple = (0,) * 5
    levels: int = 1  # Of a category, whose effects all keys share.
    in_turn: bool = False  # Each key's rows come together.

    def __post_init__(self):
        self.random = np.random.default_rng(0)
        self.mean, self.spread = np.r_[3, np.linspace(1, 2, 5)], np.r_[self.intercepts, [self.slopes] * 5]
        self.truth, self.effects = self.new_keys(), 2 * self.random.normal(size=self.levels)
        owners = np.repeat(np.arange(self.keys), self.rows)
        self.owners = owners if self.in_turn else self.random.permutation(owners)
        self.columns, self._x, self._y = self.draw(self.owners, self.truth)

    def new_keys(self):
        return self.mean + self.spread * self.random.normal(size=(self.keys, 6))

    def draw(self, owners, truth):
        """The columns; and the plain terms, and the targets without the category's effect."""
        x = np.column_stack([np.ones(len(owners)), self.random.normal(size=(len(owners), 5))])
        y = (x * truth[owners]).sum(axis=1) + self.noise * self.random.normal(size=len(owners))
        levels = self.random.integers(self.levels, size=len(owners))
        columns = {f"x{j}": column for j, column in enumerate((x[:, 1:] * self.scales + self.shifts).T)}
        columns |= {"kind": np.char.add("kind ", levels.astype(str))} if self.levels > 1 else {}
        return columns | {"k": np.char.add("shop ", owners.astype(str)), "y": y + self.effects[levels]}, x, y

    def fresh(self):
        """New rows; and the errors on them of the Bayes fit, which knows the means, spreads and noise."""
        owners, best = np.tile(np.arange(self.keys), 8000 // self.keys), []
        for key in range(self.keys):
            x, y = self._x[self.owners == key], self._y[self.owners == key]
            scaled, left = x * self.spread / self.noise, (y - x @ self.mean) / self.noise
            best.append(
                self.mean + self.spread * np.linalg.solve(np.eye(6) + scaled.T @ scaled, scaled.T @ left)
            )
        columns, x, y = self.draw(owners, self.truth)
        return columns, y - (x * np.array(best)[owners]).sum(axis=1)


def as_rows(columns):
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(it.tolist() for it in columns.values()), strict=True)
    ]


def reader_of(messages):
    """From messages in JSON."""
    scorer = Scorer("test")
    for message in messages:
        scorer.replace(None, Model.from_json(message))
    return scorer
