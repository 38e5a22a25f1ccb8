"""Made-up messages, for the tests of those who read them."""

import msgspec

from stream_lr.scoring.message import Drift, Fit, Message, References
from stream_lr.scoring.terms import Factor, Field, Term


def message(
    key=None, *, slope=2.0, terms=("x",), verdict="steady", changes=0, rise=None, rollbacks=0, **rest
):
    """The model y = 1 + slope × (the sum of its terms). `rest` replaces any field of the message."""
    line = {"intercept": 1.0, "coefficients": dict.fromkeys(terms, slope)}
    gradient = {**line, "learning_rate": 0.01, "excess_cost": 0.1, "gap": dict.fromkeys(terms, 0.05)}
    errors = {"std_errors": dict.fromkeys(terms, 0.02), "intercept_std_error": 0.03}
    made = Message(
        format=1,
        name="prices",
        key=key,
        model_per=None if key is None else "store",
        version=1,
        target="y",
        samples=100,
        rejected=0,
        skipped=0,
        served="sgd",
        **line,
        fits={
            "sgd": Fit(**gradient, cost=0.6, rollbacks=rollbacks),
            "minibatch": Fit(**gradient, cost=0.7, rollbacks=0),
            "blend": Fit(**line, cost=None, shares={"sgd": 0.25, "exact": 0.75}),
            "exact": Fit(**line, **errors, cost=0.4, r2=0.9),
        },
        drift=Drift(verdict, [], changes, None, rise),
        fields=[Field(term, "number", fill=0.0) for term in terms],
        terms=[Term(term, "number", (Factor(term),)) for term in terms],
        horizon=10,
        cost=0.5,
        cost_by_age={"1": 0.3, "10": 0.5},
        references=References(mean=5.0, last=10.0, published=0.55),
        shard=0,
        timestamp=1_700_000_000.0,
    )
    return msgspec.structs.replace(made, **rest)
