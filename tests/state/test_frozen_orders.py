"""Every release must go back to the checkpoints of earlier ones, and obey the orders that they left."""

import base64
import json

import pytest

from stream_lr.pipeline.commits import Commit
from stream_lr.pipeline.listing import as_json
from stream_lr.pipeline.recovery.orders import Directive
from tests.state.make_kafka_fixture import FOLDER
from tests.state.make_orders_fixture import learned, slopes


@pytest.fixture(params=sorted(FOLDER.glob("orders-*.json")), ids=lambda path: path.stem)
def thawed(request):
    """A driver with the same input, whose topics hold only the frozen records."""
    frozen, driver = json.loads(request.param.read_text()), learned()
    state, checkpoints = (
        [(key.encode(), base64.b64decode(text), ()) for key, text in frozen["records"][topic].items()]
        for topic in ("state", "checkpoints")
    )
    driver.commits = [Commit(state, [], [], [], {}, None, checkpoints)]
    return driver.start(), frozen


def test_frozen_checkpoints_are_listed_and_restored_as_they_were(thawed):
    driver, frozen = thawed
    for kept, listed in zip(driver.checkpoints(), frozen["listed"], strict=True):
        assert listed.items() <= as_json(kept, 0, 1).items()
    assert [text for each in frozen["listed"] for text in each["skip"]] == ["300..339"]
    assert driver.order("release").text == "Released model."
    for version, expected in frozen["slopes"].items():
        assert driver.order("rollback", to=int(version)).verdict == "done"
        assert slopes(driver) == pytest.approx(expected, rel=1e-9)


def test_frozen_orders_are_obeyed(thawed):
    driver, frozen = thawed
    seen = []
    for text in frozen["directives"]:
        assert driver.obey(Directive.decode(text.encode())).verdict == "done"
        seen.append({key: (it["samples"], "held" in it) for key, it in driver.served().items()})
    assert seen == [
        {"p": (150, True), "q": (150, False)},
        {"p": (150, True), "q": (230, False)},
        {"p": (150, False), "q": (230, False)},
    ]
    assert slopes(driver) == pytest.approx({"p": 2.0, "q": 2.1}, abs=0.01)
