"""A compiled reader for the commonest record: one JSON object with no arrays in it.

It takes only what it is sure of. A record that it leaves goes to the general reader, and a cell that it marks
UNREAD is decoded by msgspec; so it decides how fast a record is read, and never what it means.

Records are joined by zero bytes, which no JSON holds, so every loop ends without a test of its position.
"""

from base64 import b64encode
from fractions import Fraction

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.kernels.declare import kernel
from stream_lr.kernels.wire.words import WORD, word_at, zero_bytes
from stream_lr.rows.cells import MISWRITTEN, TEXT, WORDS
from stream_lr.rows.columns import ABSENT
from stream_lr.rows.framing import MAX_JSON_BYTES, REGISTRY_PREFIX, UNAVAILABLE

Bytes = NDArray[np.uint8]

UNREAD = MISWRITTEN
LENGTH_BITS = 24  # A span is a token's start, shifted by this, plus its length; 0 stands for no token.
LENGTH_MASK = 2**LENGTH_BITS - 1  # An inner object's span has a start and no length.
SPAN, PARENT = range(2)  # The columns of `keys`.

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E = b'"\\,:{}+-.09e'
_OPEN_LIST, _CLOSE_LIST = b"[]"
_TRUE, _FALSE, _NULL, _NAN = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null", b"NaN"))
_LEFT, _TOO_WIDE = -1, -2
_MAX_DIGITS = 19  # What 64 bits hold.
_MAX_POWER = 100
_SURELY_TEXT = 10  # "+Infinity" and base64 decimals are shorter.
_EQUALS = ord("=")  # A base64 decimal ends in it.
_PLACEHOLDER_LENGTH = len(UNAVAILABLE)
_PLACEHOLDER_STARTS = (UNAVAILABLE[0], b64encode(UNAVAILABLE)[0])
_NO_WORD_HAS = np.array([chr(byte).lower() not in " ".join(WORDS) for byte in range(256)])
_TENS = 10 ** np.arange(WORD + 1, dtype=np.uint64)

# Each power of ten as the sum of two floats.
_EXACT = [Fraction(10) ** power for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_POWERS = np.array([(float(power), float(power - Fraction(float(power)))) for power in _EXACT])


@kernel(inline=True)
def _at(data: Bytes, position: int) -> int:
    return data[uint64(position)]  # type: ignore[no-any-return]  # Unsigned, to spare the test for negatives.


@kernel(inline=True)
def _skip_spaces(data: Bytes, position: int) -> int:
    while _at(data, position) == 32 or (_at(data, position) < 32 and _at(data, position) in (9, 10, 13)):
        position += 1
    return position


@kernel(inline=True)
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@kernel(inline=True)
def _nearest_float(digits: uint64, power: int) -> float:
    """digits × 10^power, correctly rounded; or UNREAD if that is too close to call.

    Dekker's exact product gives about 100 bits, and Ziv's test says whether they settle the rounding.
    """
    value = float(digits)
    if power == 0:
        return value
    if -12 <= power < 0 and digits < uint64(2**53):  # Both are exact, so one division rounds correctly.
        return value / float(_POWERS[uint64(_MAX_POWER - power), 0])
    if abs(power) > _MAX_POWER:
        return UNREAD
    rest = float(np.int64(digits - uint64(value)))
    scale, scale_rest = float(_POWERS[_MAX_POWER + power, 0]), float(_POWERS[_MAX_POWER + power, 1])
    (a, b), (c, d) = _halves(value), _halves(scale)
    head = value * scale
    tail = (((a * c - head) + a * d + b * c) + b * d) + (value * scale_rest + rest * scale)
    rounded = head + tail
    error = (head - rounded) + tail
    return rounded if rounded + error * (1 + 2.0**-30) == rounded else UNREAD


@kernel(inline=True)
def _take_digits(data: Bytes, position: int, digits: uint64) -> tuple[int, uint64]:
    while _ZERO <= _at(data, position) <= _NINE:
        digits = digits * uint64(10) + uint64(_at(data, position) - _ZERO)
        position += 1
    return position, digits


@kernel(inline=True)
def _take_many_digits(data: Bytes, position: int, digits: uint64) -> tuple[int, uint64]:
    """Up to eight digits at a time, by arithmetic on all the bytes of a word at once."""
    count = WORD
    while count == WORD and _ZERO <= _at(data, position) <= _NINE:
        word = word_at(data, position)
        values = word - uint64(0x3030303030303030)
        count = zero_bytes((values | (word + uint64(0x4646464646464646))) & uint64(0x8080808080808080))
        values <<= uint64(8 * (WORD - count))
        pairs = (values * uint64(10) + (values >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
        fours = (pairs * uint64(100) + (pairs >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
        eight = (fours * uint64(10_000) + (fours >> uint64(32))) & uint64(0xFFFFFFFF)
        digits, position = digits * _TENS[uint64(count)] + eight, position + count
    return position, digits


@kernel(inline=True)
def _number(data: Bytes, position: int) -> tuple[int, float]:
    """The end and the value of a JSON number."""
    negative = _at(data, position) == _MINUS
    first = position + negative
    position, digits = _take_digits(data, first, uint64(0))
    below_one = _at(data, first) == _ZERO
    if position == first or (position > first + 1 and below_one):
        return _LEFT, 0.0
    count, power = position - first - below_one, 0
    if _at(data, position) == _POINT:
        first = position + 1
        position, digits = _take_many_digits(data, first, digits)
        if position == first:
            return _LEFT, 0.0
        count, power = count + position - first, first - position
        while count > _MAX_DIGITS and below_one and _at(data, first) == _ZERO:
            count, first = count - 1, first + 1
    if _at(data, position) | 32 == _E:
        sign = _at(data, position + 1)
        first = position + 1 + (sign in (_PLUS, _MINUS))
        position, exponent = _take_digits(data, first, uint64(0))
        if not 0 < position - first < 5:
            return _LEFT, 0.0
        power += -int(np.int64(exponent)) if sign == _MINUS else int(np.int64(exponent))
    if count > _MAX_DIGITS:
        return position, UNREAD
    value = _nearest_float(digits, power)
    return position, UNREAD if value == UNREAD else value * (1 - 2 * negative)


@kernel(inline=True)
def _string(data: Bytes, start: int) -> tuple[int, float]:
    """The end of a string, and TEXT if it is plain ASCII that cannot be a number in any form, else UNREAD."""
    position, solid, plain, worded, wordless, padded = start + 1, 0, True, False, False, False
    while _at(data, position) != _QUOTE:
        byte = _at(data, position)
        if byte == _BACKSLASH:
            position += 1
        if _at(data, position) < 32:
            return _LEFT, 0.0
        plain &= (byte < 128) & (byte != _BACKSLASH)
        worded |= (byte >= _COLON) & (byte | 32 != _E)
        wordless |= _NO_WORD_HAS[byte]
        padded |= byte == _EQUALS
        solid += byte != 32
        position += 1
    is_text = plain and worded and (solid >= _SURELY_TEXT or (wordless and not padded))
    stands_in = (position - start > _PLACEHOLDER_LENGTH) & (_at(data, start + 1) in _PLACEHOLDER_STARTS)
    return position + 1, TEXT if is_text and not stands_in else UNREAD


@kernel(inline=True)
def _word(data: Bytes, position: int, word: Bytes) -> int:
    for offset in range(len(word)):
        if _at(data, position + offset) != word[offset]:
            return _LEFT
    return position + len(word)


@kernel(inline=True)
def _other_value(data: Bytes, start: int) -> tuple[int, float]:
    first = _at(data, start)
    if first == _QUOTE:
        end, value = _number(data, start + 1)
        return (end + 1, value) if end > 0 and _at(data, end) == _QUOTE else _string(data, start)
    if first == _TRUE[0]:
        return _word(data, start, _TRUE), 1.0
    if first == _FALSE[0]:
        return _word(data, start, _FALSE), 0.0
    return max(_word(data, start, _NULL), _word(data, start, _NAN)), np.nan


@kernel(inline=True)
def _holds(data: Bytes, position: int, span: int) -> bool:
    start, offset, length = span >> LENGTH_BITS, 0, span & LENGTH_MASK
    while True:
        same = zero_bytes(word_at(data, position + offset) ^ word_at(data, start + offset))
        offset += same
        if offset >= length or same < WORD:
            return bool(offset >= length)


@kernel(inline=True)
def _find_key(data: Bytes, position: int, keys: Ints, known: int, column: int, parent: int) -> int:
    """The column of the key at this position; `known` if it is new. Producers keep to one order, so the
    search starts after the last `column`."""
    for _ in range(known):
        column = column + 1 if column + 1 < known else 0
        if keys[column, PARENT] == parent and _holds(data, position, keys[column, SPAN]):
            return column
    return known


@kernel(inline=True)
def _object(
    data: Bytes, position: int, keys: Ints, known: int, numbers: Floats, spans: Ints, row: int
) -> tuple[int, int]:
    """Read an object into a row. Returns its end, and how many `keys` are known now."""
    if _at(data, position) != _OPEN:
        return _LEFT, known
    column = parent = -1
    while True:
        position = _skip_spaces(data, position + 1)
        column = _find_key(data, position, keys, known, column, parent)
        if column == known:
            end = _string(data, position)[0] if _at(data, position) == _QUOTE else _LEFT
            if end < 0 or known == len(keys):
                return _LEFT if end < 0 else _TOO_WIDE, known
            keys[column, SPAN], keys[column, PARENT] = (position << LENGTH_BITS) + end - position, parent
            known += 1
        position = _skip_spaces(data, position + (keys[column, SPAN] & LENGTH_MASK))
        if _at(data, position) != _COLON or spans[row, column]:
            return _LEFT, known
        start = position = _skip_spaces(data, position + 1)
        if _MINUS <= _at(data, start) <= _NINE:
            end, value = _number(data, start)
        elif _at(data, start) == _OPEN:
            parent, spans[row, column] = column, start << LENGTH_BITS
            continue
        else:
            end, value = _other_value(data, start)
        if end < 0:
            return _LEFT, known
        numbers[row, column], spans[row, column] = value, (start << LENGTH_BITS) + end - start
        position = _skip_spaces(data, end)
        while _at(data, position) != _COMMA:
            if _at(data, position) != _CLOSE:
                return _LEFT, known
            position = _skip_spaces(data, position + 1)
            if parent < 0:
                return position, known
            parent = keys[parent, PARENT]


@kernel()
def scan(
    data: Bytes, starts: Ints, may_widen: bool, keys: Ints, numbers: Floats, spans: Ints, origins: Ints
) -> tuple[int, int]:
    """Read what it can of the records that begin at `starts[:-1]`; `origins` gets their places.

    Returns the counts of rows and of keys; or, if it `may_widen`, -1 rows when the keys need more room.
    """
    row = known = 0
    for record in range(len(starts) - 1):
        start, end = starts[record], starts[record + 1] - 1
        if end - start <= REGISTRY_PREFIX or end - start > MAX_JSON_BYTES:
            continue
        for column in range(len(keys)):
            numbers[row, column], spans[row, column] = ABSENT, 0
        start = _skip_spaces(data, start + REGISTRY_PREFIX if _at(data, start) == 0 else start)
        position, now_known = _object(data, start, keys, known, numbers, spans, row)
        if position == _TOO_WIDE and may_widen:
            return -1, known
        while 0 < position < end and _at(data, position) == 0:  # C clients send the end of their string too.
            position += 1
        if position == end:
            origins[row] = record
            row, known = row + 1, now_known
    return row, known


@kernel(allocates=True)
def gather(data: Bytes, spans: Ints) -> tuple[Ints, Bytes]:
    """A JSON array of null and the distinct tokens, and each span's place in that array."""
    size = 16
    while size < 2 * len(spans):
        size *= 2
    table = np.zeros(size, np.int32)
    tokens, codes = np.zeros(len(spans) + 1, np.int64), np.zeros(len(spans), np.int64)
    count, total = 1, len("[null]")
    for row in range(len(spans)):
        start, length = spans[row] >> LENGTH_BITS, spans[row] & LENGTH_MASK
        if not length or _at(data, start) == _NAN[0]:
            continue
        digest = uint64(0)
        for position in range(start, start + length):
            digest = (digest + uint64(_at(data, position))) * uint64(0x9E3779B97F4A7C15)
        slot = int(np.int64(digest >> uint64(32))) & (size - 1)
        while table[slot]:
            code = table[slot]
            if tokens[code] & LENGTH_MASK == length and _holds(data, start, tokens[code]):
                break
            slot = (slot + 1) & (size - 1)
        else:
            table[slot], tokens[count] = count, spans[row]
            count, total = count + 1, total + length + 1
        codes[row] = table[slot]
    text, filled = np.empty(total, np.uint8), 1 + len(_NULL)
    text[0], text[-1] = _OPEN_LIST, _CLOSE_LIST
    for offset in range(len(_NULL)):
        text[1 + offset] = _NULL[offset]
    for code in range(1, count):
        start, length = tokens[code] >> LENGTH_BITS, tokens[code] & LENGTH_MASK
        text[filled] = _COMMA
        for offset in range(length):
            text[filled + 1 + offset] = _at(data, start + offset)
        filled += length + 1
    return codes, text


@kernel()
def mark_bare(data: Bytes, spans: Ints, bare: Flags) -> None:
    """For each column, the cells that are no string and no truth value."""
    for row in range(len(spans)):
        for column in range(len(bare)):
            first = data[spans[row, column] >> LENGTH_BITS] if spans[row, column] else 0
            bare[column, row] = first != ord('"') and first != ord("t") and first != ord("f")
