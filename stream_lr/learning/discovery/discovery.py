"""When a model searches for terms, and what it has found."""

import logging
import zlib
from collections.abc import Callable
from copy import deepcopy

from stream_lr.arrays import Floats
from stream_lr.features.encoder import Change, Encoder
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.axes import Ranges, with_ranges
from stream_lr.learning.discovery.history import History
from stream_lr.learning.discovery.revision import revise
from stream_lr.learning.discovery.search import Tenure, Wanted, search
from stream_lr.learning.discovery.trial import unclipped
from stream_lr.learning.regression import Regression
from stream_lr.learning.saving import State
from stream_lr.learning.window.window import rows_kept
from stream_lr.scoring.message import Discovered
from stream_lr.settings.model import MOST_DISCOVERED, ModelSettings

log = logging.getLogger(__name__)

FIRST_SEARCH, FIRST_KEYED_SEARCH = 64, 192
# The next search comes when the long memory has grown by this part; by the second at the cap, or if the last
# one gained little and found the stream settled. At the cap, gaining little doubles that.
GROWTH, IDLE_GROWTH, LITTLE, YOUNG = 0.4, 1.0, 0.02, 4000
KEYED_PATIENCE = 3  # Times as long a wait, since each key pays for its own searches.
# After a change the memory is short again. Searches then wait for this part of all the rows, up to so many.
RESTLESS_SHARE, RESTLESS_ROWS = 0.1, 50_000
# Unless it is idle, it looks for such a change after so many rows, or this part of the memory.
WATCHFUL_ROWS, WATCHFUL_SHARE = 512, 1 / 16
ROWS_TO_TELL = 500  # In fewer, many a field seems to roam.


class Finds:
    """The discovered terms of an encoder."""

    def __init__(self) -> None:
        self._found: dict[str, Discovered] = {}

    def of(self, encoder: Encoder) -> list[Discovered]:
        """A field that is taken back takes its terms with it."""
        return [self._found[name] for name in encoder.names if name in self._found]

    def adopt(self, encoder: Encoder, wanted: Wanted, row: int) -> Change | None:
        """Give the encoder these terms, in place of those found before."""
        present = {term.factors: self._found[term.name] for term in encoder.terms if term.name in self._found}
        if wanted.keys() == present.keys():
            return None
        retired = [found.name for factors, found in present.items() if factors not in wanted]
        change = encoder.revise([factors for factors in wanted if factors not in present], retired)
        earlier = {unclipped(factors): found for factors, found in present.items()}
        self._found = {}
        for term in encoder.terms:
            if term.factors in wanted:
                was = earlier.get(unclipped(term.factors))
                since, gain = (was.row, was.gain) if was else (row, float(f"{wanted[term.factors]:.3g}"))
                self._found[term.name] = Discovered(term.name, since, gain)
        return change


class Discovery(Finds):
    def __init__(self, settings: ModelSettings, key: str | None) -> None:
        super().__init__()
        self._is_on, self._keyed, self._stride = settings.discover, key is not None, rows_kept(settings)
        # Keys often fill at one pace, and must not all search in one batch.
        stagger = zlib.crc32((key or "").encode(errors="replace")) % FIRST_KEYED_SEARCH
        self._first_search = FIRST_KEYED_SEARCH + stagger if self._keyed else FIRST_SEARCH
        self._searched, self._growth = 0, GROWTH
        self._roaming: set[str] = set()  # As the log has told.
        self._seen: Ranges = {}  # In earlier memories.
        self._pasts: list[History] = []  # Of the long memory, and of what that keeps from before a shock.
        self.due = self._first_search if self._is_on else 2**62  # The count of samples at which to `attend`.

    def attend(self, encoder: Encoder, regression: Regression, label: str) -> None:
        earlier, samples, past = self._pasts[:1], regression.samples, self._history(regression)
        if earlier and earlier[0] is not past:
            self._leave(encoder, regression, earlier[0], label)
        if samples >= self._next_search(past):
            is_fit = past.is_fit_for(self._searched)
            self._searched, self._growth = samples, GROWTH
            if is_fit:
                self._search(encoder, regression, past, label, Tenure.UNSEEN if self._seen else Tenure.NONE)
        stride = self._stride
        if not self._keyed and self._growth == GROWTH:
            stride = min(stride, max(WATCHFUL_ROWS, int(WATCHFUL_SHARE * (past.end - past.start))))
        self.due = min(samples + stride, self._next_search(past))

    def _leave(self, encoder: Encoder, regression: Regression, past: History, label: str) -> None:
        """What passed for a change may be a bend that a field has only now reached, so have a last look."""
        is_dropped = past not in self._pasts and past.first < self._pasts[0].first < regression.samples
        if is_dropped:
            past.take(regression.window, regression.samples)
        seen = with_ranges(self._seen, encoder, past.rows().x)
        if is_dropped:
            self._search(encoder, regression, past, label, Tenure.ALL)
        self._seen = seen

    def _search(
        self, encoder: Encoder, regression: Regression, past: History, label: str, tenure: Tenure
    ) -> None:
        present = [found.name for found in self.of(encoder)]
        if not (result := search(encoder, past.rows(), present, tenure, self._seen)):
            return
        is_near = result.has_tried and past.end - past.start < YOUNG
        if len(result.terms) == MOST_DISCOVERED:
            self._growth = IDLE_GROWTH * (2 if result.gain < LITTLE else 1)
        elif result.gain < LITTLE and not (is_near or result.is_streaky or result.roaming):
            self._growth = IDLE_GROWTH
        if past.end - past.start >= ROWS_TO_TELL and not self._keyed:
            for name in sorted(result.roaming - self._roaming):
                log.info(
                    "Field %r keeps leaving its earlier values, so --discover passes it over for now.", name
                )
            self._roaming |= result.roaming
        if change := self.adopt(encoder, result.terms, regression.samples):
            revise(regression, change, encoder.columns, self._pasts)
            self._tell(label, regression.samples, present, [found.name for found in self.of(encoder)])

    def _next_search(self, past: History) -> int:
        growth = 1 + self._growth * (KEYED_PATIENCE if self._keyed else 1)
        grown = past.start + max(self._first_search, int((self._searched - past.start) * growth))
        return max(grown, self._searched + int(min(RESTLESS_SHARE * self._searched, RESTLESS_ROWS)))

    def sample(self, regression: Regression) -> Samples:
        """Of the long memory's rows, up to the newest. It changes nothing."""
        return deepcopy(self)._history(regression).rows()

    def _history(self, regression: Regression) -> History:
        """The sample of the long memory's rows, brought up to date. It starts again when that does."""
        long = regression.long
        window = regression.window
        by_first = {past.first: past for past in self._pasts}
        fresh = History(
            long.first, max(long.first, window.oldest), regression.online.terms, keyed=self._keyed
        )
        past = by_first.get(long.first, fresh)
        past.take(window, regression.samples)
        self._pasts = [past]
        if long.before and (aside := by_first.get(long.before["first"])) and aside is not past:
            aside.take(window, long.before["start"])
            self._pasts += [aside] * bool(len(aside.order()[0]))
        return past

    def follow(self, regression: Regression, extend: Callable[[Floats], Floats], kept: int) -> None:
        """Call once the regression has taken in new fields, levels or codes."""
        for past in self._pasts:
            past.rewrite(extend(past.slots.x))
            past.follow(regression.window, kept)

    def _tell(self, label: str, samples: int, before: list[str], after: list[str]) -> None:
        added, retired = (
            [name for name in one if name not in other] for one, other in ((after, before), (before, after))
        )
        told = [
            f"{verb} {'; '.join(names)}" for verb, names in (("adds", added), ("retires", retired)) if names
        ]
        if told:
            level = logging.DEBUG if self._keyed else logging.INFO
            log.log(level, "%s at sample %d %s.", label, samples, ", and ".join(told))

    def state(self) -> State:
        found = [(each.name, each.row, each.gain) for each in self._found.values()]
        pasts = [past.state() for past in self._pasts]
        schedule = {"due": self.due, "searched": self._searched, "growth": self._growth}
        return {
            "found": found,
            "pasts": pasts,
            "seen": [(name, *it) for name, it in self._seen.items()],
        } | schedule

    def restore(self, state: State, samples: int) -> None:
        """Without --discover, the terms stay as they are."""
        self._found = {name: Discovered(name, row, gain) for name, row, gain in state.get("found", ())}
        if self._is_on:
            self._pasts = [History.restore(past, keyed=self._keyed) for past in state.get("pasts", ())]
            self._seen = {name: (low, high) for name, low, high in state.get("seen", ())}
            self._searched, self._growth = state.get("searched", 0), state.get("growth", GROWTH)
            self.due = max(min(state.get("due", self.due), samples + self._stride), samples + 1)
