"""What the decoder makes of values, in a form that can be compared; and values that need a schema."""

import io
import json

import fastavro

from stream_lr.formats.decoder import Decoder
from stream_lr.pipeline.schemas import Schemas, parse
from stream_lr.rows.framing import SchemaText


def cells_read(values, schemas=None, settings=None):
    """Each row's origin and cells, and what gave no row."""
    rows, others = [], []
    for batch in Decoder(settings).decode(values, schemas=schemas):
        others += batch.rejections + [(origin,) for origin in batch.skipped]
        for row, origin in enumerate(batch.origins.tolist()):
            cells = {
                name: (repr(batch.rows.numbers.item(row, column) + 0.0), batch.rows.label(row, column))
                for column, name in enumerate(batch.rows.names)
            }
            rows.append((origin, {name: cell for name, cell in cells.items() if cell != ("nan", "")}))
    return rows, sorted(others)


def frame(number):
    return number.to_bytes(5)


def record(name="Row", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": it, "type": fields[it]} for it in fields]}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def as_avro(schema, rows, prefix=b"\0\0\0\0\1"):
    parsed, values = fastavro.parse_schema(schema), []
    for row in rows:
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, row)
        values.append(prefix + out.getvalue())
    return values


def registered(*schemas):
    """From id 1 on. Each is an Avro schema, or the text of a .proto file."""
    texts = [("PROTOBUF", it) if isinstance(it, str) else ("AVRO", json.dumps(it)) for it in schemas]
    return Schemas({frame(number): parse(SchemaText(*text)) for number, text in enumerate(texts, 1)})
