"""A formula's terms, for the fields and levels that a model has so far."""

from collections.abc import Iterator, Mapping
from itertools import combinations, product

from stream_lr.features.known import Used
from stream_lr.features.products import Factors, in_order
from stream_lr.scoring.terms import Factor
from stream_lr.settings.formula import OTHER, Formula, Shape, is_kept, shape_of


def has_own_term(formula: Formula | None, name: str) -> bool:
    return formula is None or ((_as_written(formula, name), 1),) in formula.terms


def is_entangled(formula: Formula | None, name: str) -> bool:
    """Whether it is in a product with a factor that has no term of its own.

    Earlier rows do not hold that factor, so the product cannot be worked out again for them. What the field
    is, and its fill, must be settled by its first value.
    """
    if formula is None:
        return False
    name = _as_written(formula, name)
    return any(name in dict(shape) and not is_kept(shape, formula.terms) for shape in formula.terms)


def formula_products(formula: Formula, used: Mapping[str, Used]) -> Iterator[Factors]:
    others = sorted(name for name in used if name not in formula.used)
    for shape in formula.terms:
        named = [(name, power) for name, power in shape if name != OTHER]
        if len(shape) == 1 and shape[0][1] == 1:
            continue
        for chosen in combinations(others, len(shape) - len(named)) if shape else ():
            fields = named + [(name, 1) for name in chosen]
            if all(name in used and used[name].firsts is None for name, _ in fields):
                choices = (_factors(formula, shape, name, power, used[name]) for name, power in fields)
                yield from map(in_order, product(*choices))


def _factors(formula: Formula, shape: Shape, name: str, power: int, used: Used) -> list[Factor]:
    """As in R, the first level is left out if the term without this field is in the formula."""
    if used.kind != "category":
        return [Factor(name, power)]
    rest = list(shape)
    rest.remove((_as_written(formula, name), power))
    return [Factor(name, levels=(level,)) for level in used.levels[shape_of(rest) in formula.terms :]]


def _as_written(formula: Formula, name: str) -> str:
    return name if name in formula.used else OTHER
