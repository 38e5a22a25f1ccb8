"""How often the exact fit's 95% intervals hold the truth, on seeded streams."""

import numpy as np

from stream_lr.learning.models import Models
from stream_lr.learning.offline.fitting import fit_batch
from stream_lr.settings.model import ModelSettings
from tests.support.drifting import as_batch, autocorrelated

# The size of the noise, from x0 and the row's place in the stream.
SHAPES = {
    "even": lambda x: 1,
    "growing with x": np.abs,
    "growing steeply": np.exp,
    "largest at the mean": lambda x: np.exp(-(x**2)),
    "in a burst": lambda x: 1 + 4 * (np.arange(len(x)) > 0.9 * len(x)),
}


def slow(random, rows, correlation):
    """AR(1) that has forgotten its start."""
    return autocorrelated(random, rows + 400, correlation)[400:]


def stream(random, rows, shape="even", memory=0.0, white=0.0, weighted=False, rare=False):
    """x0 has the noise's memory, and x1 has none. With `rare`, x0 is 1 in one row and x1 in two."""
    x = np.column_stack([slow(random, rows, abs(memory)), random.normal(size=rows)])
    noise = slow(random, rows, memory) * SHAPES[shape](x[:, 0]) + white * random.normal(size=rows)
    if rare:
        x[:] = 0
        x[rows // 2, 0] = x[[1, -2], 1] = 1
    else:
        x[:, 0] += 0.5
    more = {"w": np.exp(random.normal(size=rows))} if weighted else {}
    return as_batch(x, 3 + x @ [1, 2] + noise, **more)


def intervals(batch, rows, offline=False, **settings):
    """The estimates and robust errors, by term."""
    if offline:
        fit = fit_batch([batch], ModelSettings(**settings)).message.fits["exact"]
        errors = {"intercept": fit.robust_intercept_std_error} | fit.robust_std_errors
    else:
        models = Models(ModelSettings(window=rows, **settings), "m")
        models.learn(batch)
        fit = models.messages(fresh=True)[0].fits["exact"]
        errors = {"intercept": fit.intercept_std_error} | fit.std_errors
    return {"intercept": fit.intercept} | fit.coefficients, errors


def coverage(runs, rows, l2=0.0, degree=1, offline=False, **noise):
    """Percentages, for the intercept, x0, x1 and any powers. A penalty's bias counts as truth."""
    slopes = np.array([1, 2]) / (1 + l2)
    truth = {"intercept": 3.5 - slopes[0] / 2, "x0": slopes[0], "x1": slopes[1]}
    settings = {"l2": l2, "degree": degree, "weight": "w" if noise.get("weighted") else None}
    random, hits = np.random.default_rng(rows), []
    for _ in range(runs):
        values, errors = intervals(stream(random, rows, **noise), rows, offline, **settings)
        hits.append([abs(values[term] - truth.get(term, 0)) < 1.96 * errors[term] for term in values])
    return 100 * np.mean(hits, axis=0)
