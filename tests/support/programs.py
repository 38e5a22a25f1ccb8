"""Programs from outside Python that some tests need."""

import os
import shutil

import pytest

ADVICE = {
    "prometheus": "`apt-get install prometheus`, or `brew install prometheus`",
    "promtool": "`apt-get install prometheus`, or `brew install prometheus`",
    "javac": "`apt-get install default-jdk-headless`, or `brew install openjdk`",
    "kubectl": "`brew install kubectl`, or `micromamba install -c conda-forge kubernetes-client`",
    "pg_config": "`apt-get install postgresql`, or `brew install postgresql`",
    "mvn": "`apt-get install maven`, or `brew install maven`",
    "docker-compose": "Docker, or `micromamba install -c conda-forge docker-compose`",
}


def require(program):
    """The program's path. Without it the test is skipped, or fails under CI=true."""
    if path := shutil.which(program):
        return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    give_up(f"This test needs {program}: {ADVICE[program]}.")
