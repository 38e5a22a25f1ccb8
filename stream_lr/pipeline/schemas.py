"""The schemas that records need, and those that are at hand. Fetching them is the caller's job."""

from pathlib import Path

import numpy as np

from stream_lr.errors import SettingsError
from stream_lr.formats.codecs import CODECS
from stream_lr.formats.schemas import Schema, frames_of
from stream_lr.formats.schemas import Schemas as Schemas
from stream_lr.pipeline.records import Records
from stream_lr.rows.batch import Batch, Reason, Unusable
from stream_lr.rows.framing import SchemaText, schema_id
from stream_lr.slices import Slices

Known = Schema | Unusable | None


def given_schema(path: Path, message: str | None) -> Schemas:
    is_avro = path.suffix.lower() in (".avsc", ".json")
    try:
        return Schemas(
            {}, CODECS["avro" if is_avro else "protobuf"].load_for_schemas().read_file(path, message)
        )
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"--schema {path} cannot be used: {error}.") from None


def parse(source: SchemaText) -> Known:
    """May raise ValueError. None is JSON."""
    if not (codec := CODECS.get(source.kind.lower())):
        raise ValueError(f"its type is {source.kind[:40]}")
    return None if codec.starts else codec.load_for_schemas().parse(source)


def unknown(frame: bytes) -> Unusable:
    # Apicurio's own framing has an id of eight bytes.
    hint = " (for Apicurio's serializers, set apicurio.registry.as-confluent)" * (not any(frame))
    return Unusable(Reason.UNKNOWN_SCHEMA, f"the registry has no schema {schema_id(frame)}{hint}")


def unusable(frame: bytes, error: Exception) -> Unusable:
    return Unusable(Reason.UNKNOWN_SCHEMA, f"schema {schema_id(frame)} cannot be used: {str(error)[:300]}")


def needed_frames(records: Records, *, keys: bool) -> tuple[list[bytes], list[bytes]]:
    """Those of the values and, with `keys`, of those values' keys."""
    (of_values, codes), of_keys = frames_of(records.values), list[bytes]()
    if keys and any(of_values):
        framed = np.flatnonzero(np.array(list(map(bool, of_values)))[codes])
        of_keys = frames_of(records.keys[framed])[0]
    return list(filter(None, of_values)), list(filter(None, of_keys))


def plain_keys(batch: Batch, field: str | None, keys: Slices, schemas: Schemas | None) -> Slices:
    """By origin. Those that must stand in for the --join-on field are turned into JSON."""
    if not (field and schemas and len(lacking := batch.origins[batch.rows.lack([field])])):
        return keys
    plain, order = Slices.of([key and schemas.plain_key(key) for key in keys[lacking]]), np.arange(len(keys))
    order[lacking] = len(keys) + np.arange(len(lacking))
    return Slices.concatenate([keys, plain])[order]
