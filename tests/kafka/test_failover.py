"""Real processes that are killed, frozen, and left without a broker."""

import signal

import pytest

from tests.support.broker import own_broker
from tests.support.crashes import Flow, endless_values, learn_through, versions_only_grow
from tests.support.faults import Faults
from tests.support.processes import Deployment
from tests.support.waiting import wait_for


@pytest.mark.heavy
def test_five_kills_leave_the_model_of_an_uninterrupted_run(deploy, tmp_path):
    result = learn_through(Faults(5, seed=1), deploy(), tmp_path)
    assert [claim for claim, holds in result.checks.items() if not holds] == []
    assert result.versions > 5


def test_two_instances_on_a_backlog_make_one_model_without_drift(deploy):
    model = deploy(2, exit_when_caught_up=True)
    xs = [index // 2 % 100 / 10 for index in range(100_000)]
    model.send([{"x": x, "y": x * (1 + 2 * (index % 2))} for index, x in enumerate(xs)])
    instances = [model.start(), model.start()]
    assert [instance.wait() for instance in instances] == [0, 0]

    messages = model.published()
    assert versions_only_grow(messages)
    assert (messages[-1]["samples"], messages[-1]["drift"]["changes"]) == (100_000, 0)
    slopes = [
        message["fits"]["exact"]["coefficients"]["x"] for message in messages if message["samples"] > 4000
    ]
    assert slopes == pytest.approx([2] * len(slopes), abs=0.3)


def wait_for_progress(instance):
    """Until it has committed rows that it learned itself."""
    commits = instance.metric("commit_duration_seconds_count")
    instance.wait_until(lambda: instance.metric("commit_duration_seconds_count") > commits + 1)


def shards_of(instance):
    return {
        sample.labels["shard"] for sample in instance.samples() if sample.name == "stream_lr_samples_total"
    }


@pytest.fixture(scope="module")
def fragile_broker(tmp_path_factory):
    with own_broker(tmp_path_factory.mktemp("fragile-kafka")) as broker:
        yield broker


@pytest.mark.timeout(600)
@pytest.mark.parametrize("keys", [0, 1000])
@pytest.mark.heavy
def test_counts_add_up_through_joins_freezes_and_an_outage(fragile_broker, tmp_path, keys):
    options = {"model_per": "store", "shards": "partition", "publish_interval": 1} if keys else {}
    every_shard = {"0", "1", "2"} if keys else {"0"}
    with Deployment(fragile_broker.bootstrap_servers, tmp_path, 3, **options) as model:
        with Flow(model, endless_values(keys), rate=1000) as flow:
            first = model.start()
            first.wait_until(lambda: shards_of(first) == every_shard)
            second = model.start()
            second.wait_for_status("/readyz", 200)
            first.wait_until(lambda: shards_of(first) == every_shard - shards_of(second))
            assert len(shards_of(second)) == (1 if keys else 0)

            first.process.send_signal(signal.SIGSTOP)
            second.wait_until(lambda: shards_of(second) == every_shard)
            wait_for_progress(second)
            first.process.send_signal(signal.SIGCONT)
            first.wait_for_log("Handing over")
            first.wait_for_status("/readyz", 200)

            fragile_broker.kill()
            for instance in (first, second):
                instance.wait_for_status("/readyz", 503)
            fragile_broker.start()
            for instance in (first, second):
                instance.wait_for_status("/readyz", 200)

            second.stop()
            first.wait_until(lambda: shards_of(first) == every_shard)
            wait_for_progress(first)
        first.wait_until(lambda: sum(model.offsets()) == len(flow.sent))
        totals = [len(flow.rows), len(flow.garbage), flow.sent.count(None)]
        first.wait_until(lambda: first.metric("samples_total") == totals[0])
        wait_for(
            lambda: [first.metric(f"{kind}_total") for kind in ("samples", "rejected", "skipped")] == totals
        )
        assert first.get("/healthz")[0] == 200
        first.stop()

        messages = model.published()
        assert model.samples() == len(flow.rows)
        assert len({message["key"] for message in messages}) == (keys or 1)
        assert versions_only_grow(messages)
        assert sorted(record.value() for record in model.read("rejected")) == flow.garbage
        assert "Traceback" not in first.log + second.log


@pytest.mark.heavy
def test_a_silent_broker_fails_the_probes_and_does_not_hang_a_shutdown(fragile_broker, tmp_path):
    with Deployment(fragile_broker.bootstrap_servers, tmp_path, session_timeout=1) as model:
        with Flow(model, endless_values(), rate=500) as flow:
            instance = model.start()
            wait_for_progress(instance)
            assert instance.get("/healthz")[0] == 200
            fragile_broker.process.send_signal(signal.SIGSTOP)
            try:
                instance.wait_until(lambda: "shard 0 has made no progress" in instance.get("/healthz")[1])
                assert instance.get("/healthz")[0] == instance.get("/readyz")[0] == 503
                instance.stop()
            finally:
                fragile_broker.process.send_signal(signal.SIGCONT)
        assert "without a last commit" in instance.log
        assert model.catch_up()["samples"] == len(flow.rows)
