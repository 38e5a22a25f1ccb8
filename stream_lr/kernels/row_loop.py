"""The row loop: predict, keep the costs, judge the row, score the candidates, let each learn."""

import math
from typing import NamedTuple

from stream_lr.arrays import Flags, Floats
from stream_lr.kernels import costs, guard
from stream_lr.kernels.candidates.table import learn_each, predict_each
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.gradient import blending
from stream_lr.kernels.layout import EXACT, LONG, Memory, Record
from stream_lr.kernels.long import shocks
from stream_lr.kernels.long.moments import Memories
from stream_lr.kernels.scaler import mark_missing, observe_target, observe_terms
from stream_lr.kernels.serving import blend as b
from stream_lr.kernels.serving import readers as r
from stream_lr.kernels.serving import schedule, trend
from stream_lr.kernels.vectors import WIDTH, Vector, load, store, where

# The most that one row counts against a fit, and towards the noise, in noise variances.
LOSS_BOUND, NOISE_BOUND = 25.0, 100.0
# The rows that losses and the noise are averaged over; fewer at the start, when both fall fast.
LOSS_ROWS, NOISE_ROWS = 512.0, 100.0
LATEST_ROWS, STALE_NOISE = 16.0, 1e3
CLEARLY_BETTER = 0.995
UNPROVEN = 1.25  # An exact fit starts this far behind.


class Serving(NamedTuple):
    memories: Memories
    lookout: shocks.Lookout
    blend: b.Blend
    readers: r.Readers


@kernel()
def learn_rows(
    memory: Memory, serving: Serving, x: Floats, y: Floats, weights: Floats, outliers: Flags, served: Floats
) -> None:
    """Learn the rows in order. Fills `served` with the predictions, and adds to the flags in `outliers`."""
    progress, target, terms = memory.progress[0], memory.target[0], memory.terms
    (memories, lookout, blend, readers), predictions, pages = (
        serving,
        memory.predictions,
        serving.readers.pages,
    )
    # Going by a page would slow a plain model by 6%.
    is_paged, page = readers.horizon > 1 or readers.trend.column >= 0 or len(pages) > r.PAGE, 0
    for i in range(len(y)):
        row, weight, rows = x[i], weights[i], progress.samples - lookout.status[0].first
        block = int(progress.blocks) % costs.BLOCKS
        mark_missing(terms, row)
        b.predict(memory.bank, row, predictions, 0)
        predict_each(memory, row)
        fresh = own = served[i] = r.served(memory, blend, 0, predictions, 0)
        if is_paged:
            page = r.page_of(pages, int(progress.samples))
            r.score_row(readers, memory, blend, row, page)
            fresh = pages[page + r.OTHERS, r.FRESH]
            own = pages[page + r.OTHERS, r.DELAYED] if readers.horizon > 1 else fresh
            served[i] = 0.0 if math.isnan(own) else own

        error, surge = abs(predictions[0, int(progress.best)] - y[i]), progress.surge
        ruling = guard.WILD if outliers[i] else guard.judge(progress, terms, target, row, error)
        outliers[i] = ruling != guard.ACCEPTED
        progress.outliers += ruling == guard.WILD
        long_error = predictions[0, LONG] - y[i]
        strange = shocks.note(lookout, memories, progress, row, long_error, error, surge > 1)
        if lookout.status[0].old_noise:
            shocks.weigh_return(lookout, row, y[i], long_error)
        if ruling == guard.ACCEPTED:
            if progress.accepted:
                _score_fits(memory, fresh, y[i], weight)
            if long_error * long_error > schedule.ALARMING * progress.noise:
                blend.plan[0].resting = 0.0
            if progress.solved and not blend.plan[0].resting:
                schedule.score_ages(memory, blend, row, y[i], weight, strange, rows)
            _observe(memory, row, y[i], weight)
            learn_each(memory, row, y[i], weight)
        if is_paged:
            fits, aged = load(pages, page + r.FITS, 0), load(pages, page + r.AGES, 0)
            published = pages[page + r.OTHERS, r.PUBLISHED]
            if readers.horizon > 1 and not math.isnan(own):
                costs.add(memory.recent, block, costs.DELAYED, own - y[i], weight)
            _close_page(memory, serving, page, row, weight, outliers[i])
        else:
            fits, aged = load(predictions, 0, 0), b.predict_eight(readers.held, 0, row)
            published = math.nan if math.isnan(memory.published[0]) else b.predict_one(memory.published, row)
        _add_costs(memory, block, fits, fresh, published, y[i], weight)
        r.add_costs(readers, block, aged, y[i], weight, own, int(progress.samples), blend.plan[0].resting)
        progress.samples += 1
        progress.block_rows += 1
        if progress.samples >= blend.plan[0].due:
            schedule.pass_time(memory, blend, readers, rows + 1, lookout.status[0].noise)
        if costs.block_is_full(progress):
            r.clear_costs(readers, costs.close_block(progress, memory.recent, memory.history))
            guard.tighten(progress, terms)


@kernel(inline=True)
def _close_page(
    memory: Memory, serving: Serving, page: int, row: Floats, weight: float, outlier: bool
) -> None:
    readers = serving.readers
    pages, others = readers.pages, readers.pages[page + r.OTHERS]
    others[r.WEIGHT], others[r.OUTLIER] = weight, outlier
    others[r.SOLVED], others[r.NOISE] = memory.progress[0].solved, serving.memories.totals[0].noise
    holding = load(readers.recent, r.HOLDING, 0) > 0.0
    store(pages, page + r.AGES, 0, where(holding, load(pages, page + r.AGES, 0), math.nan))
    if readers.trend.column >= 0 and not outlier:
        trend.take_day(readers.trend.spans, row[readers.trend.column])


@kernel(inline=True)
def _add_costs(
    memory: Memory, block: int, fits: Vector, served: float, published: float, y: float, weight: float
) -> None:
    counted = load(costs.COUNTED, int(memory.progress[0].solved), 0)
    costs.add_each(memory.recent[block], costs.SQUARES, fits - y, weight, counted)
    costs.add(memory.recent, block, costs.SERVED, served - y, weight)
    if not math.isnan(published):
        costs.add(memory.recent, block, costs.PUBLISHED, published - y, weight)


@kernel(inline=True)
def _score_fits(memory: Memory, served: float, y: float, weight: float) -> None:
    """Update the noise, the bounded losses and the choice of the best of the three named fits."""
    progress, target, fits = memory.progress[0], memory.target[0], memory.fits
    predictions = memory.predictions[0]
    progress.block_cost += costs.weighted_square(served - y, weight)
    progress.block_weight += weight
    part = weight / target.weight
    noise = _update_noise(progress, target, predictions[int(progress.best)] - y, part)
    bound, pace = LOSS_BOUND * noise, min(1.0, part * max(progress.accepted / LOSS_ROWS, 8))
    for fit in range(3):
        square = costs.weighted_square(predictions[fit] - y, 1.0)
        fits[fit].loss = (1 - pace) * min(fits[fit].loss, bound) + pace * min(square, bound)
    if not progress.trusted:
        fits[EXACT].loss = UNPROVEN * fits[int(progress.best)].loss
    for fit in range(3):
        if fits[fit].loss < CLEARLY_BETTER * fits[int(progress.best)].loss:
            progress.best = fit
    if noise and not memory.rules[0].fixed_rate:
        for fit in range(2):
            blending.score(memory.lanes, fit, predictions[fit], y, noise, bound, pace)


@kernel(inline=True)
def _update_noise(progress: Record, target: Record, error: float, part: float) -> float:
    square = costs.weighted_square(error, 1.0)
    square = min(square, NOISE_BOUND * guard.noise_variance(progress, target) or square)
    progress.noise += min(1.0, part * max(progress.accepted / NOISE_ROWS, 4)) * (square - progress.noise)
    # After a huge jump the noise would take thousands of rows to fade, and blur all losses meanwhile.
    progress.latest_noise += (square - progress.latest_noise) / LATEST_ROWS
    progress.noise = min(progress.noise, STALE_NOISE * progress.latest_noise)
    return float(progress.noise)


@kernel(inline=True)
def _observe(memory: Memory, row: Floats, y: float, weight: float) -> None:
    progress = memory.progress[0]
    progress.accepted += 1
    observe_target(memory.target[0], y, weight)
    for first in range(0, row.size, WIDTH):
        observe_terms(memory.terms, row, first, weight)
        guard.note_accepted(memory.terms, row, first)
