"""The files under deploy/ and the compose file, checked without starting anything."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from stream_lr.cli.commands.table import setting_names
from tests.support.compose import DOCKERFILE, ROOT, variables
from tests.support.learning import messy_rows
from tests.support.programs import require

DEPLOY = ROOT / "deploy"
DASHBOARD = DEPLOY / "grafana/dashboards/stream-lr.json"


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text(encoding="utf-8"))


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_promtool_accepts_the_configuration_and_passes_the_alert_cases():
    run(require("promtool"), "check", "config", "deploy/prometheus/prometheus.yml")
    run(require("promtool"), "test", "rules", "deploy/prometheus/alerts.test.yml")


def test_every_alert_has_a_silent_case_a_firing_case_and_a_runbook_entry():
    rules = [rule for group in load("prometheus/alerts.yml")["groups"] for rule in group["rules"]]
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in rules if "alert" in rule}
    cases = [case for test in load("prometheus/alerts.test.yml")["tests"] for case in test["alert_rule_test"]]
    covered = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert covered == set(itertools.product(alerts, [False, True]))
    entries = re.findall(r"^### (\w+)$", (ROOT / "docs/monitoring.md").read_text(encoding="utf-8"), re.M)
    assert alerts == {entry: f"docs/monitoring.md#{entry.lower()}" for entry in entries}


def test_the_committed_dashboard_is_what_the_builder_writes(tmp_path):
    copy = shutil.copytree(DEPLOY / "grafana", tmp_path / "grafana", ignore=shutil.ignore_patterns("*.json"))
    run(sys.executable, copy / "build_dashboard.py")
    built = (copy / "dashboards/stream-lr.json").read_bytes()
    assert built == DASHBOARD.read_bytes(), "run `python deploy/grafana/build_dashboard.py`"


def test_cost_comes_first_and_largest_and_panels_tile_the_grid():
    everything = json.loads(DASHBOARD.read_bytes())["panels"]
    rows = [panel["title"] for panel in everything if panel["type"] == "row"]
    assert rows == [
        "Cost",
        "Drift",
        "Coefficients",
        "Pipeline",
        "Keys, with --model-per",
        "Labels, with --join-on",
    ]
    assert len({panel["id"] for panel in everything}) == len(everything)
    cells = [
        (box["x"] + across, box["y"] + down)
        for box in (panel["gridPos"] for panel in everything)
        for across, down in itertools.product(range(box["w"]), range(box["h"]))
    ]
    assert sorted(cells) == list(itertools.product(range(24), range(len(cells) // 24)))
    cost, *others = panels = [panel for panel in everything if panel["type"] != "row"]
    assert cost["title"] == "Cost"
    assert all(cost["gridPos"][side] >= other["gridPos"][side] for other in others for side in "wh")
    for panel in panels:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert all(target["datasource"]["uid"] == "${datasource}" for target in panel["targets"])
        assert all("$model" in target["expr"] for target in panel["targets"])


@pytest.fixture(scope="module")
def services():
    """As Compose itself reads the file."""
    command = ["docker", "compose"]
    if not shutil.which("docker") or subprocess.run([*command, "version"], capture_output=True).returncode:
        command = [require("docker-compose")]
    return json.loads(run(*command, "config", "--format", "json").stdout)["services"]


def on_host(service, path):
    """The file in this repository that a container sees at `path`."""
    (mount,) = (volume for volume in service["volumes"] if Path(path).is_relative_to(volume["target"]))
    assert mount["read_only"]
    return Path(mount["source"], Path(path).relative_to(mount["target"]))


def test_images_are_pinned_ports_are_local_and_data_is_kept(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    for image in images + re.findall(r"^FROM (\S+)", DOCKERFILE, re.M):
        assert re.search(r":v?\d+\.\d+\.\d+", image)
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    for name in ("kafka", "prometheus", "grafana"):
        assert any(volume["type"] == "volume" for volume in services[name]["volumes"])
    for name in ("kafka", "stream-lr", "prometheus", "grafana"):
        assert services[name]["healthcheck"]["test"]


def test_grafana_opens_on_the_dashboard_and_has_no_admin(services):
    grafana = services["grafana"]
    settings = grafana["environment"]
    assert on_host(grafana, settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).samefile(DASHBOARD)
    (provider,) = load(on_host(grafana, "/etc/grafana/provisioning/dashboards/stream-lr.yml"))["providers"]
    assert on_host(grafana, provider["options"]["path"]).samefile(DASHBOARD.parent)
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_the_services_agree_on_addresses_and_names(services):
    learner, producer = variables("stream-lr"), variables("producer")
    (source,) = load(on_host(services["grafana"], "/etc/grafana/provisioning/datasources/prometheus.yml"))[
        "datasources"
    ]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    prometheus = load(on_host(services["prometheus"], "/etc/prometheus/prometheus.yml"))
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
    (discovery,) = prometheus["scrape_configs"][0]["dns_sd_configs"]
    assert (discovery["names"], str(discovery["port"])) == (["stream-lr"], learner["STREAM_LR_METRICS_PORT"])
    assert learner["STREAM_LR_METRICS_HOST"] == "0.0.0.0"

    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    creation = " ".join(services["create-topic"]["command"])
    for given in (learner, producer):
        assert f"INTERNAL://{given['STREAM_LR_BOOTSTRAP_SERVERS']}" in advertised
        assert f"--topic {given['STREAM_LR_TOPIC']} " in creation
        assert {name.removeprefix("STREAM_LR_").lower() for name in given} <= setting_names()


def test_the_image_has_what_the_build_needs_and_no_root():
    copied = {
        name for line in re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.M) for name in line.split()
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert copied == {"pyproject.toml", project["project"]["readme"], *packages}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert re.search(r"^USER [1-9]\d*$", DOCKERFILE, re.M)


@pytest.mark.heavy
def test_the_image_compiles_nothing_on_another_processor_than_its_builders(tmp_path):
    _, *warming = json.loads(re.search(r"^RUN (\[.*)", DOCKERFILE, re.M)[1])
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    subprocess.run([sys.executable, *warming], env=variables, check=True)
    built = set(tmp_path.glob("kernels/*"))
    # None of those is for this very processor.
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, messy_rows(3000, seed=0))))
    timed = (f"{1_768_003_200 + 3600 * n},{n % 2},{n % 7},{1 + n % 11}\n" for n in range(900))
    (tmp_path / "timed.csv").write_text("at,k,x,y\n" + "".join(timed))
    for words in (
        "learn rows.jsonl --model-per store --l2 0.1",
        "learn rows.jsonl",
        "fit rows.jsonl",
        "learn timed.csv --time at --formula log(y)~.+at.trend:x --floor 0 --model-per k --report r.html",
        "learn timed.csv --time at --formula sqrt(y)~x --horizon 24h --predictions p.csv --interval 0.9",
        "fit timed.csv --time at --formula log(y)~. --ceiling 9",
        "demo",
    ):
        subprocess.run(
            [sys.executable, "-m", "stream_lr", *words.split()], env=variables, cwd=tmp_path, check=True
        )
    assert set(tmp_path.glob("kernels/*")) == built
