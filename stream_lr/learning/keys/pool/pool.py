"""Takes rows through the keys' own models and their pooled fits, and renews the prior at row counts.

Nothing here reaches a key's own model, so that one is restored from the state's log as it is without a pool.
The sums are saved whole, with each key's counts.
"""

import heapq
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.features.encoder import Change, Encoder, Segment
from stream_lr.kernels.guard import FIRST_ROWS as FIRST_JUDGED
from stream_lr.kernels.pool import following as f
from stream_lr.kernels.pool import sums as s
from stream_lr.kernels.waiting.matching import SCORE
from stream_lr.learning.fleet import Groups
from stream_lr.learning.forecasting import Tasks
from stream_lr.learning.holds.frozen import Frozen
from stream_lr.learning.holds.hold import Hold
from stream_lr.learning.holds.holding import Taken
from stream_lr.learning.keys.pool.errors import Errors
from stream_lr.learning.keys.pool.first_rows import FirstRows
from stream_lr.learning.keys.pool.pieces import Piece, encode, scored_at, turn_rows, within
from stream_lr.learning.keys.pool.prior import Prior
from stream_lr.learning.keys.pool.sums import Layout, head_of
from stream_lr.learning.learner import Learner, Learners
from stream_lr.learning.saving import State
from stream_lr.learning.serving.outlet import new_turn, output_of
from stream_lr.rows.columns import Rows, take_rows
from stream_lr.settings.model import ModelSettings

FIRST_ROWS = 512
GROWTH, USUAL_PERIOD, ROWS_PER_KEY = 8, 2048, 48  # A renewal is due when an eighth of the rows are new.
MOST_KEYS, FEWEST_KEYS = 1024, 64  # The prior is of the keys with the newest rows,
RENEWAL_WORK = MOST_KEYS * 24**3  # and of fewer if they have many terms.
FORMER_KEYS = 128  # Retired keys' sums, which make up that number.
PATIENCE, GUARDED_ROWS = 3, 64  # The second is when --on-shock hold begins to guard a key's own model.


class Pool:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.encoder, self.prior = settings, Encoder(settings), Prior()
        self.errors = Errors(settings.interval_level)
        self.samples = 0
        self.hold: Hold | None = None
        self.is_learning = False  # The sums are then behind the keys' own models.
        self.changed: dict[str | None, None] = {}  # Keys whose sums changed with no row. The owner clears it.
        self._offered, self._due, self._epoch = 0, 1, 0  # The rows that were to be learned, rejected or not.
        self._first: FirstRows | None = FirstRows()
        self._former: dict[int, bytes] = {}
        self._lay_out()

    def _lay_out(self) -> None:
        settings, rules = self.settings, self.prior.rules
        turn, rules["horizon"] = new_turn(settings, 0, None), settings.horizon_rows or 1
        rules[["link", "floor", "ceiling"]] = turn.link, turn.floor, turn.ceiling
        is_guarded = settings.on_shock == "hold"
        rules[["patience", "most_rows"]] = (math.inf, GUARDED_ROWS) if is_guarded else (PATIENCE, f.OLD_ROWS)
        self.layout = Layout(self.prior.table, self._epoch, settings.horizon_rows or 1)

    @property
    def is_young(self) -> bool:
        return self._first is not None

    @property
    def reach(self) -> tuple[float, float]:
        first, last = self.prior.rules[["first_day", "last_day"]].item()
        return first, last

    def next_stop(self, learns: Flags) -> int:
        """How many of these rows may be learned before `attend`."""
        return min(int(learns.cumsum().searchsorted(self._due - self._offered)) + 1, len(learns))

    def learn(
        self,
        rows: Rows,
        groups: Groups,
        tasks: Tasks | None,
        learners: Learners,
        take: Callable[[Groups], Taken],
    ) -> Taken:
        """`take` is for the keys' own models. Its predictions are replaced where pooled fits serve."""
        taken, offered = Taken([], [], None), tasks.learns if tasks else np.ones(len(rows), np.bool_)
        owners = np.full(len(rows), None)
        scored = scored_at(tasks) if tasks and self.settings.join_on else None
        for learner, index in groups.items():
            owners[index] = learner.key
        is_routed, numbers = owners.astype(np.bool_), self._offered + offered.cumsum()
        self._offered, self.is_learning = int(numbers[-1]), True
        for piece in encode(self.encoder, rows, offered & is_routed, self.reach):
            span, lines = slice(piece.start, piece.end), piece.lines
            if piece.first and piece.first.change:
                self._follow_terms(piece.first.change, piece.first, learners)
            lines[:, f.NUMBER] = numbers[span]
            if tasks and len(unknown := np.flatnonzero(~is_routed[span] & piece.is_encoded)):
                self._score_unknown(rows, piece, unknown, tasks)
            left = groups if len(lines) == len(rows) else within(groups, piece.start, piece.end)
            while left:
                turns = left if scored is None else {it: _turn(it, own, scored) for it, own in left.items()}
                left = {it: own[len(turns[it]) :] for it, own in left.items() if len(own) > len(turns[it])}
                part = take(turns)
                self._follow(rows, piece, turns, part, tasks)
                taken = _joined(taken, part, turns)
            self._end(piece, owners[span])
        self.is_learning = False
        return taken

    def _follow(self, rows: Rows, piece: Piece, turns: Groups, taken: Taken, tasks: Tasks | None) -> None:
        x, lines, start, prior = piece.x, piece.lines, piece.start, self.prior
        for run in taken.runs:
            lines[run.rows - start, f.OWN] = run.predictions
        for refusal in taken.refused:
            lines[refusal.rows - start, f.TARGET] = np.nan
        is_whole = piece.is_encoded.all()
        for learner, own in turns.items():
            index = own - start if is_whole else (own - start)[piece.is_encoded[own - start]]
            if learner.hold:
                lines[index, f.OWN] = np.nan
            state = self.layout.open(learner.pooled)
            while not f.follow(state, prior.table, prior.rules, x, lines, index):
                learned = index[~np.isnan(lines[index, f.TARGET])]
                state = self.layout.widened(state, np.flatnonzero(x[learned].any(axis=0)))
            learner.pooled = state.tobytes()
            if learner.hold:
                lines[index, f.SCORE : f.ERROR] = np.nan
            if tasks and not learner.serves and self.hold and self.hold.frozen:  # Readers lack this key.
                _enter_frozen(tasks, rows, own, self.hold.frozen)
        for run in taken.runs:
            is_pooled = np.isfinite(lines[run.rows - start, f.AGED])
            index = run.rows[is_pooled]
            run.predictions[is_pooled], low, high = self.predictions(
                *lines[index - start][:, [f.AGED, f.SPREAD]].T
            )
            if taken.bounds is not None:
                taken.bounds[index] = np.column_stack([low, high])
        if tasks:
            index = np.concatenate(list(turns.values()))
            self._enter(tasks, index, *lines[index - start][:, [f.SCORE, f.SPREAD]].T)

    def correction(self, squares: Floats) -> Floats:
        """Of the link, for errors that are normal with these variances."""
        squares = np.nan_to_num(squares)
        return squares if self.settings.link == "sqrt" else np.minimum(squares / 2, f.LARGEST_CORRECTION)

    def predictions(self, scores: Floats, spreads: Floats) -> tuple[Floats, Floats, Floats]:
        """With their lows and highs."""
        (low, high, squares), output = self.errors.bounds(spreads), output_of(self.settings)
        values = output.bounded(
            output.link.inverse(scores, self.correction(squares)) if output.link else scores
        )
        return values, *output.interval(scores + low, scores + high, values)

    def _enter(self, tasks: Tasks, index: Ints, scores: Floats, spreads: Floats) -> None:
        chosen = np.isfinite(scores) & (tasks.does[index] & SCORE > 0)
        tickets, scores, entries = tasks.tickets[index[chosen]], scores[chosen], tasks.entries
        low, high, squares = self.errors.bounds(spreads[chosen])
        entries["prediction"][tickets] = scores
        entries["low"][tickets], entries["high"][tickets] = scores + np.minimum(low, 0), scores + high
        entries["correction"][tickets] = self.correction(squares) if self.settings.link else 0

    def _score_unknown(self, rows: Rows, piece: Piece, index: Ints, tasks: Tasks) -> None:
        if self.hold:
            if self.hold.frozen:
                _enter_frozen(tasks, rows, piece.start + index, self.hold.frozen)
        elif self.prior.generation:
            fit = self.prior.fit
            scores = fit[0] + (piece.x[index] * fit[1:]).sum(axis=1)
            self._enter(tasks, piece.start + index, scores, np.full(len(index), np.inf))

    def _end(self, piece: Piece, owners: NDArray[np.object_]) -> None:
        lines = piece.lines
        self.samples += int(np.count_nonzero(is_learned := ~np.isnan(lines[:, f.TARGET])))
        self.errors.add(lines[np.isfinite(lines[:, f.ERROR]), f.ERROR])
        if self._first:
            kept = ~np.isnan(lines[:, f.WEIGHT])  # All that the encoder took.
            rows = np.hstack([piece.x, np.nan_to_num(lines[:, : f.OWN])])
            self._first.add(rows[kept], np.where(is_learned, owners, None)[kept].tolist())  # type: ignore[call-overload]

    def _follow_terms(self, change: Change, first: Segment, learners: Learners) -> None:
        """While the pool has all its rows it sums them again. Later, a new term is taken as absent before."""
        if self._first or len(change.kept) + 1 < self.prior.table.shape[1]:
            self._epoch, self._former = self._epoch + 1, {}
        self.prior.follow(change.kept, first.columns, first.x[0])
        self._lay_out()
        if self._first:
            self._first.follow(change)
            self._sum_again(self._first, [it for it in learners.values() if it.pooled])

    def _sum_again(self, first: FirstRows, learners: list[Learner]) -> None:
        for learner in learners:
            learner.pooled = first.summed(learner.key, learner.pooled, self.layout)
            self.changed[learner.key] = None

    def attend(self, learners: Learners) -> None:
        if self._offered >= self._due:
            self.renew(learners)

    def renew(self, learners: Learners) -> None:
        longest = max(USUAL_PERIOD, ROWS_PER_KEY * min(len(learners), MOST_KEYS), 2 * len(learners))
        self._due = self._offered + max(1, min(self._offered // GROWTH, longest))
        if self._first:
            thinned = self._first.drop_wild() or self._first.drop_wild_starts(self.prior.fit)
            self._sum_again(self._first, [learners[key] for key in thinned if key in learners])
            self._first = self._first if self.samples < FIRST_ROWS else None
        if self.settings.on_shock == "hold" and not self._is_calm(learners):
            return
        if keys := self._sample(learners):
            self.errors.renew(*self.prior.renew(keys, self.encoder.terms))
            self.prior.rules["calibration"] = self.errors.calibration

    def _is_calm(self, learners: Learners) -> bool:
        """If no key is held by a shock, those whose rows have long been left out have changed for good."""
        if any(learner.shocked for learner in learners.values()):
            return False
        for key, learner in learners.items():
            if learner.pooled and head_of(learner.pooled)[s.STRIKES] >= GUARDED_ROWS:
                learner.pooled, self.changed[key] = self.layout.emptied(learner.pooled).tobytes(), None
        return True

    def _sample(self, learners: Learners) -> list[Floats]:
        saved = (*(learner.pooled for learner in learners.values()), *self._former.values())
        heads = ((head_of(each), each) for each in saved if each)
        ranked = ((head[s.LAST], it) for head, it in heads if head[s.WEIGHT] and head[s.EPOCH] == self._epoch)
        newest = heapq.nlargest(max(FORMER_KEYS, min(len(learners), MOST_KEYS)), ranked)
        keys: list[Floats] = []
        work = 0.0
        for _, each in newest:
            if work < RENEWAL_WORK or len(keys) < FEWEST_KEYS:
                keys.append(state := self.layout.open(each))
                count = int(state[s.ACTIVE])
                work += np.count_nonzero(state[s.HEADER + count : s.HEADER + 2 * count]) ** 3  # Its means.
        return keys

    @property
    def young_rows(self) -> float:
        """With fewer, a key's own model cannot yet take over for good."""
        return f.OUTDONE_SHARE * max(f.MATURE_ROWS, f.ROWS_PER_TERM * self.prior.table.shape[1])

    def leave_to_own(self, learner: Learner) -> None:
        """For a key whose sums lack rows that its own model has had. That serves until they do better."""
        state = self.layout.open(learner.pooled)
        state[[s.SEEN, s.EVIDENCE]] = max(learner.regression.samples, FIRST_JUDGED), f.MOST_EVIDENCE
        learner.pooled = state.tobytes()

    def note_retired(self, learner: Learner) -> None:
        if learner.pooled:
            self._former[next(reversed(self._former), 0) + 1] = learner.pooled
            if len(self._former) > FORMER_KEYS:
                del self._former[next(iter(self._former))]
        if self._first:
            self._first.forget(learner.key)

    def parts(self) -> State:
        """Apart by how often they change."""
        first = self._first and self._first.state()
        counts = {"samples": self.samples, "offered": self._offered, "due": self._due, "first": first}
        prior = {"table": self.prior.table.tobytes(), "rules": _by_name(self.prior), "epoch": self._epoch}
        return {
            "pool": counts | {"encoder": self.encoder.state(), "errors": self.errors.state()},
            "pool prior": prior,
            **{f"pool/{number}": saved for number, saved in self._former.items()},
        }

    def restore(self, parts: State) -> None:
        own, prior = parts["pool"], parts["pool prior"]
        self.samples, self._offered, self._due = own["samples"], own["offered"], own["due"]
        self.encoder = Encoder.restore(self.settings, own["encoder"])
        self.errors.restore(own["errors"])
        self.prior.table = np.frombuffer(prior["table"]).reshape(s.TABLE_ROWS, -1).copy()
        for name, value in prior["rules"].items():
            self.prior.rules[name] = value
        self._first = own["first"] and FirstRows(own["first"], len(self.encoder.columns))
        self._epoch = prior["epoch"]
        former = {int(name[5:]): saved for name, saved in parts.items() if name.startswith("pool/")}
        self._former = dict(sorted(former.items()))
        self._lay_out()


def _by_name(prior: Prior) -> dict[str, float]:
    return dict(zip(s.RULES.names or (), prior.rules.item(), strict=True))


def _turn(learner: Learner, index: Ints, scored: Ints) -> Ints:
    is_mature = learner.pooled and head_of(learner.pooled)[s.MATURE]
    return index if is_mature else index[: turn_rows(index, scored)]


def _joined(whole: Taken, part: Taken, turns: Groups) -> Taken:
    whole.runs.extend(part.runs)
    whole.refused.extend(part.refused)
    if whole.bounds is None or part.bounds is None:
        return whole._replace(bounds=part.bounds)
    for index in turns.values():
        whole.bounds[index] = part.bounds[index]
    return whole


def _enter_frozen(tasks: Tasks, rows: Rows, index: Ints, frozen: Frozen) -> None:
    index = index[tasks.does[index] & SCORE > 0]
    frozen.enter(tasks.entries, tasks.tickets[index], frozen.scores(take_rows(rows, index)))
