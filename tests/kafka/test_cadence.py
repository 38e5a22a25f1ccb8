"""When a shard publishes, given what its last snapshot cost and whether it is behind."""

from types import SimpleNamespace

import pytest

from stream_lr.kafka.service.session import Session


@pytest.mark.parametrize(
    ("interval", "snapshot_seconds", "behind", "expected"),
    [
        (1, 0.15, False, 1),
        (1, 0.15, True, 3),
        (1, 0.002, True, 1),
        (1, 2.0, True, 5),
        (60, 2.0, True, 60),
    ],
)
def test_only_costly_snapshots_behind_a_backlog_are_spread_out(interval, snapshot_seconds, behind, expected):
    context = SimpleNamespace(service=SimpleNamespace(publish_interval=interval))
    models = SimpleNamespace(samples=1)
    trainer = SimpleNamespace(offsets={}, models=models, on_trial=False, snapshot_seconds=snapshot_seconds)
    session = Session(context, 0, trainer, SimpleNamespace(behind=behind), None)
    session._published_at = 100
    assert session._due()[0] == pytest.approx(100 + expected)
