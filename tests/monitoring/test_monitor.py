import re
import socket
import subprocess
import threading
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_lr.errors import StreamLRError
from stream_lr.learning.models import Models
from stream_lr.learning.waiting.room import JoinCounts
from stream_lr.monitoring.monitor import Monitor
from stream_lr.pipeline.stages import Report
from stream_lr.rows.batch import Reason, batch_from_columns
from stream_lr.scoring.interval import Interval
from stream_lr.scoring.message import Change, CostRise, Drift, Fit, Held, References
from stream_lr.settings.model import ModelSettings
from tests.support.driver import Driver
from tests.support.programs import require
from tests.support.published import message

ROOT = Path(__file__).parents[2]


@pytest.fixture
def monitor():
    made = Monitor("prices")
    yield made
    made.close()


def report(monitor, *messages, shard=0, **totals):
    defaults = {"samples": 100, "skipped": 0, "rejected": {}, "solve_seconds": 0.5, "solves": 4}
    monitor.update_shard(shard, Report(messages, **defaults | totals))


def series(monitor, name="", **labels):
    """Those that a scrape gives, as Prometheus's text format is read back."""
    families = text_string_to_metric_families(generate_latest(monitor.registry).decode())
    samples = [sample for family in families for sample in family.samples]
    named = [
        s for s in samples if (s.name == f"stream_lr_{name}" if name else s.name.startswith("stream_lr"))
    ]
    return [sample for sample in named if labels.items() <= sample.labels.items()]


def value(monitor, name, **labels):
    (only,) = series(monitor, name, **labels)
    return only.value


def by(label, samples):
    return {sample.labels[label]: sample.value for sample in samples}


def get(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_a_model_is_exported_as_its_message_says(monitor):
    drift = Drift("changed", ["b"], 3, Change(90, ["b"]), None)
    told = message(terms=("a", "b"), drift=drift, rollbacks=2, outliers=5, filled=6, overflowed=7)
    report(monitor, told, samples=120, skipped=8, rejected={Reason.NO_TARGET: 9})
    monitor.set_lag(0, {("sales", 0): 11, ("sales", 1): 0})
    monitor.observe_commit(0.25)

    assert by("fit", series(monitor, "cost")) == {"served": 0.5, "sgd": 0.6, "minibatch": 0.7, "exact": 0.4}
    assert by("reference", series(monitor, "reference_cost")) == {"mean": 5, "last": 10, "published": 0.55}
    assert by("verdict", series(monitor, "drift_verdict")) == {
        "warming_up": 0,
        "steady": 0,
        "lagging": 0,
        "changed": 1,
    }
    assert by("fit", series(monitor, "serving_models")) == {"blend": 0, "sgd": 1, "minibatch": 0, "exact": 0}
    assert by("age", series(monitor, "cost_by_age")) == {"1": 0.3, "10": 0.5}
    shares = by("candidate", series(monitor, "blend_share"))
    assert (shares["sgd"], shares["exact"], shares["minibatch"], sum(shares.values())) == (0.25, 0.75, 0, 1)
    assert by("term", series(monitor, "term_changed")) == {"a": 0, "b": 1}
    assert by("reason", series(monitor, "rejected_total")) == dict.fromkeys(Reason, 0) | {"no_target": 9}
    assert by("partition", series(monitor, "consumer_lag_records")) == {"0": 11, "1": 0}
    assert value(monitor, "coefficient", fit="served", term="a") == 2
    assert value(monitor, "coefficient_std_error", term="a") == 0.02
    assert value(monitor, "coefficient_gap", fit="sgd", term="b") == 0.05
    assert value(monitor, "excess_cost", fit="sgd") == 0.1
    assert value(monitor, "learning_rate", fit="minibatch") == 0.01
    single = {
        "samples_total": 120,
        "skipped_total": 8,
        "horizon_rows": 10,
        "r_squared": 0.9,
        "drift_changes_total": 3,
        "rollbacks_total": 2,
        "outliers_total": 5,
        "filled_cells_total": 6,
        "overflowed_cells_total": 7,
        "solve_duration_seconds_sum": 0.5,
        "solve_duration_seconds_count": 4,
        "commit_duration_seconds_sum": 0.25,
        "last_published_timestamp_seconds": told.timestamp,
    }
    assert {name: value(monitor, name, model="prices") for name in single} == single


def test_what_is_not_known_yet_has_no_series(monitor):
    blank = Fit(intercept=0.0, coefficients={"x": 0.0}, cost=None)
    fits = {"sgd": blank, "minibatch": blank, "exact": None}
    report(monitor, message(fits=fits, cost=None, references=References(None, None, None), timestamp=None))
    for name in ("cost", "reference_cost", "r_squared", "last_published_timestamp_seconds"):
        assert series(monitor, name) == []
    assert value(monitor, "drift_changes_total") == 0


def test_series_stay_bounded_yet_trouble_in_any_of_ten_thousand_models_shows(monitor):
    wide = [f"x{index}" for index in range(12)]
    report(monitor, *(message(f"k{index}", terms=wide, samples=10_000 - index) for index in range(20)))
    few = {(sample.name, *sample.labels.items()) for sample in series(monitor)}
    report(monitor, *(message(f"k{index}") for index in range(20, 10_000)))
    assert {(sample.name, *sample.labels.items()) for sample in series(monitor)} == few
    assert len(few) < 1000
    assert set(by("key", series(monitor, "key_cost"))) == {f"k{index}" for index in range(10)}

    report(
        monitor,
        message("k9999", changes=1),
        message("k9998", rollbacks=1),
        message("k9997", verdict="lagging"),
        message("k9996", cost=5000.5),
        message("k9995", rise=CostRise(101, 1.0, 2.0), samples=200),
    )
    for name in ("drift_changes_total", "rollbacks_total", "worse_than_mean_models", "cost_rises_total"):
        assert value(monitor, name) == 1
    assert value(monitor, "drift_verdict", verdict="lagging") == 1
    assert value(monitor, "drift_verdict", verdict="steady") == 9999
    assert value(monitor, "cost", fit="served") == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("options", "slope", "noise", "moved"),
    [
        ({}, 2, 1, set()),
        ({}, -2, 1, {"changed"}),
        ({}, 2, 5, {"risen"}),
        ({"learning_rate": 50.0}, 2, 1, {"diverging"}),
        ({"learning_rate": 1e-6, "serve": "sgd"}, 2, 1, {"lagging", "worse"}),
    ],
)
def test_real_trouble_moves_what_its_alert_reads(monitor, options, slope, noise, moved):
    """The last of 12 keyed models, which has no series of its own, gets `slope` and `noise` midway."""
    settings = ModelSettings(model_per="store", **options)
    models, random = Models(settings, "prices"), np.random.default_rng(0)
    store = np.arange(12 * 6000) % 12
    for odd in (np.zeros(len(store), bool), store == 11):
        x, error = random.normal(size=(2, len(store)))
        y = 10 + np.where(odd, slope * x + noise * error, 2 * x + error)
        models.learn(batch_from_columns({"store": store, "x": x, "y": y}))
        report(monitor, *models.publish(fresh=False))
    read = {
        "changed": value(monitor, "drift_changes_total"),
        "risen": value(monitor, "cost_rises_total"),
        "diverging": value(monitor, "rollbacks_total"),
        "lagging": value(monitor, "drift_verdict", verdict="lagging"),
        "stale": value(monitor, "stale_models"),
        "worse": value(monitor, "worse_than_mean_models"),
    }
    alarms = {name for name, count in read.items() if count}
    assert series(monitor, "key_cost", key="11") == []
    assert moved <= alarms <= moved | ({"risen", "stale"} if moved == {"changed"} else set())


def test_the_terms_of_a_wide_model_are_capped(monitor):
    report(monitor, message(terms=[f"x{index}" for index in range(2000)]))
    assert len(series(monitor, "coefficient", fit="served")) == 50
    assert value(monitor, "terms") == 2000


@pytest.mark.parametrize(
    ("verdict", "cost", "worse"), [("steady", 5.4, 0), ("steady", 5.6, 1), ("warming_up", 50.0, 0)]
)
def test_worse_than_the_mean_needs_a_margin_and_a_warm_model(monitor, verdict, cost, worse):
    report(monitor, message(verdict=verdict, cost=cost))
    assert value(monitor, "worse_than_mean_models") == worse


@pytest.mark.parametrize(("times", "stale"), [(np.arange(3000) / 100, 0), (np.arange(3000), 1)])
def test_coefficients_are_stale_when_published_more_rarely_than_the_horizon_says(monitor, times, stale):
    """Each message stands for 100 rows. The timestamps say either so, or that it stands for one."""
    model, walk = Driver(window=256), np.random.default_rng(0).normal(size=3000).cumsum()
    for start in range(0, 3000, 100):
        model.send([{"y": y} for y in walk[start : start + 100]], times=times[start : start + 100]).advance(1)
    monitor.update_shard(0, model.trainer.report())
    assert value(monitor, "stale_models") == stale


def test_a_rise_in_cost_counts_once_though_its_position_moves(monitor):
    counts = []
    for samples, began in [(1000, 500), (1100, 520), (3000, 2500), (3100, 2700), (3200, None), (3300, 2600)]:
        report(monitor, message(samples=samples, rise=began and CostRise(began, 1.0, 2.0)))
        counts.append(value(monitor, "cost_rises_total"))
    assert counts == [0, 0, 1, 1, 1, 1]  # The first report is the restored state.


def test_a_lost_shard_vanishes_and_frees_its_places(monitor):
    report(monitor, *(message(f"old{index}") for index in range(10)), shard=0)
    report(monitor, message("new"), shard=1)
    monitor.set_lag(0, {("sales", 0): 5})
    assert series(monitor, key="new") == []
    monitor.drop_shard(0)
    report(monitor, message("new"), shard=1)
    assert series(monitor, shard="0") == []
    assert value(monitor, "key_cost", key="new", fit="served") == 0.5


def test_promtool_is_silent_and_users_text_stays_text(monitor):
    odd = ['a"b', "back\\slash", "new\nline", "{x}=é", "intercept"]
    report(monitor, *(message(text, terms=odd) for text in odd))
    monitor.set_lag(0, {("sales", 0): 1})
    scraped = generate_latest(monitor.registry)
    done = subprocess.run([require("promtool"), "check", "metrics"], input=scraped, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    coefficients = series(monitor, "coefficient")
    assert set(by("term", coefficients)) == set(by("key", coefficients)) == set(odd)


def test_a_join_is_exported_as_it_went(monitor):
    model = Driver(join_on="id", label_timeout="100s", max_waiting=30)
    model.send([{"id": number, "x": number} for number in range(40)])  # The first 10 are pushed out.
    model.advance(7).send([{"id": number, "y": number} for number in (*range(10, 30), 10)])
    model.advance(101).send([{"id": number, "x": 1} for number in range(40, 45)]).send([{"id": 99, "y": 1}])
    monitor.update_shard(0, model.advance(1).commits[-1].report)
    assert by("cause", series(monitor, "expired_rows_total")) == {"label_timeout": 10, "max_waiting": 10}
    expected = {"predictions_total": 45, "joined_rows_total": 20, "unmatched_labels_total": 1}
    expected |= {"waiting_rows": 5, "waiting_labels": 1, "label_delay_seconds": pytest.approx(7, abs=1)}
    assert {name: value(monitor, name) for name in expected} == expected


def test_the_manual_lists_exactly_the_metrics_that_are_exported():
    monitor = Monitor("prices", ModelSettings(join_on="id", model_per="store"))
    interval = Interval(0.9, (-1, 1), (1, 1), coverage=0.88)
    changed = Drift("changed", [], 1, Change(90, []), None)
    report(monitor, message(model_per="store"), message("b", drift=changed, held=Held("shock", 80)))
    report(monitor, message("a", interval=interval), labels=JoinCounts(1, 2, 3, 4, 5, 6, 7.0))
    monitor.set_lag(0, {("sales", 0): 1})
    exported = re.findall(r"^# TYPE stream_lr_(\w+)", generate_latest(monitor.registry).decode(), re.M)
    section = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8").partition("\n## Metrics")[2]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == set(exported)


def test_probes_tell_their_reason(monitor):
    port = monitor.serve("127.0.0.1", 0)
    assert [get(port, path)[0] for path in ("/healthz", "/readyz", "/health")] == [200, 503, 404]
    report(monitor, message())
    assert get(port, "/readyz?verbose") == (200, "ok\n")
    monitor.set_probes(lambda: "shard 0 is stuck", lambda: None)
    assert get(port, "/healthz") == (503, "shard 0 is stuck\n")
    status, text = get(port, "/metrics")
    assert status == 200
    assert 'stream_lr_healthy{model="prices"} 0.0' in text
    assert 'stream_lr_ready{model="prices"} 1.0' in text


def test_a_taken_port_is_named_and_a_closed_one_is_free_again(monitor):
    port = monitor.serve("127.0.0.1", 0)
    other = Monitor("other")
    with pytest.raises(StreamLRError, match=f"127.0.0.1:{port}.*--metrics-port"):
        other.serve("127.0.0.1", port)
    with socket.create_connection(("127.0.0.1", port)):  # A silent client holds up neither scrapes nor close.
        assert get(port, "/healthz")[0] == 200
        monitor.close()
    assert other.serve("127.0.0.1", port) == port
    other.close()


def test_a_scrape_sees_a_whole_report(monitor):
    report(monitor, message(changes=0), samples=0)
    done = threading.Event()

    def keep_reporting():
        count = 0
        while not done.is_set():
            count += 1
            report(monitor, message(changes=count, slope=float(count)), samples=count)

    reporter = threading.Thread(target=keep_reporting)
    reporter.start()
    try:
        for _ in range(20):
            seen = {sample.name: sample.value for sample in series(monitor)}
            assert seen["stream_lr_samples_total"] == seen["stream_lr_drift_changes_total"]
    finally:
        done.set()
        reporter.join()


def test_the_worst_keys_and_those_that_changed_last_are_ranked_over_all_shards(monitor):
    odd = 'a "b"\\\n{{x}} <i>'
    for shard in (0, 1):
        report(monitor, *(message(f"{shard}-{n}", cost=n + shard / 2) for n in range(100)), shard=shard)
    young, small = message("young", cost=1e9, samples=3), References(0.01, None, None)
    report(monitor, young, message(odd, cost=2.0, references=small))
    worst = by("key", series(monitor, "worst_key_cost"))
    assert worst == {f"{shard}-{n}": n + shard / 2 for shard in (0, 1) for n in range(95, 100)}
    assert by("key", series(monitor, "worst_key_cost_ratio"))[odd] == 200
    for n in range(30):
        drift = Drift("changed", ["x"], 1, Change(90 - n, ["x", "intercept"]), None)
        report(monitor, message(f"0-{n}", drift=drift, timestamp=2e9 + n))
    changed = series(monitor, "changed_key_rows", terms="x, intercept")
    assert by("key", changed) == {f"0-{n}": 10 + n for n in range(20, 30)}
    assert by("shard", series(monitor, "keys")) == {"0": 102, "1": 100}


def test_a_withdrawn_key_loses_its_series_and_no_counter_falls(monitor):
    report(monitor, message("a", changes=2, outliers=5), message("b", changes=1))
    report(monitor, withdrawn=["a"], retired=1)
    assert series(monitor, key="a") == []
    assert (value(monitor, "drift_changes_total"), value(monitor, "outliers_total")) == (3, 5)
    assert (value(monitor, "keys"), value(monitor, "retired_keys_total")) == (1, 1)
    assert value(monitor, "drift_verdict", verdict="steady") == 1
