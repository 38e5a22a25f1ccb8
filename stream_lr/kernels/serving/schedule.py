"""When each age is scored, weighed and given a new snapshot. Doing all at every row would treble the work."""

import math

import numpy as np

from stream_lr.arrays import Floats
from stream_lr.kernels.candidates.table import COLUMNS
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.layout import LONG, Memory
from stream_lr.kernels.long.shocks import CALM
from stream_lr.kernels.serving.blend import SHARES, Blend, mix, predict, score, weigh, write_bank
from stream_lr.kernels.serving.readers import Readers, hand_over
from stream_lr.kernels.vectors import WIDTH, load, store

# Once an age has been scored on its first rows, the ages take turns. Eleven falls in with no common cycle.
TURNS = np.array([0, 1, 2, 3, 0, 4, 1, 0, 5, 6, 7])
TURN_WEIGHTS = len(TURNS) / np.bincount(TURNS)
LONGEST_SPELL = 64  # Rows between two weighings of an age, unless its period is longer.
ALARMING = 16.0  # A squared error of so many noise variances has the first age weighed at once.

# While the long fit has under so many times the best named fit's loss, the blend rests: it serves the long
# fit at every age and scores nothing, and its readers get new coefficients only so many rows apart.
AS_GOOD, RESTING_PERIOD = 1.02, 1024


@kernel(inline=True)
def score_ages(
    memory: Memory, blend: Blend, row: Floats, y: float, weight: float, strange: bool, rows: float
) -> None:
    """Rows that may be part of a shock count only for the first age, which has to follow one."""
    progress, predictions, plan = memory.progress[0], memory.predictions, blend.plan[0]
    error = mix(blend.scores[0], SHARES, predictions, 0) - y
    alarmed, turn = error * error > ALARMING * progress.noise, TURNS[int(progress.samples) % len(TURNS)]
    first, last = (
        (0, len(blend.ages) - 1) if plan.young or alarmed else (turn, min(turn, len(blend.ages) - 1))
    )
    for number in range(first, (min(last, 0) if strange else last) + 1):
        age = blend.ages[number]
        always = (plan.young and age.scored < blend.first_rows) or (alarmed and not number)
        if not (always or number == turn) or (number and age.snapshots < 2):
            continue
        if number:
            predict(blend.snapshots[2 * number - 2 + int(age.snapshots) % 2], row, predictions, 1)
        else:
            for column in range(0, COLUMNS, WIDTH):
                store(predictions, 1, column, load(predictions, 0, column))
        stands_for = 1.0 if always else TURN_WEIGHTS[number]
        score(
            blend, number, predictions, y, stands_for * weight * progress.accepted / memory.target[0].weight
        )
    if alarmed:
        weigh(blend, 0, rows, True)


@kernel(inline=True)
def pass_time(memory: Memory, blend: Blend, readers: Readers, rows: float, long_loss: float) -> None:
    """Weigh each age whose period is over, and take its next snapshot."""
    progress, plan = memory.progress[0], blend.plan[0]
    is_streaky, spell = progress.streaks > CALM, min(LONGEST_SPELL, math.ceil(rows * blend.share))
    is_beaten = not long_loss < AS_GOOD * memory.fits[int(progress.best)].loss
    plan.resting = blend.ages[0].scored >= blend.first_rows and not (is_streaky or is_beaten)
    plan.due, plan.young = math.inf, 0.0
    for number in range(len(blend.ages)):
        age = blend.ages[number]
        # Waking up must not wait for the end of a resting period.
        wait = max(age.period, RESTING_PERIOD) if plan.resting else age.period if number else spell
        if progress.samples >= age.began + wait:
            age.began, age.unweighed = progress.samples, age.unweighed + progress.samples - age.began
            if plan.resting:
                for k in range(COLUMNS):
                    blend.scores[number, SHARES, k] = k == LONG
            elif age.unweighed >= spell:
                weigh(blend, number, rows, is_streaky)
            if number:
                bank = blend.snapshots[2 * number - 2 + int(age.snapshots) % 2]
                write_bank(memory, bank)
                hand_over(readers, memory, blend, number, bank)
                age.snapshots += 1
        plan.due = min(plan.due, age.began + wait, progress.samples + LONGEST_SPELL)
        is_scored = age.snapshots >= 2 or not number
        plan.young = plan.young or (is_scored and age.scored < blend.first_rows and not plan.resting)
