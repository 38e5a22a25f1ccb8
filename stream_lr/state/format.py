"""The stored form of state: records that hold named parts, and a head that vouches for them."""

import dataclasses
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import cramjam
import msgspec

from stream_lr.errors import StateError
from stream_lr.settings.model import ModelSettings
from stream_lr.state.packing import unpack
from stream_lr.state.standing import Standing

FORMAT = 2
HEAD_KEY = b"head"
CHUNK_BYTES = 256 << 10
LARGE_BYTES = 64 << 10  # Mostly windows of numbers, which a thrice quicker level leaves a tenth larger.

_MAGIC = b"stream-lr state\n"
_PREFIX = struct.Struct(f">{len(_MAGIC)}sHII")  # Magic, format, and the body's length and CRC-32.

Record = tuple[bytes, bytes | None]


class DamagedError(StateError):
    """The stored bytes are not the ones that were written."""


class Head(msgspec.Struct, kw_only=True, omit_defaults=True):
    records: int = 0
    digest: int = 0  # The sum of the records' checksums, which a lost, stale or altered record changes.
    settings: dict[str, Any] = {}  # Those that cannot change.
    tuning: dict[str, Any] = {}  # The others, under which the log's rows were learned.

    # In Kafka only.
    topic: str | None = None  # Or several, with commas between.
    label_topic: str | None = None
    offsets: dict[int, int] = {}  # For each partition, the next to read.
    last_read: dict[int, tuple[int, int]] = {}  # For each partition, a read record's offset and timestamp.
    start_offset: str | None = None
    first_version: int = 1
    standing: Standing = Standing()

    def encode(self) -> bytes:
        body = msgspec.json.encode(self)
        return _PREFIX.pack(_MAGIC, FORMAT, len(body), zlib.crc32(body)) + body


def decode_head(data: bytes) -> tuple[Head, int, int]:
    """The head at the start of `data`, its length and its format. Errors here are clauses for `explain`."""
    if len(data) < _PREFIX.size or not data.startswith(_MAGIC):
        raise DamagedError("is damaged, or is not stream-lr state")
    _, version, length, checksum = _PREFIX.unpack_from(data)
    if version > FORMAT:
        raise StateError(
            f"has format {version}, newer than this release's format {FORMAT}; upgrade stream-lr"
        )
    body = data[_PREFIX.size : _PREFIX.size + length]
    if version < 1 or len(body) != length or zlib.crc32(body) != checksum:
        raise DamagedError("is damaged (its head is cut short or fails its checksum)")
    return msgspec.json.decode(body, type=Head), _PREFIX.size + length, version


def explain(error: StateError, where: str, afresh: str) -> StateError:
    """Complete a clause about the state with where that is, and how to start afresh there."""
    joint = ";" if isinstance(error, DamagedError) else ", or"
    return StateError(f"The state in {where} {error}{joint} {afresh}.")


def stored_settings(settings: ModelSettings, *, fixed: bool) -> dict[str, Any]:
    """As JSON values. The order in which fields were listed makes no difference to a model."""
    names = [field.name for field in dataclasses.fields(settings) if field.metadata["fixed"] == fixed]
    values = {name: getattr(settings, name) for name in names}
    tidy = {name: sorted(set(value)) if isinstance(value, tuple) else value for name, value in values.items()}
    return msgspec.json.decode(msgspec.json.encode(tidy), type=dict[str, Any])


def check_settings(head: Head, settings: ModelSettings) -> None:
    compare_settings(head.settings, stored_settings(settings, fixed=True))


def compare_settings(then: dict[str, Any], now: dict[str, Any]) -> None:
    """State from before a setting existed was made with its default."""
    then = stored_settings(ModelSettings(), fixed=True) | then
    changed = [name for name, value in then.items() if value != now.get(name) and (value or name in now)]
    if changed:
        before = " and ".join(_as_flag(name, then[name]) for name in changed)
        after = " and ".join(_as_flag(name, now.get(name)) for name in changed)
        contrast = "but this run has" if after.startswith("no ") else "not"
        raise StateError(f"was made with {before}, {contrast} {after}; go back to those settings")


def _as_flag(name: str, value: Any) -> str:
    flag = "--" + name.replace("_", "-")
    if value is None or value in ([], "") or value is False:
        return f"no {flag}"
    if value is True:
        return flag
    if name == "formula":
        return f'{flag} "{value}"'
    if name == "ordinal":
        return " ".join(f"{flag} {field}={','.join(levels)}" for field, levels in value)
    return f"{flag} {','.join(map(str, value)) if isinstance(value, list) else value}"


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def chunk_key(part: str, index: int) -> bytes:
    return f"{part}#{index}".encode()


def compressed(data: bytes) -> Iterator[bytes]:
    """A part's pieces."""
    level = 1 if len(data) < LARGE_BYTES else -5
    for start in range(0, len(data), CHUNK_BYTES):
        yield bytes(cramjam.zstd.compress(memoryview(data)[start : start + CHUNK_BYTES], level))


class Ledger:
    """The checksums of the stored records. Turns a changed part into the records to write."""

    def __init__(self, records: Mapping[bytes, bytes]) -> None:
        self._checksums = {key: _checksum(key, value) for key, value in records.items()}
        self.digest = sum(self._checksums.values())

    def __len__(self) -> int:
        return len(self._checksums)

    def parts(self) -> list[str]:
        return [key.decode().removesuffix("#0") for key in self._checksums if key.endswith(b"#0")]

    def check(self, head: Head) -> None:
        if len(self) != head.records:
            raise DamagedError(f"is damaged (it has {len(self):,} records, and should have {head.records:,})")
        if self.digest != head.digest:
            raise DamagedError("is damaged (its records fail their checksum)")

    def update(self, part: str, data: bytes | None) -> Iterator[Record]:
        """The records for this part. None deletes, for a part and for a record alike."""
        checksums, index = self._checksums, 0
        for value in compressed(data or b""):
            key, index = chunk_key(part, index), index + 1
            checksum = _checksum(key, value)
            self.digest += checksum - checksums.get(key, 0)
            checksums[key] = checksum
            yield key, value
        while (key := chunk_key(part, index)) in checksums:
            self.digest -= checksums.pop(key)
            index += 1
            yield key, None


def chunks_by_part(records: Mapping[bytes, bytes]) -> dict[str, list[bytes]]:
    places = {key: key.decode().rpartition("#") for key in records}
    parts: dict[str, list[bytes]] = {}
    for key in sorted(records, key=lambda key: int(places[key][2])):
        parts.setdefault(places[key][0], []).append(records[key])
    return parts


def read_part(chunks: list[bytes]) -> Any:
    return unpack(b"".join(map(cramjam.zstd.decompress, chunks)))
