import contextlib

import pytest

from tests.cli.conftest import cli as cli
from tests.support.processes import Deployment


@pytest.fixture
def deploy(broker, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda partitions=1, **options: stack.enter_context(
            Deployment(broker.bootstrap_servers, tmp_path, partitions, **options)
        )


@pytest.fixture
def operate(deploy, cli):
    """Makes a deployment whose `order` runs a command on it."""

    def make(partitions=1, **options):
        model = deploy(partitions, horizon="10", **options)
        model.order = lambda *words: cli(*words, "--name", model.name, "--bootstrap-servers", model.servers)
        model.kept = lambda why="": [
            it for it in model.order("checkpoints", "--json").messages if why in it["why"]
        ]
        return model

    return make
