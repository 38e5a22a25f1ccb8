"""What users write today, and a loop that only polls. Prints the records a second, and a CPU second."""

import asyncio
import contextlib
import json
import sys
import time

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import Producer
from river import linear_model, preprocessing

model = preprocessing.StandardScaler() | linear_model.LinearRegression()


@contextlib.asynccontextmanager
async def polling(servers, topics, count):
    """Gives the first so many records, in lots, and times what is done with them."""

    async def lots():
        nonlocal read
        while read < count:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                read += len(records)
                yield records

    async with AIOKafkaConsumer(*topics, bootstrap_servers=servers, auto_offset_reset="earliest") as consumer:
        read, started, cpu = 0, time.perf_counter(), time.process_time()
        yield lots()
        print(read / (time.perf_counter() - started), read / (time.process_time() - cpu))


async def learn(kind, servers, topics, count):
    async with polling(servers, topics, count) as lots:
        async for records in lots:
            for record in records if kind == "river" else ():
                row = json.loads(record.value)
                y = row.pop("y")
                model.predict_one(row)
                model.learn_one(row, y)


async def join(kind, servers, topics, count):
    """It has no intervals, timeouts, compression or saved state. The last topic is for its predictions."""
    waiting, early, output = {}, {}, topics.pop()
    native = Producer({"bootstrap.servers": servers, "queue.buffering.max.messages": 0, "log_level": 0})
    producer = AIOKafkaProducer(bootstrap_servers=servers, linger_ms=5, max_batch_size=500_000)
    async with producer, polling(servers, topics, count) as lots:
        async for records in lots:
            for record in records:
                row = json.loads(record.value)
                key = row.pop("id")
                if "y" in row:
                    early[key] = row["y"]
                else:
                    waiting[key] = row
                    value = json.dumps({"id": key, "prediction": model.predict_one(row)}).encode()
                    if kind == "join-c":
                        native.produce(output, value, record.key)
                    else:
                        await producer.send(output, value, record.key, partition=0)
                if key in waiting and key in early:
                    model.learn_one(waiting.pop(key), early.pop(key))
        native.flush()
        await producer.flush()


if __name__ == "__main__":
    kind, servers, topics, count = sys.argv[1:]
    asyncio.run((join if kind.startswith("join") else learn)(kind, servers, topics.split(","), int(count)))
