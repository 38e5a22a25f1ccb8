import re

import pytest

from stream_lr.errors import SettingsError
from stream_lr.settings.model import ModelSettings


def terms(formula, **options):
    shapes = ModelSettings(formula=formula, **options).parsed.terms
    return ["*".join(name + f"^{power}" * (power > 1) for name, power in shape) for shape in shapes]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y~a*b-a", ["", "b", "a*b"]),
        ("a + b - 1", ["a", "b"]),
        ("~ 1", [""]),
        ("y ~ (a + b + c)^2 - b:c", ["", "a", "b", "c", "a*b", "a*c"]),
        ("y ~ a/b", ["", "a", "a*b"]),
        ("y ~ I(a^2) + {a**2 * b} + a:I(a**2)", ["", "a^2", "a^2*b", "a^3"]),
        ("y ~ I(a/b) + I(c**.5) + np.log(d + 1)", ["", "log1p(d)", "sqrt(c)", "a*pow(b, -1)"]),
        (
            "y ~ `unit price` + log(`size (m²)`) + sqrt(Q('a b'))",
            ["", "log(size (m²))", "sqrt(a b)", "unit price"],
        ),
        ("y ~ sensor.temp + log(wind.0) + log(yield)", ["", "log(wind.0)", "log(yield)", "sensor.temp"]),
        ("y ~ C(a) + C(b) + b:c", ["", "C(b)", "a", "b*c"]),
        ("y ~ . - id + log(a) + C(g)", ["", " ", "a", "g", "log(a)"]),
    ],
)
def test_terms(formula, expected):
    assert terms(formula) == expected


def test_the_time_stands_for_its_parts():
    assert terms("y ~ at - at.month", time="at") == ["", "at.hour", "at.trend", "at.weekday"]
    assert terms("y ~ .", time="at", ignore=("at.hour", "at.month")) == ["", " ", "at.trend", "at.weekday"]


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("y ~ a + unit price", "character 9 (y ~ a + ▶unit price): an operator is missing"),
        ("y ~ a + (b", "character 9 (y ~ a + ▶(b): a bracket"),
        ("y ~ a + b)", "character 10 (y ~ a + b▶)): a bracket"),
        ("y ~ a + log(b", "character 9 (y ~ a + ▶log(b): a bracket"),
        ("y ~ a *", "character 7 (y ~ a ▶*): an operator lacks"),
        ("y ~ a & b", "character 7 (y ~ a ▶& b): this is not one of the operators"),
        ("y ~ a + exp(b)", "character 9 (y ~ a + ▶exp(b)): exp() is not supported"),
        ("y ~ log(a b)", "character 5 (y ~ ▶log(a b)): log(a b) cannot be read"),
        ("y ~ I(a + b)", "I(a + b) is not supported"),
        ("y ~ (a + b)**99", "character 14"),
        ("y ~ a + a^2", "(y ~ a + a▶^2): this power would only cross"),
        ("y ~ log(a)**2", "write a square as I(x**2)"),
        ("y ~ 2:a", "character 5"),
        ("y ~ a ~ b", "character 7"),
        ("y ~ (a]", "character 7"),
        ("y ~ a | b", "character 7"),
        ("y ~", "no terms"),
        ("", "no terms"),
        ("y + z ~ a", "left side must be one field"),
        ("y ~ log(y)", "on the right side too"),
        ("y ~ at + a:.", "write * in place of :"),
        ("y ~ I(a**99)", "degree above 12"),
        ("y ~ log(at)", "is a time"),
        ("y ~ at.trend:a", "as a term too"),
        ("y ~ a + w", "both --weight and --formula"),
    ],
)
def test_an_error_names_its_cause_and_place(formula, said):
    with pytest.raises(SettingsError, match=re.escape(said)):
        ModelSettings(formula=formula, time="at", weight="w")


@pytest.mark.parametrize("option", [{"target": "z"}, {"degree": 2}, {"features": ("a",)}])
def test_flags_that_say_otherwise_are_refused(option):
    with pytest.raises(SettingsError, match=f"leave out --{next(iter(option))}"):
        ModelSettings(formula="price ~ a", **option)


@pytest.mark.parametrize("formula", ["center({}) ~ a", "Q({}) ~ a", "y ~ I({})", "y ~ {{{}}}", "y ~ log({})"])
def test_nothing_is_evaluated(formula, tmp_path):
    with pytest.raises(SettingsError):
        ModelSettings(formula=formula.format(f"open({str(tmp_path / 'made')!r}, 'w')"))
    assert not list(tmp_path.iterdir())
