"""`fit --discover`: the stream's search, repeated on a sample of the whole file until it finds no more."""

import numpy as np

from stream_lr.features.encoder import Encoder
from stream_lr.features.notices import notices_of
from stream_lr.kernels.discovery.sample import offer
from stream_lr.kernels.window.ring import Samples
from stream_lr.learning.discovery.discovery import Finds
from stream_lr.learning.discovery.history import history_rows
from stream_lr.learning.discovery.search import Tenure, search
from stream_lr.learning.offline.design import Design
from stream_lr.scoring.message import Discovered
from stream_lr.settings.model import ModelSettings

SEARCHES = 4
LARGER = 4  # Than a stream's sample, since it is searched only a few times.


def discover(
    encoder: Encoder, design: Design, settings: ModelSettings
) -> tuple[Design, list[Discovered], Samples]:
    """Give the encoder its new terms. Returns the rows in them, the terms, and the sample."""
    size = LARGER * history_rows(len(encoder.terms), keyed=False)
    index = np.zeros(min(size, len(design.y)), np.int64)
    offer(index, 0, 0, len(design.y), size)
    finds, (x, y, weight) = Finds(), design
    index.sort()
    no_outliers = np.zeros(len(index), np.bool_)
    for _ in range(SEARCHES):
        present = [found.name for found in finds.of(encoder)]
        result = search(
            encoder, Samples(x[index], y[index], weight[index], no_outliers), present, Tenure.NONE, {}
        )
        if not (result and (change := finds.adopt(encoder, result.terms, len(y)))):
            break
        x = change.extend(x)
    calendar = {field.name for field in encoder.fields if field.timezone}  # Their order has a meaning.
    for name in sorted(result.roaming - calendar) if result else ():
        notices_of(settings).warn(
            f"Field {name!r} keeps leaving its earlier values, so --discover makes no term of it. "
            "If the order of the rows means nothing, shuffle them."
        )
    sample = Samples(x[index], y[index], weight[index], no_outliers)
    return Design(x, y, weight), finds.of(encoder), sample
