"""The frozen records of a model's three topics. `make_fixture` writes them."""

import base64
import json
import tempfile
from pathlib import Path
from unittest import mock

from stream_lr import Model
from stream_lr.state.format import FORMAT
from tests.support import streams
from tests.support.processes import Deployment

FOLDER = Path(__file__).with_name("frozen")
CASES = {"single": {"window": 64}, "keyed": {"window": 32, "model_per": "store", "shards": "partition"}}
RUNS = (range(120), range(120, 170), range(170, 200))
PROBES = [{"a": 2.5, "zone": "n"}, {"a": 9, "zone": "s"}, {"a": None, "zone": "new"}]


def value(number):
    a, zone = number * 37 % 101 / 10, number // 4 % 2
    y = (2 + number % 2 / 10) * a + 5 * zone + number * number * 7 % 31 / 100
    row = {"a": a, "zone": "ns"[zone], "store": "pqrs"[number % 4], "y": y}
    return {50: b'{"a": 1,', 131: None}.get(number, row)


def send(model, numbers):
    """With fixed timestamps, since the state remembers that of the last record."""

    def place(index, _):
        return {
            "partition": numbers[index] % model.partitions,
            "timestamp": 1_700_000_000_000 + numbers[index],
        }

    model.send([value(number) for number in numbers], place=place)


def freeze(model):
    for numbers in RUNS:
        send(model, numbers)
        with mock.patch("stream_lr.state.store.LAST_SNAPSHOT_BYTES", -1):  # Leaves a log, as a kill would.
            model.catch_up()
    assert any(
        value
        for key, value in {each.key(): each.value() for each in model.read("state")}.items()
        if b"log/" in key
    )

    def text(data):
        return data and base64.b64encode(data).decode()

    records = {
        suffix: [
            {
                "partition": record.partition(),
                "key": record.key() and record.key().decode(),
                "value": text(record.value()),
                "headers": {name: content.decode() for name, content in record.headers() or ()},
            }
            for record in model.read(suffix)
        ]
        for suffix in ("state", "coefficients", "rejected")
    }
    scored = [Model.from_json(record.value()) for record in model.read("coefficients")]
    return {
        "topic": model.topic,
        "name": model.name,
        "offsets": streams.group_offsets(model.servers, model.name, model.topic, model.partitions),
        "predictions": [[each.predict(row | {"store": "p"}) for row in PROBES] for each in scored],
        "records": records,
    }


def freeze_topics(servers):
    for case, options in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            model = Deployment(servers, Path(folder), 1 + ("shards" in options), **options)
            (FOLDER / f"kafka-{case}-v{FORMAT}.json").write_text(json.dumps(freeze(model), indent=1) + "\n")
