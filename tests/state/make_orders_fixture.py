"""The frozen records of `NAME.checkpoints` and `NAME.directives`. `make_fixture` writes them."""

import base64
import json

from stream_lr.pipeline.listing import as_json
from stream_lr.state.format import FORMAT
from tests.state.make_kafka_fixture import FOLDER, value
from tests.support.ordering import Operated, in_cents

ROWS = [value(number) for number in range(200, 700)]
BAD = slice(300, 340)


def learned():
    """Two keys, which both have a shock."""
    rows = [row | {"store": "pq"[row["store"] in "qs"]} for row in ROWS]
    rows[BAD] = in_cents(rows[BAD])
    driver = Operated(model_per="store", window=32, horizon="10")
    return driver.send(rows[: BAD.start]).advance(1).send(rows[BAD.start :]).advance(1)


def slopes(driver):
    return {key: message["coefficients"]["a"] for key, message in driver.served().items()}


def freeze_orders():
    driver = learned()
    driver.order("hold", only="p")
    kept, (shock,) = driver.checkpoints(), driver.checkpoints("shock")
    tables = {topic: {key: data for key, data, _ in driver.read(topic)} for topic in ("state", "checkpoints")}
    waiting = [
        driver.directive("rollback", to=shock.version, replay=True, skip=["2023-11-14T22:13:21Z.."]),
        driver.directive("rollback", to=shock.version, replay=True, skip=["300..339"], only="q"),
        driver.directive("release"),
    ]
    frozen = {
        "records": {
            topic: {key.decode(): base64.b64encode(data).decode() for key, data in table.items() if data}
            for topic, table in tables.items()
        },
        "directives": [order.encode().decode() for order in waiting],
        "listed": [as_json(each, 0, 1) for each in kept],
        "slopes": {},
    }
    driver.order("release")
    for each in (kept[-1], shock):
        assert driver.order("rollback", to=each.version).verdict == "done"
        frozen["slopes"][each.version] = slopes(driver)
    (FOLDER / f"orders-v{FORMAT}.json").write_text(json.dumps(frozen, indent=1) + "\n")
