"""Takes one key's sums through its rows: predicts each, weighs that against its own model, and adds it."""

import math

import numpy as np

from stream_lr.arrays import Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.guard import FIRST_ROWS
from stream_lr.kernels.layout import Record, Records
from stream_lr.kernels.outlet import SQRT, undone
from stream_lr.kernels.pool import sums as s
from stream_lr.kernels.pool.posterior import NOISE, Work, doubt_at, new_work, solve
from stream_lr.kernels.pool.sums import Sums, add_row, opened, product

# The columns of a table with a line for each row. The first four are given, and a row that is only scored
# has no target. The others are NaN where the key's own model is served.
TARGET, WEIGHT, OWN, NUMBER, SCORE, AGED, SPREAD, ERROR, COLUMNS = range(9)

HALF_LIFE, QUICK_FADE = 32, 0.95  # In rows for each term; and while its own model is far better.
GROWN, TELLING_ROWS = 9.0, 10  # The factor of variance that a change is tested for.
MOST_OF_A_ROW, CHANGED = 5.0, 13.0  # Logs of odds.
MEMORY, CONVINCING, MOST_EVIDENCE, YOUNG_ROWS = 0.98, 1.5, 3.0, 16
MATURE_ROWS, ROWS_PER_TERM, ROWS_PER_LEVEL, OLD_ROWS = 256, 32, 8, 4096
OUTDONE_SHARE = 1 / 4  # Of those rows, after which one clear win of its own model is enough.
TINY, TINY_ROWS = 1e-4, 4
WILD, ABSURD, FAR = (
    8.0,
    50.0,
    50.0,
)  # In deviations: of an error not to learn, of one not to count, and of a term.
SOLVE_WORK, MATURE_PERIOD = 512, 16  # A solve is due after terms² / SOLVE_WORK rows,
NEW_SHARE = 1 / 24  # if they are this share of the key's.
LARGEST_CORRECTION = 2.0


@kernel(inline=True)
def _serves_own(head: Floats) -> bool:
    """Never before its own model has judged its first rows, one of which may be wild."""
    is_better = head[s.EVIDENCE] * head[s.SEEN] > CONVINCING * YOUNG_ROWS
    return bool(head[s.MATURE] or (is_better and head[s.SEEN] >= FIRST_ROWS))


@kernel()
def serves_own(state: Floats) -> bool:
    return _serves_own(state)


@kernel(allocates=True)
def follow(state: Floats, table: Floats, rules: Records, x: Floats, lines: Floats, index: Ints) -> bool:
    """Returns False, with nothing done, if the rows have a term that the sums lack."""
    sums, rule, width = opened(state), rules[0], x.shape[1] + 1
    if len(sums.terms) < x.shape[1] and _lacks_a_term(sums, x, lines, index):
        return False
    head, work, spare, fit = sums.head, new_work(len(sums.terms)), np.empty(width), sums.fits[:width]
    for at in index:
        row, line = x[at], lines[at]
        if head[s.GENERATION] != rule.generation or head[s.UNSOLVED] >= _period(sums):
            head[s.SPREAD] = solve(sums, table, rule, work, fit)[1]
            head[s.GENERATION], head[s.UNSOLVED] = rule.generation, 0
        score, is_pooled = _score(fit, row, rule), rule.generation > 0 and not _serves_own(head)
        if is_pooled:
            line[SCORE], line[SPREAD] = score, head[s.SPREAD] if head[s.SEEN] else math.inf
        if math.isnan(line[TARGET]):
            continue
        older = _keep_fit(sums, width, rule.horizon) if rule.horizon > 1 else 0
        aged = _score(sums.fits[older * width :], row, rule) if older else score
        if is_pooled:
            line[AGED] = aged
            if product(sums, len(sums.terms), len(sums.terms)):
                line[ERROR] = (line[TARGET] - aged) / math.sqrt(head[s.SPREAD])
        _guard(sums, table, rule, work, spare, row, line)
        if head[s.SEEN] and not (math.isnan(line[OWN]) or (head[s.STRIKES] and math.isinf(rule.patience))):
            _weigh(head, rule, aged, line[OWN], line[TARGET])
        if line[WEIGHT]:
            fade = QUICK_FADE if head[s.EVIDENCE] > CONVINCING else _fade(row)
            add_row(sums, row, line[TARGET], line[WEIGHT], fade, spare)
            if rule.trend >= 0:
                day = row[int(rule.trend)]
                head[s.FIRST_DAY], head[s.LAST_DAY] = min(head[s.FIRST_DAY], day), max(head[s.LAST_DAY], day)
        head[s.SEEN], head[s.LAST] = head[s.SEEN] + 1, line[NUMBER]
        if not head[s.MATURE]:
            age = head[s.SEEN] / max(MATURE_ROWS, ROWS_PER_TERM * width)
            is_outdone = age >= OUTDONE_SHARE and head[s.EVIDENCE] > CONVINCING
            head[s.MATURE] = (
                is_outdone or head[s.SEEN] >= rule.most_rows or (age >= 1 and _knows_all(sums, table))
            )
    return True


@kernel(allocates=True)
def add_rows(state: Floats, x: Floats, y: Floats, weight: Floats) -> None:
    steps = np.empty(x.shape[1] + 1)
    for at in range(len(y)):
        add_row(opened(state), x[at], y[at], weight[at], _fade(x[at]), steps)


@kernel(inline=True)
def _fade(row: Floats) -> float:
    return math.exp2(-1 / (HALF_LIFE * max(len(row) + 1, 4)))


@kernel(inline=True)
def _lacks_a_term(sums: Sums, x: Floats, lines: Floats, index: Ints) -> bool:
    for at in index:
        place = 0
        for term in range(0 if math.isnan(lines[at, TARGET]) else x.shape[1]):
            if place < len(sums.terms) and sums.terms[place] == term:
                place += 1
            elif x[at, term]:
                return True
    return False


@kernel(inline=True)
def _period(sums: Sums) -> float:
    varied = 0
    for at in range(len(sums.terms)):
        varied += product(sums, at, at) > 0
    period = max(varied * varied // SOLVE_WORK, 1) * (MATURE_PERIOD if sums.head[s.MATURE] else 1)
    return float(max(period, NEW_SHARE * sums.head[s.ROWS]))


@kernel(inline=True)
def _score(fit: Floats, row: Floats, rule: Record) -> float:
    total = fit[0]
    for term in range(len(row)):
        value = min(max(row[term], rule.first_day), rule.last_day) if term == rule.trend else row[term]
        total += fit[term + 1] * value
    return float(total)


@kernel(inline=True)
def _keep_fit(sums: Sums, width: int, horizon: float) -> int:
    """Keep the present fit if that is due, and return the number of the newest that is old enough."""
    head, fits, period = sums.head, sums.fits, math.ceil(horizon / (s.OLDER_FITS - 1))
    seen = int(head[s.SEEN])
    for slot in range(s.OLDER_FITS):
        if head[s.HORIZON] != horizon or (not seen % period and seen // period % s.OLDER_FITS == slot):
            for column in range(width):
                fits[(slot + 1) * width + column] = fits[column]
    head[s.HORIZON] = horizon
    return 1 + max(0, seen + 1 - int(horizon)) // period % s.OLDER_FITS


@kernel(inline=True)
def _weigh(head: Floats, rule: Record, score: float, prediction: float, y: float) -> None:
    """By the errors that users would see. No one row can count for more than 1."""
    variance, link = rule.calibration * head[s.SPREAD], int(rule.link)
    correction = variance if link == SQRT else min(variance / 2, LARGEST_CORRECTION)
    target = undone(link, y, 0.0)
    pooled = (min(max(undone(link, score, correction), rule.floor), rule.ceiling) - target) ** 2
    own = (prediction - target) ** 2
    gain = (pooled - own) / (pooled + own + 2 * head[s.USUAL])
    if math.isfinite(gain):
        head[s.EVIDENCE] = min(max(MEMORY * head[s.EVIDENCE] + gain, -CONVINCING / 2), MOST_EVIDENCE)
        better = min(pooled, own, WILD * head[s.USUAL]) if head[s.USUAL] else min(pooled, own)
        head[s.USUAL] += (better - head[s.USUAL]) / min(head[s.SEEN], 8.0)


@kernel(inline=True)
def _guard(
    sums: Sums, table: Floats, rule: Record, work: Work, spare: Floats, row: Floats, line: Floats
) -> None:
    """Take a wild row's weight away. A change begins the sums anew."""
    head, error = sums.head, line[TARGET] - sums.fits[0]
    if not (head[s.WEIGHT] and rule.least_noise):
        return
    if head[s.ROWS] == 1 and _began_wildly(sums, table, rule, row, line[TARGET]):
        head[s.ROWS] = head[s.WEIGHT] = head[s.USUAL] = 0
        line[ERROR] = math.nan
        return
    for term in range(len(row)):
        error -= sums.fits[term + 1] * row[term]
    is_far, limit = _is_far(sums, table, rule, row), math.inf
    if not (is_far or abs(error) < WILD / 2 * math.sqrt(head[s.SPREAD])):
        size = solve(sums, table, rule, work, spare)[0]
        noise = max(work.figures[NOISE], rule.noise, rule.least_noise) / line[WEIGHT]
        limit = WILD * math.sqrt(noise + doubt_at(sums, table, work, size, row))
    head[s.STRIKES] = head[s.STRIKES] + 1 if is_far or not abs(error) <= limit else 0
    # A wild row that came before any could be judged has stayed in the sums, and passes for noise.
    is_tiny = max(error * error, max(rule.noise, rule.least_noise) / rule.weight) < TINY * head[s.SPREAD]
    head[s.TINY] = head[s.TINY] + 1 if is_tiny else 0
    telling = TELLING_ROWS + min(len(row) + 1, TELLING_ROWS)  # Rows that show the key's own noise.
    if not (is_far or (head[s.STRIKES] and math.isinf(rule.patience))) and head[s.ROWS] >= telling:
        _note_error(head, rule, error * error * line[WEIGHT] * head[s.ROWS] / head[s.WEIGHT])
    if head[s.STRIKES] >= rule.patience or head[s.TINY] >= TINY_ROWS or head[s.SURPRISE] > CHANGED:
        head[s.STRIKES], head[s.TINY], head[s.SURPRISE], head[s.UNSOLVED] = 0, 0, 0, math.inf
        if not is_far:
            head[s.ROWS] = head[s.WEIGHT] = 0
            if head[s.SEEN] >= FIRST_ROWS:  # The pooled fit must show anew that it is the better.
                head[s.EVIDENCE] = max(head[s.EVIDENCE], CONVINCING)
    elif is_far or not abs(error) <= ABSURD / WILD * limit or (head[s.STRIKES] and math.isinf(rule.patience)):
        line[WEIGHT], line[ERROR] = 0, math.nan
    elif head[s.STRIKES]:  # Cut short, it would pass for noise, or misstate a key that is unlike the rest.
        line[WEIGHT] = 0


@kernel(inline=True)
def _began_wildly(sums: Sums, table: Floats, rule: Record, row: Floats, y: float) -> bool:
    """Whether its first row is far from the keys' mean, and this one shows that the key itself is not."""
    first, second = sums.means[len(sums.terms)] - table[s.MEAN, 0], y - table[s.MEAN, 0]
    usual = rule.noise / rule.weight + table[s.VARIANCE, 0]
    for at in range(len(sums.terms)):
        term = int(sums.terms[at])
        offset = sums.means[at] - table[s.CENTRE, term + 1]
        first -= table[s.MEAN, term + 1] * offset
        usual += table[s.VARIANCE, term + 1] * offset * offset
    for term in range(len(row)):
        second -= table[s.MEAN, term + 1] * (row[term] - table[s.CENTRE, term + 1])
    return bool(first * first > (WILD / 2) ** 2 * max(usual, second * second))


@kernel(inline=True)
def _note_error(head: Floats, rule: Record, square: float) -> None:
    """Against the spread from before the first doubt, since the sums soon take a change for noise."""
    if not head[s.SURPRISE]:
        head[s.CALM_SPREAD] = max(head[s.SPREAD] * max(rule.calibration, 1.0), rule.least_noise / rule.weight)
    odds = (square / head[s.CALM_SPREAD] * (1 - 1 / GROWN) - math.log(GROWN)) / 2
    head[s.SURPRISE] = max(head[s.SURPRISE] + min(odds, MOST_OF_A_ROW), 0.0)


@kernel(inline=True)
def _is_far(sums: Sums, table: Floats, rule: Record, row: Floats) -> bool:
    """Whether a number is far beyond both the pool's values and the key's."""
    for at in range(len(sums.terms)):
        term = int(sums.terms[at])
        centre, scale = table[s.CENTRE, term + 1], table[s.SCALE, term + 1]
        own = product(sums, at, at) / sums.head[s.WEIGHT] + (sums.means[at] - centre) ** 2
        least = (366 / FAR) ** 2 if term == rule.trend else 0.0
        is_judged = table[s.KIND, term + 1] == s.DENSE and scale > 0
        if is_judged and (row[term] - centre) ** 2 > FAR**2 * max(scale, own, least):
            return True
    return False


@kernel(inline=True)
def _knows_all(sums: Sums, table: Floats) -> bool:
    """Whether it has had every term of the pool, and each level more than a few times."""
    if len(sums.terms) + 1 < table.shape[1]:
        return False
    for at in range(len(sums.terms)):
        rows = product(sums, at, at) * sums.head[s.ROWS] / sums.head[s.WEIGHT]
        if table[s.KIND, at + 1] != s.DENSE and rows <= ROWS_PER_LEVEL * (table[s.KIND, at + 1] == s.BINARY):
            return False
    return True
