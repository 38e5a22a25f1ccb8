"""Text that is nearly a number: an amount with a unit, a currency or a percent sign; and hex."""

import re
from typing import NamedTuple

from stream_lr.rows.cells import MISWRITTEN, SHORT_BASE64, read_number

SIGNS = "$€£¥₹₩₽₺₪฿₫₱₦₴"
_CURRENCY = rf"[A-Z]{{0,2}}[{SIGNS}]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?"
_AMOUNT = re.compile(
    rf"""(?P<sign>[-+−]?)(?P<before>{_CURRENCY})?\s?(?P<late_sign>[-+−]?)
    (?P<digits>\.?[0-9](?:[0-9.,'’\s]*[0-9])?)\s?
    (?P<after>(?:[^\W\d_]|[{SIGNS}%‰°/"'])(?:\s?[^\W\d_]|[{SIGNS}%°/.·]|(?<=[mt])\^?[23]){{0,15}})?""",
    re.VERBOSE,
)
_DIGITS = re.compile(
    r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[,'’\s][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]+)?"
)
_ONE_SEPARATOR = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
ENGLISH = re.compile(r"(?!R)[A-Z]*[$£¥₹]|USD|GBP|INR|Rs\.?")  # A comma separates thousands after these.
# Ranks, times of day, dates, and multiples such as 5k, which stand among bare numbers of another scale.
_NO_UNIT = re.compile(
    r"[0-9.]+[kKMB]|[0-9.]+\s?(?i:st|nd|rd|th|[ap]\.?m\.?|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may"
    r"|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
HEX_OR_HUGE = 1e20  # Text such as 12e456 that would be a larger number is hex.
_HEX = re.compile(r"(?=.*[0-9])(?=.*[a-fA-F])(?![0-9][eE][0-9]{1,3}$)(?:[0-9a-f]{4,}|[0-9A-F]{4,})")
# How either may begin, which spares most other text a closer look.
AMOUNT_OR_HEX = re.compile(rf"(?![-+0-9.,: ]*$)(?:\(?[-+−]?(?:{_CURRENCY})?\s?[-+−]?\.?[0-9]|[0-9a-fA-F]+$)")


class Amount(NamedTuple):
    value: float  # MISWRITTEN if its separators could be misread.
    unit: str


def read_amount(label: str) -> Amount | None:
    """`-$1,234.50` is -1234.5 in `$`, and `2 sq ft` is 2 in `sqft`. A bare number is no amount."""
    bracketed = label.startswith("(") and label.endswith(")")
    found = _AMOUNT.fullmatch(label[1:-1] if bracketed else label) if len(label) <= 40 else None
    if not found or not (found["before"] or found["after"]) or _NO_UNIT.fullmatch(label):
        return None
    before, digits, signs = found["before"] or "", found["digits"], found["sign"] + found["late_sign"]
    unit = re.sub(r"\s|(?<=[a-z]{2})s$", "", before + (found["after"] or ""))  # 1 year, 2 years.
    if bracketed and not is_money(unit):
        return None
    lone = _ONE_SEPARATOR.fullmatch(digits)
    doubtful = lone and (lone[1] == "," or is_money(unit)) and not ENGLISH.fullmatch(before)
    if doubtful or len(signs) + bracketed > 1 or not _DIGITS.fullmatch(digits):
        return Amount(MISWRITTEN, unit)
    value = float(re.sub(r"[^0-9.]", "", digits))
    return Amount(-value if bracketed or signs in ("-", "−") else value, unit)


def is_hex(label: str) -> bool:
    return bool(_HEX.fullmatch(label)) and abs(read_number(label)) > HEX_OR_HUGE


def is_money(unit: str) -> bool:
    return bool(currency_of(unit))


def currency_of(unit: str) -> str:
    return found[0] if (found := re.match(_CURRENCY, unit)) else ""


def read_in_unit(label: str, unit: str | None, otherwise: float) -> float:
    amount = read_amount(label) if unit else None
    return amount.value if amount and amount.unit == unit else otherwise


def miswritten(text: str, unit: str | None) -> str:
    """Why this is no number of a field in `unit`, and the cure."""
    if SHORT_BASE64.fullmatch(text):
        return (
            "a base64 decimal without its scale (set decimal.format=NUMERIC in Kafka Connect, or "
            "decimal.handling.mode=double in Debezium, or --ignore the field)"
        )
    if (amount := read_amount(text)) and amount.unit != unit and (unit or amount.value != MISWRITTEN):
        return f"but its other numbers {f'are in {unit!r}' if unit else 'are bare'} (write them all alike)"
    if text.startswith("(") or text.endswith(("-", ")")):
        return "a number in parentheses or with a minus after it (write a negative number like -1234.5)"
    if "−" in text:
        return "with a typeset minus (write it like -1234.5)"
    return (
        "a number with a decimal comma or thousands separators "
        "(write it like 1234.5, or --ignore the field if it is no number)"
    )
