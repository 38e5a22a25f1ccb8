"""Rewrites what printf, Arduino's print and Python's str make of JSON as the real thing."""

import re

_TOKEN = re.compile(
    rb"""(?P<text>"(?:[^"\\]++|\\.)*+"?)
    | '(?P<quoted>(?:[^'\\]++|\\.)*+)'?
    | (?P<name>[A-Za-z_]\w*+)(?=\s*+:)
    | (?P<null>[-+]?(?:nan(?:\(\w*+\))?|inf(?:inity)?|1\.\#\w++)|null|\(null\)|none|ovf|\?)(?!\w)
    | (?P<flag>true|false)(?!\w)
    | (?P<hex>[-+]?0x[0-9a-f]{1,32})(?!\w)
    | (?P<sign>[-+]?)(?=\.?[0-9])(?P<whole>[0-9]*+)(?:\.(?P<part>[0-9]*+))?(?P<power>e[-+]?[0-9]++)?
      (?P<rest>[-+.\w]*+)
    | (?P<comma>,)(?=\s*+[}\]])
    | (?P<empty>:)(?=\s*+[,}])
    | (?P<joint>\})(?=[ \t\r]*+\{)
    | \w++""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_CONTROL = re.compile(rb"[\t\r]")
_QUOTE = re.compile(rb'\\.|"', re.DOTALL)
_FIXED = {"null": b"null", "comma": b"", "empty": b":null", "joint": b"}\n"}


def repair(text: bytes) -> bytes:
    """Only what has one reading is mended. Objects that follow one another get a line each."""
    return _TOKEN.sub(_mend, text)


def _mend(match: re.Match[bytes]) -> bytes:
    match kind := match.lastgroup:
        case "text":
            return _CONTROL.sub(b" ", match[0])
        case "quoted" if match[0][1:].endswith(b"'"):
            return b'"%b"' % _QUOTE.sub(
                lambda sign: {b"\\'": b"'", b'"': b'\\"'}.get(sign[0], sign[0]), match[kind]
            )
        case "name":
            return b'"%b"' % match[0]
        case "flag":
            return match[0].lower()
        case "hex":
            return b"%d" % int(match[0], 16)
        case "rest" if not match["rest"]:
            whole = match["sign"].strip(b"+") + (match["whole"].lstrip(b"0") or b"0")
            return whole + (b"." + match["part"] if match["part"] else b"") + (match["power"] or b"")
    return _FIXED.get(kind or "", match[0])
