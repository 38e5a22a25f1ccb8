"""Runs the compose file's own commands and variables on the installed CLI, outside containers."""

import contextlib
import json
import os
import re
import subprocess
import sysconfig
from http.client import HTTPConnection
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1])
IMAGE_VARIABLES = dict(re.findall(r"^ENV (STREAM_LR_\w+)=(\S+)", DOCKERFILE, re.M))


def variables(service):
    """Those of the image, then those of the compose file."""
    return IMAGE_VARIABLES | {name: str(value) for name, value in SERVICES[service]["environment"].items()}


def environment(service, **replacements):
    """Only a variable that is set can be replaced, so a misspelt one fails here."""
    given = variables(service)
    replacements = {f"STREAM_LR_{name.upper()}": str(value) for name, value in replacements.items()}
    assert replacements.keys() <= given.keys()
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return os.environ | {"PATH": path, "no_proxy": "127.0.0.1"} | given | replacements


@contextlib.contextmanager
def running(command, log_path, env=None):
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, env=env, cwd=log_path.parent, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log_path.name, log_path.read_text(), sep="\n")  # Shown if the test fails.


def get(port, path):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
        except ConnectionError:
            return None, b""
        return response.status, response.read()


def container_command(service):
    return [*ENTRYPOINT, *SERVICES[service]["command"]]
