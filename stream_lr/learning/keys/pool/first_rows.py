"""The pool's first rows. Most terms come among them, some late, and there was no scale to judge them by."""

import numpy as np

from stream_lr.arrays import Flags, Floats
from stream_lr.features.encoder import VOID, Change
from stream_lr.kernels.pool.following import add_rows
from stream_lr.learning.keys.pool.sums import Layout
from stream_lr.learning.saving import State

WILD, MISSED = 100.0, 6.0  # For a number and an error, in the distances that four rows in five are within.
FEWEST_ROWS, FEWEST_OWN, FEWEST_ERRORS = 8, 3, 64


class FirstRows:
    def __init__(self, state: State | None = None, terms: int = 0) -> None:
        saved = state or {"rows": b"", "keys": []}
        self._rows = np.frombuffer(saved["rows"]).reshape(-1, terms + 2)  # Last the target and the weight.
        self._keys = np.array(saved["keys"], object)

    def state(self) -> State:
        return {"rows": self._rows.tobytes(), "keys": self._keys.tolist()}

    def add(self, rows: Floats, keys: list[str | None]) -> None:
        self._rows, self._keys = np.vstack([self._rows, rows]), np.append(self._keys, np.array(keys, object))
        self._keep(self._rows[:, -1] > VOID)

    def forget(self, key: str | None) -> None:
        self._keep(self._keys != key)

    def _keep(self, kept: Flags) -> None:
        """The other rows stay too, without a key, since new terms are recalled by the rows' places."""
        self._keys[~kept] = None

    def follow(self, change: Change) -> None:
        self._rows = np.column_stack([change.extend(self._rows[:, :-2]), *change.void(*self._rows[:, -2:].T)])
        self._keep(self._rows[:, -1] > VOID)

    def drop_wild(self) -> set[str | None]:
        """Those with a number far from most rows', and from their own key's. Returns their keys."""
        values, is_kept = self._rows[:, :-1], self._keys.astype(np.bool_)
        if np.count_nonzero(is_kept) < FEWEST_ROWS:
            return set()
        distances = np.abs(values - np.median(values[is_kept], axis=0))
        limits = WILD * np.quantile(distances[is_kept], 0.8, axis=0, method="lower")
        is_far, keys = (distances > limits) & (limits > 0), set()
        for key in set(self._keys[is_far.any(axis=1) & is_kept].tolist()):
            if np.count_nonzero(own := self._keys == key) >= FEWEST_OWN:
                is_wild = own & (is_far & (distances > WILD * np.median(distances[own], axis=0))).any(axis=1)
                self._keep(~is_wild)
                keys |= {key} if is_wild.any() else set()
        return keys

    def drop_wild_starts(self, fit: Floats) -> set[str | None]:
        """Keys' first rows, which nothing has judged, if the keys' mean misses them as it does no others."""
        errors, distances = self._rows[:, -2] - fit[0] - self._rows[:, :-2] @ fit[1:], {}
        for key in dict.fromkeys(filter(None, self._keys.tolist())):
            if len(own := np.flatnonzero(self._keys == key)) > FEWEST_OWN:
                distances[own[0]] = np.abs(errors[own] - np.median(errors[own])) * np.sqrt(
                    self._rows[own, -1]
                )
        if sum(map(len, distances.values())) < FEWEST_ERRORS:
            return set()
        usual = np.quantile(np.concatenate(list(distances.values())), 0.8)
        wild = [row for row, own in distances.items() if own[0] > MISSED * max(usual, 2 * np.median(own)) > 0]
        keys, self._keys[wild] = set(self._keys[wild].tolist()), None
        return keys

    def summed(self, key: str | None, saved: bytes, layout: Layout) -> bytes:
        """A key's sums, made anew."""
        x, y, weight = (self._rows[self._keys == key][:, part].copy() for part in (slice(-2), -2, -1))
        state = layout.widened(layout.emptied(saved), np.flatnonzero(x.any(axis=0)))
        add_rows(state, x, y, weight)
        return state.tobytes()
