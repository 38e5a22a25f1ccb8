"""What kustomize makes of deploy/kubernetes: checked against the schemas, and run outside a cluster."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

from deploy.kafka.broker import free_port
from stream_lr.cli.commands.table import setting_names
from tests.support import streams
from tests.support.broker import create_topic
from tests.support.compose import DOCKERFILE, ENTRYPOINT, IMAGE_VARIABLES, ROOT, get, running
from tests.support.logins import PASSWORD
from tests.support.programs import require
from tests.support.waiting import wait_for

SCRIPTS = sysconfig.get_path("scripts")


@pytest.fixture(scope="module")
def objects():
    built = subprocess.check_output([require("kubectl"), "kustomize", ROOT / "deploy/kubernetes"])
    return {each["kind"]: each for each in yaml.safe_load_all(built)}


@pytest.fixture
def pod(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


@pytest.fixture
def variables(objects, pod):
    (container,), settings = pod["containers"], objects["ConfigMap"]
    assert container["envFrom"] == [{"configMapRef": {"name": settings["metadata"]["name"]}}]
    return IMAGE_VARIABLES | settings["data"] | {each["name"]: each["value"] for each in container["env"]}


def test_kubernetes_own_objects_pass_their_schemas_strictly(objects, tmp_path):
    def passes(text):
        (tmp_path / "all.yaml").write_text(text)
        call = [Path(SCRIPTS, "kubernetes-validate"), "--strict", tmp_path / "all.yaml"]
        return subprocess.run(call).returncode == 0

    text = yaml.safe_dump_all(each for kind, each in objects.items() if kind != "PodMonitor")
    assert passes(text)
    assert not passes(text.replace("readOnlyRootFilesystem", "readOnlyRootFileSystem"))


@pytest.mark.heavy
def test_the_pod_monitor_passes_the_operators_schema_strictly(objects):
    from cloudcoil.models.prometheus_operator.v1 import PodMonitor

    text = json.dumps(objects["PodMonitor"])
    PodMonitor.model_validate_json(text, strict=True, extra="forbid")
    with pytest.raises(ValueError, match="joblabel"):
        PodMonitor.model_validate_json(text.replace("jobLabel", "joblabel"), strict=True, extra="forbid")


def test_the_objects_agree_with_each_other_and_with_the_image(objects, pod, variables):
    labels = objects["Deployment"]["spec"]["template"]["metadata"]["labels"]
    for kind in ("Deployment", "PodDisruptionBudget", "PodMonitor"):
        assert objects[kind]["spec"]["selector"] == {"matchLabels": labels}
    monitor, (container,) = objects["PodMonitor"]["spec"], pod["containers"]
    assert f'up{{job="{labels[monitor["jobLabel"]]}"}}' in (ROOT / "deploy/prometheus/alerts.yml").read_text()
    (port,) = container["ports"]
    assert str(port["containerPort"]) == variables["STREAM_LR_METRICS_PORT"]
    assert {each["port"] for each in (*monitor["podMetricsEndpoints"], *probes(container))} == {port["name"]}
    assert variables["STREAM_LR_METRICS_HOST"] == "0.0.0.0"
    assert {name.removeprefix("STREAM_LR_").lower() for name in variables} <= setting_names()
    assert str(pod["securityContext"]["runAsUser"]) == re.search(r"^USER (.*)", DOCKERFILE, re.M)[1]


def probes(container):
    return [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]


@pytest.mark.heavy
def test_the_replicas_pass_their_probes_and_the_standby_takes_over(
    objects, pod, variables, managed, pem, tmp_path
):
    """Only addresses and the mount's place differ from the manifest."""
    (container,), servers = pod["containers"], managed.bootstrap_servers
    (mount, _), secrets, home = container["volumeMounts"], tmp_path / "secrets", tmp_path / "home"
    for folder in (secrets, home):
        folder.mkdir()
    (secrets / "password").write_text(PASSWORD)
    shutil.copy(pem("broker.crt"), secrets / "ca.crt")
    variables = {name: text.replace(mount["mountPath"], str(secrets)) for name, text in variables.items()}
    variables |= {
        "STREAM_LR_BOOTSTRAP_SERVERS": managed.addresses["SCRAM"],
        "STREAM_LR_METRICS_HOST": "127.0.0.1",
    }
    variables |= {name: os.environ[name] for name in ("NUMBA_CACHE_DIR", "PYTHONPATH") if name in os.environ}
    variables |= {"PATH": SCRIPTS, "HOME": str(home), "TMPDIR": str(home)}
    topic = create_topic(servers, name=variables["STREAM_LR_TOPIC"])
    (scraped,) = objects["PodMonitor"]["spec"]["podMetricsEndpoints"]
    ports = [free_port() for _ in range(objects["Deployment"]["spec"]["replicas"])]
    logs = [home / f"{port}.log" for port in ports]

    def learn(total, port):
        streams.send(servers, topic, [{"area": area, "price": 3 * area} for area in range(50)])
        count = rf"^stream_lr_samples_total\S* {total}\.0$".encode()
        wait_for(lambda: re.search(count, get(port, scraped["path"])[1], re.M))

    with contextlib.ExitStack() as stack:
        replicas = []
        for port, log in zip(ports, logs, strict=True):
            given = variables | {"STREAM_LR_METRICS_PORT": str(port)}
            replicas.append(stack.enter_context(running([*ENTRYPOINT, *container["args"]], log, given)))
            wait_for(lambda port=port: all(get(port, probe["path"])[0] == 200 for probe in probes(container)))
        learn(50, ports[0])
        assert "Standing by" in logs[1].read_text()
        replicas[0].terminate()
        assert replicas[0].wait(pod["terminationGracePeriodSeconds"]) == 0
        learn(100, ports[1])
    assert set(home.iterdir()) == set(logs)  # It wrote nothing, as a read-only root demands.
    assert {json.loads(line)["level"] for log in logs for line in log.read_text().splitlines()} == {"info"}
