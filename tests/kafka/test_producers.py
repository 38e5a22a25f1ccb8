"""What real producers send, and how the service answers a stream that it cannot use."""

import os
import shutil
import subprocess
import tracemalloc

import pytest
from confluent_kafka import Producer

from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.pipeline.records import MAX_BATCH_BYTES
from tests.support import streams
from tests.support.streams import TRUTH, encode, make_rows
from tests.support.waiting import wait_for


def exact(message):
    return message["fits"]["exact"]["coefficients"]


def test_reads_all_four_codecs(deploy):
    model = deploy()
    for seed, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        model.send(make_rows(500, seed), compression_type=codec)
    message = model.catch_up()
    assert (message["samples"], message["rejected"]) == (2000, 0)
    assert exact(message) == pytest.approx(TRUTH, abs=0.05)


def test_learns_only_what_a_transactional_producer_commits(deploy):
    model = deploy()
    producer = Producer({"bootstrap.servers": model.servers, "transactional.id": model.name, "log_level": 0})
    producer.init_transactions(60)
    wrong = [row | {"y": 0} for row in make_rows(300)]
    for rows, end in [
        (wrong, producer.abort_transaction),
        (make_rows(400, 1), producer.commit_transaction),
        (wrong, producer.abort_transaction),
        (make_rows(400, 2), None),
    ]:
        producer.begin_transaction()
        for row in rows:
            producer.produce(model.topic, encode(row))
        producer.flush(60)
        if end:
            end(60)
    assert model.catch_up()["samples"] == 400  # The last transaction is still open.

    producer.commit_transaction(60)
    wait_for(lambda: len(streams.read(model.servers, model.topic)) == 800)
    message = model.catch_up()
    assert (message["samples"], message["offsets"]) == (800, {"0": 1404})
    assert exact(message) == pytest.approx(TRUTH, abs=0.1)


def test_kcat_feeds_it(deploy):
    if not shutil.which("kcat"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("install kcat: apt-get install kcat")
    model = deploy(2)
    lines = b"".join(encode(row) + b"\n" for row in make_rows(1000))
    subprocess.run(
        ["kcat", "-P", "-b", model.servers, "-t", model.topic], input=lines, check=True, timeout=60
    )
    message = model.catch_up()
    assert message["samples"] == 1000
    assert exact(message) == pytest.approx(TRUTH, abs=0.05)


def test_a_tombstone_is_skipped_and_an_empty_value_rejected(deploy):
    model = deploy()
    model.send([{"x": 1, "y": 2}, None, b"", {"x": 2, "y": 4}], place=lambda index, _: {"key": f"k{index}"})
    message = model.catch_up()
    assert (message["samples"], message["skipped"], message["rejected"]) == (2, 1, 1)
    assert [(record.key(), record.value()) for record in model.read("rejected")] == [(b"k2", b"")]


def test_large_garbage_fits_the_rejected_topic(deploy):
    model = deploy()
    large = [b"?" * 1_040_000] * 12  # More than one transaction's worth.
    swollen = b" " * (130 << 20)
    model.send([*make_rows(5), *large], message_max_bytes=1_048_000)
    model.send([swollen], compression_type="zstd", message_max_bytes=200 << 20)
    model.send(make_rows(5))
    message = model.catch_up()
    assert (message["samples"], message["rejected"]) == (10, 13)
    headers = [dict(record.headers()) for record in model.read("rejected")]
    assert [header["truncated"] for header in headers] == [b"true"] * 13
    assert headers[-1]["reason"] == b"over_limit"


def test_many_oversized_batches_in_one_fetch_take_the_memory_of_one(deploy):
    model = deploy(2, topic_config={"max_message_bytes": 20 << 20})
    model.send(make_rows(4))
    limits = {"message_max_bytes": 200 << 20, "batch_size": 200 << 20, "linger_ms": 60_000}
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        model.send([b" " * (13 << 20)] * 20, compression_type=codec, **limits)  # A batch in each partition.
    model.send(make_rows(4))
    tracemalloc.start()
    try:
        message = model.catch_up()
        assert tracemalloc.get_traced_memory()[1] < 3 * MAX_BATCH_BYTES
    finally:
        tracemalloc.stop()
    assert (message["samples"], message["rejected"]) == (8, 80)
    reasons = [dict(record.headers())["detail"] for record in model.read("rejected")]
    assert reasons == [b"its batch decompresses to more than 128 MiB"] * 80


def test_a_misspelt_target_stops_it_and_a_corrected_restart_loses_nothing(deploy):
    model = deploy()
    model.send([{"area": index % 7, "price": 2 * (index % 7)} for index in range(1500)])
    with pytest.raises(StreamLRError, match=r"'prise'.*did you mean 'price'.*'area'.*--start-offset"):
        model.catch_up(target="prise")
    assert model.read("state") == model.read("rejected") == []
    assert model.offsets() == [0]
    assert model.catch_up(target="price")["samples"] == 1500


def test_a_few_records_all_rejected_fail_a_run_to_the_end(deploy):
    model = deploy()
    model.send([b"Obj\x01avro"] * 3)
    with pytest.raises(StreamLRError, match="Avro"):
        model.catch_up()


def test_a_start_offset_skips_a_bad_beginning(deploy):
    model = deploy()
    model.send([b"junk"] * 1000 + make_rows(10) + [b"junk"] * 2000)
    message = model.catch_up(start_offset="1")
    assert (message["samples"], message["rejected"]) == (10, 2999)
    assert len(model.read("rejected")) == 2999


def test_a_start_offset_for_each_partition_counts_only_for_a_new_model(deploy):
    model = deploy(3)
    model.send(make_rows(300))
    with pytest.raises(SettingsError, match="partition 5"):
        model.catch_up(start_offset="5=1")
    assert model.catch_up(start_offset="0=90,2=5000")["samples"] == 10 + 100
    model.send(make_rows(30))
    assert model.catch_up(start_offset="latest")["samples"] == 140


def test_latest_means_the_first_start(deploy):
    model = deploy(start_offset="latest")
    model.send(make_rows(100))
    assert model.catch_up() is None
    model.send(make_rows(20))
    assert model.catch_up()["samples"] == 20
