import pytest

from stream_lr.errors import StreamLRError
from stream_lr.kafka.client.sending import send_all
from stream_lr.settings.kafka import ConnectionSettings
from tests.support.broker import unique_name
from tests.support.streams import read


async def each(records):
    for record in records:
        yield record


async def test_creates_the_topic_and_keeps_each_keys_order(broker):
    topic, connection = unique_name(), ConnectionSettings(bootstrap_servers=broker.bootstrap_servers)
    records = [(b"k%d" % (index % 20), b"%d" % index) for index in range(3000)]
    assert await send_all(connection, topic, each(records), partitions=3) == 3000

    found = read(broker.bootstrap_servers, topic)
    assert {record.partition() for record in found} == {0, 1, 2}
    assert len({(record.key(), record.partition()) for record in found}) == 20
    by_key = sorted(found, key=lambda record: record.key())
    assert [(record.key(), record.value()) for record in by_key] == sorted(records, key=lambda pair: pair[0])


async def test_names_a_record_that_is_too_large(broker, new_topic):
    connection = ConnectionSettings(bootstrap_servers=broker.bootstrap_servers)
    with pytest.raises(StreamLRError, match=r"too large.*max\.message\.bytes"):
        await send_all(connection, new_topic(), each([(None, bytes(2 << 20))]))


async def test_a_refusal_that_no_retry_cures_is_named(broker, new_topic):
    connection = ConnectionSettings(bootstrap_servers=broker.bootstrap_servers)
    with pytest.raises(StreamLRError, match="without a key on a compacted topic"):
        await send_all(connection, new_topic(cleanup_policy="compact"), each([(None, b"{}")]))
