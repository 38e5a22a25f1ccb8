"""A small table of flats in the forms that programs save, and what the file reader makes of a file."""

import math
import random
from typing import NamedTuple

import pandas as pd

from stream_lr.formats.files.reader import FileReader
from stream_lr.settings.commands import FileSettings
from stream_lr.settings.model import ModelSettings


def frame(count=40):
    r = random.Random(1)
    rows = [
        (["Oslo", "New York", "Bodø"][n % 3], round(r.uniform(30, 150), 1), r.randint(1, 5))
        for n in range(count)
    ]
    flats = pd.DataFrame(rows, columns=["city", "area", "rooms"])
    return flats.assign(price=(900 + 3.1 * flats.area + 10 * flats.rooms).round(2))


class Read(NamedTuple):
    rows: list
    lines: list
    rejected: list
    passed: list


def _dicts(rows):
    for at, numbers in enumerate(rows.numbers.tolist()):
        cells = [it if math.isfinite(it) else rows.label(at, k) or None for k, it in enumerate(numbers)]
        yield dict(zip(rows.names, cells, strict=True))


def read_file(path, settings, **options):
    return FileReader(path, settings, FileSettings(**options))


def read(folder, content, target="price", settings=None, **options):
    path = folder / "rows.dat"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    found = Read([], [], [], [])
    for chunk in read_file(str(path), ModelSettings(target=target, **settings or {}), **options).chunks():
        found.rows.extend(_dicts(chunk.batch.rows))
        found.lines.extend(chunk.batch.origins.tolist())
        found.rejected.extend(rejection.origin for rejection in chunk.batch.rejections)
        found.passed.extend(chunk.blank)
    return found
