"""Rewrites what printf, Arduino's print and Python's str make of JSON as the real thing."""

import re

_MAX_MENDS = 500_000  # About a second's work.

# A stretch that is sound, and the token after it. Nothing is mended after one that is not understood.
_TOKEN = re.compile(
    rb"""(?P<sound>(?:"(?:[^"\\\t\r]++|\\.)*+" | [\s{\[\]]++
      | ,(?!\s*+(?:[}\]]|\Z)) | :(?!\s*+[,}]) | \}(?![ \t\r]*+\{)
      | (?:-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:e[-+]?[0-9]++)?|(?-i:true|false|null))(?![-+.\w]))*+)
    (?:(?P<text>"(?:[^"\\]++|\\.)*+")
    | '(?P<quoted>(?:[^'\\]++|\\.)*+)'
    | (?P<name>[a-z_]\w*+)(?=\s*+:)
    | (?P<null>[-+]?(?:nan(?:\(\w*+\))?|inf(?:inity)?|1\.\#\w++)|null|\(null\)|none|ovf|\?)(?!\w)
    | (?P<flag>true|false)(?!\w)
    | (?P<hex>[-+]?0x[0-9a-f]{1,32})(?!\w)
    | (?P<number>(?P<sign>[-+]?)(?=\.?[0-9])0*+(?P<whole>[0-9]*+)\.?(?P<part>[0-9]*+)
      (?P<power>e[-+]?[0-9]++|))(?![-+.\w])
    | (?P<comma>,) | (?P<empty>:) | (?P<joint>\}) | (?P<rest>.*))""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_CONTROL = re.compile(rb"[\t\r]")
_QUOTE = re.compile(rb'\\.|"', re.DOTALL)
_REQUOTED = {b"\\'": b"'", b'"': b'\\"'}
_FIXED = {"null": b"null", "comma": b"", "empty": b":null", "joint": b"}\n"}


def repair(text: bytes) -> bytes:
    """Only what has one reading is mended. Objects that follow one another get a line each."""
    return _TOKEN.sub(lambda match: match["sound"] + _mend(match), text, _MAX_MENDS)


def _mend(match: re.Match[bytes]) -> bytes:
    token = match[kind := str(match.lastgroup)]
    match kind:
        case "text":
            return _CONTROL.sub(b" ", token)
        case "quoted" | "name":
            return b'"%b"' % _QUOTE.sub(lambda sign: _REQUOTED.get(sign[0], sign[0]), token)
        case "flag":
            return token.lower()
        case "hex":
            return b"%d" % int(token, 16)
        case "number":
            sign, whole, part, power = match.group("sign", "whole", "part", "power")
            return sign.strip(b"+") + (whole or b"0") + (part and b"." + part) + power
    return _FIXED.get(kind, token)
