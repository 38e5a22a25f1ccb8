"""The compose stack without containers: real broker, producer, service and Prometheus, with our settings."""

import contextlib
import itertools
import json
import math
import re
import shutil
import subprocess
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from deploy.kafka.broker import free_port
from tests.support.broker import create_topic, unique_name
from tests.support.compose import ROOT, SERVICES, container_command, environment, get, running
from tests.support.programs import require
from tests.support.waiting import wait_for

pytestmark = pytest.mark.heavy

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/stream-lr.json").read_text(encoding="utf-8"))


class Prometheus:
    def __init__(self, folder, target_ports):
        """Ours are the job and the rules; only where the targets are, and the pace, differ."""
        self.port = free_port()
        shutil.copytree(ROOT / "deploy/prometheus", folder)
        path = folder / "prometheus.yml"
        config = yaml.safe_load(path.read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in target_ports]}]
        path.write_text(yaml.safe_dump(config))
        self.command = [
            require("prometheus"),
            f"--config.file={path}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def ask(self, endpoint, **parameters):
        status, body = get(self.port, f"/api/v1/{endpoint}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]

    def has_data(self, expression):
        now = time.time()
        found = self.ask("query_range", query=expression, start=now - 2, end=now, step=1)["result"]
        return any(math.isfinite(float(value)) for series in found for _, value in series["values"])

    def rules(self):
        return [rule for group in self.ask("rules")["groups"] for rule in group["rules"]]

    def active(self):
        alerts = self.ask("alerts")["alerts"]
        return {(alert["labels"]["alertname"], alert["labels"].get("model")) for alert in alerts}


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    """The compose file's model, and beside it one with keys and late labels, on streams that have changed."""
    folder = tmp_path_factory.mktemp("stack")
    names = {"plain": unique_name("prices"), "keyed": unique_name("prices")}
    ports = {kind: free_port() for kind in names}
    prometheus = Prometheus(folder / "prometheus", ports.values())
    servers = broker.bootstrap_servers
    kafka = {kind: {"bootstrap_servers": servers, "topic": create_topic(servers, 3)} for kind in names}
    producing = {kind: environment("producer", **kafka[kind]) for kind in names}
    environments = {
        kind: environment(
            "stream-lr", **kafka[kind], name=name, metrics_host="127.0.0.1", metrics_port=ports[kind]
        )
        for kind, name in names.items()
    }
    labels = {"STREAM_LR_LABEL_TOPIC": create_topic(servers)}
    producing["keyed"] |= labels | {"STREAM_LR_LABEL_DELAY": "0.1s"}
    environments["keyed"] |= labels | {"STREAM_LR_JOIN_ON": "sale_id", "STREAM_LR_MODEL_PER": "district"}
    with contextlib.ExitStack() as processes:

        def start(label, command, env=None):
            return processes.enter_context(running(command, folder / f"{label}.log", env))

        start("prometheus", prometheus.command)
        services = {kind: start(kind, container_command("stream-lr"), environments[kind]) for kind in names}
        backlog = ["stream-lr", "produce", "--demo", "--samples", "12000", "--rate", "20000"]
        for kind in names:
            subprocess.run(backlog, env=producing[kind], check=True)
        producers = [
            start(f"{kind}-producer", container_command("producer"), producing[kind]) for kind in names
        ]

        def learning():
            assert [process.poll() for process in (*producers, *services.values())] == [None] * 4
            ready = get(prometheus.port, "/-/ready")[0] == 200
            return ready and prometheus.has_data("count(stream_lr_samples_total > 12000) == 2")

        wait_for(learning)
        yield SimpleNamespace(
            prometheus=prometheus, names=names, ports=ports, services=services, environments=environments
        )


def expand(expression, model, key=".*"):
    return expression.replace("$model", model).replace("$key", key).replace("$__rate_interval", "1m")


@pytest.mark.parametrize(("kind", "key"), [("plain", ".*"), ("keyed", ".*"), ("keyed", "harbour")])
def test_every_query_of_every_panel_returns_data(stack, kind, key):
    panels = itertools.takewhile(
        lambda panel: kind == "keyed" or ", with --" not in panel["title"], DASHBOARD["panels"]
    )
    targets = [target for panel in panels for target in panel.get("targets", [])]
    empty = [expand(target["expr"], stack.names[kind], key) for target in targets]
    assert len(empty) > 30

    def all_have_data():  # A rate needs two scrapes, and a mean solve time a solve between them.
        empty[:] = [expression for expression in empty if not stack.prometheus.has_data(expression)]
        return not empty

    with contextlib.suppress(TimeoutError):
        wait_for(all_have_data, 60)
    assert empty == []


def test_the_variables_offer_the_models_and_keys(stack):
    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": expand(selector, stack.names["keyed"])}
        offered[variable["name"]] = set(stack.prometheus.ask(f"label/{label}/values", **match))
    assert offered == {"model": set(stack.names.values()), "key": {"suburb", "centre", "harbour"}}
    (changes,) = DASHBOARD["annotations"]["list"]
    assert stack.prometheus.has_data(expand(changes["expr"], stack.names["plain"]).replace("> 0", ">= 0"))


def test_every_rule_runs_on_series_that_exist_and_only_the_change_alerts(stack):
    prometheus = stack.prometheus
    wait_for(lambda: prometheus.has_data("model_shard:stream_lr_rows:rate5m > 0"))
    changed = {("StreamLRChanged", name) for name in stack.names.values()}
    # A change raises the cost for a while, so that alert may or may not come with it.
    wait_for(lambda: {alert for alert in prometheus.active() if alert[0] != "StreamLRCostRisen"} == changed)
    for rule in prometheus.rules():
        assert rule["health"] == "ok", rule
        # A silent alert returns nothing, and so would one on a misspelt metric.
        selectors = re.findall(r"\b(?:[\w:]*stream_lr_[\w:]+|up\b)(?:\{.*?\})?", rule["query"])
        assert selectors
        assert [selector for selector in selectors if not prometheus.has_data(selector)] == []


def test_promtool_is_silent_on_the_live_metrics(stack):
    for port in stack.ports.values():
        _, text = get(port, "/metrics")
        assert b"stream_lr_cost{" in text
        done = subprocess.run([require("promtool"), "check", "metrics"], input=text, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_health_check_and_the_alerts_notice_a_stopped_service(stack):
    """It stops a service, so it is the last in this file."""
    _, *check = SERVICES["stream-lr"]["healthcheck"]["test"]
    assert subprocess.run(check, env=stack.environments["keyed"]).returncode == 0
    stack.services["keyed"].terminate()
    assert stack.services["keyed"].wait(60) == 0
    assert subprocess.run(check, env=stack.environments["keyed"], capture_output=True).returncode == 1
    wait_for(
        lambda: (
            {("StreamLRDown", None), ("StreamLRUnowned", stack.names["keyed"])} <= stack.prometheus.active()
        )
    )
