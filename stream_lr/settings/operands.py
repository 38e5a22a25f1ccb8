"""Reads a call in a formula, such as `log(price)` or `I(x**2)`, from its syntax tree."""

import ast
import math
import re
import unicodedata
from typing import Literal, NamedTuple

from stream_lr.settings.derived import Function

_FUNCTIONS: dict[str, Function | Literal["C"]] = {"log": "log", "log1p": "log1p", "sqrt": "sqrt", "C": "C"}
_KNOWN = "C, I, log, log1p and sqrt"
# A field may be called wind.0 or yield, which Python would not take for a name.
_WORD = re.compile(
    r"""`(?P<ticked>[^`]*)`|\bQ\(\s*(?P<quote>["'])(?P<quoted>.*?)(?P=quote)\s*\)"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\w.])|(?P<word>\w[\w.]*)(?P<call>\s*\()?"
)


class Call(NamedTuple):
    source: str
    function: Function | Literal["C"] | None = None
    exponent: float | None = None


Operand = tuple[tuple[Call, int], ...]  # A product of whole powers.


class OperandError(ValueError):
    pass


def field_name(text: str) -> str:
    """As a row's names are read."""
    if not (name := unicodedata.normalize("NFC", text.strip())):
        raise OperandError("a name is empty")
    return name


def read_operand(text: str) -> Operand:
    fields: list[str] = []

    def renamed(found: re.Match[str]) -> str:
        if found["number"]:
            return found[0]
        if found["call"]:
            name = re.sub(r"^(np|numpy|math)\.", "", found["word"])
            if name not in (*_FUNCTIONS, "I"):
                raise OperandError(f"{found['word']}() is not supported; the functions are {_KNOWN}")
            return f"{name}("
        fields.append(field_name(found["ticked"] or found["quoted"] or found["word"] or ""))
        return f"f{len(fields) - 1}"

    code = _WORD.sub(renamed, text).replace("^", "**")
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise OperandError(f"{text} cannot be read; a name with spaces goes in backticks") from None
    try:
        return _product(tree, fields)
    except (ValueError, ArithmeticError):
        raise OperandError(
            f"{text} is not supported; a function takes one field, and I() powers and products of them"
        ) from None


def _product(node: ast.expr, fields: list[str]) -> Operand:
    match node:
        case ast.Name(name):
            return ((Call(fields[int(name[1:])]), 1),)
        case ast.Call(ast.Name("I"), [inner], []):
            return _product(inner, fields)
        case ast.Call(
            ast.Name("log"),
            [ast.BinOp(inner, ast.Add(), ast.Constant(1)) | ast.BinOp(ast.Constant(1), ast.Add(), inner)],
            [],
        ):
            return ((Call(_field(_product(inner, fields)), "log1p"), 1),)
        case ast.Call(ast.Name(name), [inner], []) if name in _FUNCTIONS:
            return ((Call(_field(_product(inner, fields)), _FUNCTIONS[name]), 1),)
        case ast.BinOp(left, ast.Mult(), right):
            return _power(_product(left, fields) + _product(right, fields), 1)
        case ast.BinOp(left, ast.Div(), right):
            above = () if isinstance(left, ast.Constant) and left.value == 1 else _product(left, fields)
            return _power(above + _power(_product(right, fields), -1), 1)
        case ast.BinOp(left, ast.Pow(), right):
            return _power(_product(left, fields), _number(right))
    raise ValueError


def _field(operand: Operand) -> str:
    match operand:
        case [(Call(source, None), 1)]:
            return source
    raise ValueError


def _number(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.UnaryOp(ast.USub(), inner):
            return -_number(inner)
        case ast.BinOp(left, ast.Div(), right):
            return _number(left) / _number(right)
    raise ValueError


def _power(operand: Operand, exponent: float) -> Operand:
    if not (exponent and math.isfinite(exponent)) or any(call.function == "C" for call, _ in operand):
        raise ValueError
    if exponent > 0 and exponent == int(exponent):
        return tuple((call, power * int(exponent)) for call, power in operand)
    match operand:
        case [(Call(source, None), power)] if power == 1 or exponent == int(exponent):
            is_root = exponent == 0.5
            return ((Call(source, "sqrt") if is_root else Call(source, "power", float(power * exponent)), 1),)
    raise ValueError
