import contextlib
import logging
import socket

import pytest

from stream_lr.cli.commands import run
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.monitoring.monitor import Monitor
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.schemas import SchemaSettings
from tests.support.processes import Deployment


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_one_model_is_never_split_over_shards(taken_port):
    connection = ConnectionSettings(bootstrap_servers=f"127.0.0.1:{taken_port}")
    with pytest.raises(SettingsError, match="--model-per"):
        run.run(
            ModelSettings(),
            connection,
            ServiceSettings(topic=("t",), name="m", shards="partition"),
            SchemaSettings(),
        )


def test_only_the_default_metrics_port_gives_way(taken_port, monkeypatch, caplog):
    monkeypatch.setattr(run, "DEFAULT_METRICS_PORT", taken_port)
    caplog.set_level(logging.INFO, "stream_lr")
    with contextlib.closing(Monitor("m")) as monitor:
        with pytest.raises(StreamLRError, match="--metrics-port"):
            run._serve_metrics(monitor, ServiceSettings(topic=("t",), name="m", metrics_port=taken_port))
        run._serve_metrics(monitor, ServiceSettings(topic=("t",), name="m"))
    assert "http://127.0.0.1:" in caplog.text
    assert f":{taken_port}/" not in caplog.text


def test_sigterm_during_the_start_exits_0(broker, tmp_path):
    with Deployment(broker.bootstrap_servers, tmp_path) as model:
        service = model.start()
        service.wait_for_log("Serving metrics")
        service.stop()
        assert "Traceback" not in service.log
