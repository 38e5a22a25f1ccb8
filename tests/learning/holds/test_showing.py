"""A hold shows wherever an operator looks."""

import numpy as np
import pytest
from prometheus_client import generate_latest
from rich.console import Console, ConsoleDimensions

from stream_lr.cli.commands.watch import _line
from stream_lr.cli.terminal.dashboard import Dashboard
from stream_lr.cli.terminal.tables import MAX_LISTED_MODELS, print_models
from stream_lr.monitoring.monitor import Monitor
from stream_lr.pipeline.stages import Pipeline
from tests.support.learning import columns, feed, linear_stream, new_models


def published(models, monitor=None):
    pipeline = Pipeline(models)
    messages = pipeline.publish(1_700_000_000.0, fresh=True)
    if monitor:
        monitor.update_shard(0, pipeline.report(messages))
    return messages


def scraped(monitor, name):
    return [line for line in generate_latest(monitor.registry).decode().splitlines() if line.startswith(name)]


@pytest.fixture
def monitor():
    made = Monitor("test")
    yield made
    made.close()


def test_a_shock_shows_in_each_view_of_watch_the_metrics_and_the_log(capsys, caplog, monitor):
    caplog.set_level("INFO")
    models, (x, y, _) = new_models(on_shock="hold"), linear_stream(3000)
    feed(models, columns(x[:1200], np.append(y[:1000], 100 * y[1000:1200])))
    (message,) = published(models, monitor)
    words = "by a shock since row 1,000 (2023-11-14 22:13:20 UTC); a release would serve RMSE"
    assert f"held {words}" in _line(message)
    print_models([message])
    Console(width=120).print(Dashboard().render(message, ConsoleDimensions(120, 22)))
    assert capsys.readouterr().out.count("by a shock since row 1,000") == 2
    assert scraped(monitor, "stream_lr_held") == [
        'stream_lr_held_models{model="test",shard="0",why="shock"} 1.0',
        'stream_lr_held_models{model="test",shard="0",why="order"} 0.0',
    ]
    assert len([line for line in scraped(monitor, "stream_lr_reference_cost") if "learning" in line]) == 1

    feed(models, columns(x[1200:], y[1200:]))
    assert "held" not in _line(*published(models, monitor))
    assert [line[-3:] for line in scraped(monitor, "stream_lr_held")] == ["0.0", "0.0"]
    assert "test is held: its rows have been far from the usual since sample 1001." in caplog.text
    assert "test: the rows are back to normal, and samples 1001 to 1256 are undone." in caplog.text


def test_held_keys_are_listed_first_and_make_few_series(capsys, monitor):
    models, (x, y, _) = new_models(model_per="store"), linear_stream(400)
    stores = np.arange(400) % (MAX_LISTED_MODELS + 10)
    feed(models, columns(x, y) | {"store": np.append("small", stores[1:])})
    models.hold("order", "small")
    print_models(published(models, monitor))
    heading, _, _, first, *_ = capsys.readouterr().out.splitlines()
    assert heading.endswith(", 1 held")
    assert first.startswith("small")
    assert "held (order)" in first
    assert scraped(monitor, "stream_lr_held_key_rows") == [
        'stream_lr_held_key_rows{key="small",model="test",shard="0",why="order"} 0.0'
    ]
    models.hold("order")
    published(models, monitor)
    assert len(scraped(monitor, "stream_lr_held_key_rows")) == 10
    assert 'stream_lr_held_models{model="test",shard="0",why="order"} 41.0' in scraped(
        monitor, "stream_lr_held"
    )
