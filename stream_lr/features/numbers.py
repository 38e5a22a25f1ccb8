"""What a number's cells can change: its fill, unit and codes, and whether it is a number at all."""

import math
import re

from stream_lr.features import identifiers
from stream_lr.features.classifier import SETTLING_VALUES, YOUNG_ROWS, Candidate, oddness
from stream_lr.features.known import Used
from stream_lr.features.register import Register
from stream_lr.rows.amounts import HEX_OR_HUGE, is_hex, read_amount
from stream_lr.rows.cells import TEXT, read_label
from stream_lr.rows.columns import Rows
from stream_lr.rows.missing import named_codes
from stream_lr.settings.roles import is_named, source_of


def new_number(register: Register, name: str, past: Candidate) -> Used:
    values = past.amounts or past.numbers
    used = Used("number", unit="" if not all(map(_may_be_code, filter(None, values))) else None)
    if derived := register.settings.derived.get(name):
        _, used.function, used.exponent = derived
    if past.amounts:
        _take_unit(register, name, used, past.unit or "")
    elif len(values) == 1 and not is_named(name, register.settings):
        used.guessed = True
        used.watched = [(values[0], 0.0)] if identifiers.is_doubtful(name, values) else None
    usable = [value for value in values if not math.isnan(used.unless_code(value))]
    _take_fill(used, usable[:SETTLING_VALUES] or [1.0 if used.function else 0.0])
    return used


def is_beyond_doubt(name: str, first: float) -> bool:
    """Whether no rule could take a field with this first cell for anything but a number. 1 may be true."""
    return first not in (0, 1) and not _may_be_code(first) and identifiers.surely_measures(name, first)


def update_number(
    register: Register, rows: Rows, row: int, name: str, used: Used, number: float, learned: int
) -> None:
    is_plain = used.unit == "" and not (used.is_flag or used.watched or used.function or used.codes)
    if is_plain and abs(number) <= HEX_OR_HUGE:  # As is nearly every cell that a new model asks about.
        _settle_fill(register, name, used, number)
        return
    label = rows.label(row, rows.position[name]) if abs(number) > HEX_OR_HUGE else ""
    _update_unit(register, name, used, number, label, learned)
    if used is register.known.target:
        return
    if used.is_flag and (number == 1 or math.isnan(number)):
        used.was_absent |= number != 1
        return
    if used.is_flag:
        used.is_flag = False
        register.changes += 1
        if used.was_absent:
            register.add_indicator(name, used)
            register.last.unflagged += [name] * used.has_indicator
    if used.guessed and learned < YOUNG_ROWS and not used.unit and _is_hex_like(label, used.fill):
        register.retire(name)
    elif not math.isfinite(number := used.read(label) if label else used.unless_code(number)):
        note_no_number(register, name, used, number, label)
    elif not (used.watched and _watch(register, rows, row, name, used, number)):
        _settle_fill(register, name, used, number)


def _update_unit(register: Register, name: str, used: Used, number: float, label: str, learned: int) -> None:
    is_bare = 0 < abs(number) < math.inf
    if used.unit is None and (amount := read_amount(label)) and math.isfinite(amount.value):
        _take_unit(register, name, used, amount.unit)
    elif used.unit is None and is_bare and not (_may_be_code(number) and learned < YOUNG_ROWS):
        used.unit = ""
    elif used.unit and is_bare and not used.has_bare:
        used.has_bare = True
        if not _may_be_code(number):
            register.warn(f"Field {name!r} also holds bare numbers, which are taken to be in {used.unit!r}.")


def _take_unit(register: Register, name: str, used: Used, unit: str) -> None:
    register.changes += 1
    used.unit = unit
    named = named_codes(register.settings.missing, source_of(name, register.settings))
    used.codes = (*used.codes, *(code for code in named if not isinstance(code, str)))
    register.warn(f"Field {name!r} is read as a number in {unit!r}.")


def add_code(register: Register, name: str, used: Used, code: float, real: float) -> None:
    register.changes += 1
    used.codes = (*used.codes, code)
    register.last.codes[name] = code
    cause = f"{name!r} keeps holding {read_label(code)}, far from its other values"
    if used is register.known.target:
        register.warn(f"The target {cause}; such rows count as having no target, the earlier ones too.")
        return
    register.warn(f"Field {cause}; that counts as missing, in the earlier rows too.")
    register.add_indicator(name, used)
    used.watched = None
    if used.fill == code or used.firsts is not None:
        used.fill, used.firsts = real, None


def _watch(register: Register, rows: Rows, row: int, name: str, used: Used, number: float) -> bool:
    """Whether this value shows that the field measures nothing, and so retires it."""
    used.watched = [*(used.watched or ()), (number, _target(register, rows, row))]
    values, targets = zip(*used.watched, strict=True)
    cause = identifiers.judge_values(name, values)
    if not cause and len(register.known.used) > 1 and identifiers.counts_rows(name, values, targets):
        cause = identifiers.COUNTER
    if cause:
        register.retire(name)
        register.leave_out(name, cause, holds_numbers=True)
    elif len(values) >= identifiers.COUNTED_VALUES or not identifiers.is_doubtful(name, values):
        used.watched = None
    return bool(cause)


def _target(register: Register, rows: Rows, row: int) -> float:
    column = rows.position[register.settings.target]
    number = float(rows.numbers[row, column])
    amount = None if math.isfinite(number) else read_amount(rows.label(row, column))
    return amount.value if amount else number


def _settle_fill(register: Register, name: str, used: Used, number: float) -> None:
    if used.firsts is not None:
        _take_fill(used, [*used.firsts, number])
        if used.has_indicator or used.function == "trend":  # A trend is published from its fill.
            register.last.refilled.append(name)


def note_no_number(register: Register, name: str, used: Used, number: float, label: str) -> None:
    register.changes += 1
    register.add_indicator(name, used)
    if number != TEXT:
        return
    if used.unit and read_amount(label):
        cause = f"Field {name!r} is in {used.unit!r}, so {label!r} and other units count as missing"
        register.note(used, f"{cause}; send them all in one unit.")
    else:
        cause = f"Field {name!r} is a number, so text such as {label[:40]!r} counts as missing."
        register.note(used, cause + " If it is a category, pass --categorical." * (not oddness(label)))


def _may_be_code(number: float) -> bool:
    """Such a cell, like a zero, is written without the field's unit."""
    return number <= -99 and bool(re.fullmatch(r"-99+(\.9+)?", read_label(number)))


def new_flag(*, absent: bool) -> Used:
    return Used("number", is_flag=True, was_absent=absent)


def _is_hex_like(label: str, first: float) -> bool:
    """Whether text is hex, and so long that a field's first number is likely to have been hex too."""
    return is_hex(label) and first.is_integer() and (len(label) >= 6 or first >= 10 ** (len(label) - 2))


def _take_fill(used: Used, values: list[float]) -> None:
    """The median of the first three values; of two, the smaller in size, as the less likely to be wild."""
    settled = len(values) >= SETTLING_VALUES
    used.fill = (sorted(values)[1] if settled else min(values, key=abs)) + 0.0
    used.firsts = None if settled else values
