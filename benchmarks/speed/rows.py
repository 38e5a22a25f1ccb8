"""The rows that everything is timed on."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa

ARROW_ROWS = 5000


def make_frame(count, features, *, categories=0, keys=0, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, features))
    frame = pd.DataFrame(x.round(6)).add_prefix("x")
    y = x[:, categories:] @ random.normal(size=features - categories) + random.normal(size=count)
    for name in frame.columns[:categories]:
        codes = random.integers(5, size=count)
        frame[name] = np.array(["north", "south", "east", "west", "centre"])[codes]
        y += codes
    if keys:
        frame = frame.assign(store=[f"s{code}" for code in random.integers(keys, size=count)])
    return frame.assign(y=y.round(6))


def make_levels(count, fields, levels):
    """Text fields whose levels are equally common, and each have an effect."""
    random = np.random.default_rng(0)
    codes, effects = random.integers(levels, size=(fields, count)), random.normal(size=(fields, levels))
    frame = pd.DataFrame(
        {f"x{field}": np.char.add("level ", codes[field].astype(str)) for field in range(fields)}
    )
    y = np.take_along_axis(effects, codes, axis=1).sum(axis=0) + random.normal(size=count)
    return frame.assign(y=y.round(6))


def as_json(frame, *, bad=0.0):
    """A message a row, as `json.dumps` writes it. A `bad` part is cut short, binary or has no target."""
    values = [json.dumps(row).encode() for row in frame.to_dict("records")]
    spoiled = np.flatnonzero(np.random.default_rng(1).random(len(values)) < bad)
    for turn, index in enumerate(spoiled):
        value = values[index]
        values[index] = (value[:40], b"\xff\xfe", value.replace(b'"y"', b'"z"'))[turn % 3]
    return values


def as_arrow(frame):
    table, values = pa.Table.from_pandas(frame, preserve_index=False), []
    for start in range(0, len(table), ARROW_ROWS):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.slice(start, ARROW_ROWS))
        values.append(sink.getvalue().to_pybytes())
    return values
