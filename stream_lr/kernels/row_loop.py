"""The row loop: predict, keep the cost, judge the row, update the scaler, step."""

import math

from stream_lr.arrays import Flags, Floats
from stream_lr.kernels import costs, guard
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.gradient import blending, lanes, textbook
from stream_lr.kernels.layout import AUTO, EXACT, LAST, MEAN, PUBLISHED, SERVED, SGD, Memory, Record
from stream_lr.kernels.scaler import is_missing, observe
from stream_lr.kernels.vectors import WIDTH, load

# The most that one row counts against a fit, and towards the noise, in noise variances.
LOSS_BOUND, NOISE_BOUND = 25.0, 100.0
# The rows that losses and the noise are averaged over; fewer at the start, when both fall fast.
LOSS_ROWS, NOISE_ROWS = 512.0, 100.0
LATEST_ROWS, STALE_NOISE = 16.0, 1e3
CLEARLY_BETTER = 0.995
UNPROVEN = 1.25  # An exact fit starts this far behind.
BLEND_EVERY, HELP_EVERY, EARLY_ROWS = 8, 64, 256


@kernel()
def learn_rows(
    memory: Memory, x: Floats, y: Floats, weights: Floats, outliers: Flags, served: Floats
) -> None:
    """Learn the rows in order. Fills `served` with the predictions, and adds to the flags in `outliers`."""
    progress, target, columns = memory.progress[0], memory.columns[0], memory.columns[1:]
    predictions = memory.predictions
    for i in range(len(y)):
        row, weight = x[i], weights[i]
        _predict(memory, row, predictions)
        served[i] = predictions[SERVED]
        _add_costs(memory, predictions, y[i], weight)
        error = abs(predictions[int(progress.best)] - y[i])
        ruling = guard.WILD if outliers[i] else guard.judge(progress, columns, target, row, error)
        outliers[i] = ruling != guard.ACCEPTED
        progress.outliers += ruling == guard.WILD
        if ruling == guard.ACCEPTED:
            if progress.accepted:
                _score(memory, predictions, y[i], weight)
            _observe(memory, row, y[i], weight)
            _step(memory, row, y[i], weight)
        progress.samples += 1
        progress.block_rows += 1
        if costs.block_is_full(progress):
            costs.close_block(progress, memory.recent, memory.history)
            guard.tighten(progress, columns)


@kernel(inline=True)
def served_fit(memory: Memory) -> int:
    serve, progress = memory.rules[0].serve, memory.progress[0]
    wanted = int(progress.best if serve == AUTO else serve)
    return SGD if wanted == EXACT and not progress.solved else wanted


@kernel(inline=True)
def _predict(memory: Memory, row: Floats, predictions: Floats) -> None:
    rules, progress, columns = memory.rules[0], memory.progress[0], memory.columns[1:]
    if rules.fixed_rate:
        scaled = memory.scratch[0]
        textbook.scale_row(columns, row, rules.scaling, scaled)
        for fit in range(2):
            predictions[fit] = textbook.predict(memory.weights, fit, scaled)
    else:
        lanes.predict(memory.weights, columns, row, memory.lanes)
        for fit in range(2):
            predictions[fit] = blending.blend(
                memory.lanes, fit, load(memory.lanes, lanes.PREDICTION, fit * WIDTH)
            )
    exact, as_published = progress.exact_intercept, memory.published[0]
    for j in range(row.size):
        exact += columns[j].exact * (row[j] - columns[j].origin)
        as_published += memory.published[j + 1] * row[j]
    predictions[EXACT], predictions[PUBLISHED] = exact, as_published
    predictions[MEAN], predictions[LAST] = memory.columns[0].mean, progress.last_target
    predictions[SERVED] = predictions[served_fit(memory)]


@kernel(inline=True)
def _add_costs(memory: Memory, predictions: Floats, y: float, weight: float) -> None:
    progress = memory.progress[0]
    block = int(progress.blocks) % costs.BLOCKS
    for predictor in range(PUBLISHED):
        if predictor != EXACT or progress.solved:
            costs.add(memory.recent, block, predictor, predictions[predictor] - y, weight)
    if not math.isnan(memory.published[0]):
        costs.add(memory.recent, block, PUBLISHED, predictions[PUBLISHED] - y, weight)


@kernel(inline=True)
def _score(memory: Memory, predictions: Floats, y: float, weight: float) -> None:
    """Update the noise, the bounded losses and the choice of the best fit."""
    progress, target, fits = memory.progress[0], memory.columns[0], memory.fits
    progress.block_cost += costs.weighted_square(predictions[SERVED] - y, weight)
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
    progress.last_target = y
    observe(memory.columns[0], y, weight)
    for j in range(row.size):
        column = memory.columns[j + 1]
        if not is_missing(column, row):
            observe(column, row[j], weight)
            guard.note_accepted(column, row[j])


@kernel(inline=True)
def _step(memory: Memory, row: Floats, y: float, weight: float) -> None:
    rules, progress = memory.rules[0], memory.progress[0]
    progress.batch_rows += 1
    full_batch = progress.batch_rows if progress.batch_rows >= rules.batch_size else 0.0
    progress.batch_rows -= full_batch
    if rules.fixed_rate:
        for fit in range(2):
            textbook.learn(memory, fit, row, y, weight, 1.0 if fit == SGD else full_batch)
    elif progress.accepted == 1:
        blending.start(memory.weights, memory.lanes, y)
    else:
        lanes.step(memory, row, y, weight)
        if full_batch:
            lanes.apply_batch(memory.weights, full_batch)
        if not lanes.is_finite(memory.weights):
            blending.start(memory.weights, memory.lanes, memory.columns[0].mean)
            for fit in range(2):
                memory.fits[fit].rollbacks += 1
        accepted = int(progress.accepted)
        if accepted % BLEND_EVERY == 0 or accepted < EARLY_ROWS:
            for fit in range(2):
                blending.settle_shares(memory.lanes, fit)
                if accepted % HELP_EVERY == 0:
                    blending.help_stragglers(memory.weights, memory.lanes, fit)
