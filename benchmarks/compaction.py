"""What the topics hold and what a restore costs, on a broker that compacts: python -m benchmarks.compaction

The topics' times are the service's own, divided by SPEEDUP. Half of the keys go quiet, which makes a restore
read the whole state topic. The service is killed for each measurement.
"""

import asyncio
import itertools
import tempfile
import time
from pathlib import Path

from benchmarks.speed.timing import print_table
from stream_lr.kafka.client.topics import COEFFICIENTS_CONFIG, STATE_CONFIG
from stream_lr.kafka.service.output.mending import mend
from stream_lr.kafka.service.output.writer import open_writer
from stream_lr.kafka.service.saved import load_saved
from stream_lr.learning.warming import warm_up
from stream_lr.state.store import Store
from tests.support.broker import create_topic, own_broker
from tests.support.crashes import Flow, endless_values
from tests.support.processes import Deployment

SPEEDUP, KEYS, ROWS_A_SECOND = 200, 10, 200
SPELLS, SPELL_SECONDS = 8, 30


def quickened(config):
    config = {"delete.retention.ms": 86_400_000} | config
    return {name: int(value) // SPEEDUP if name.endswith(".ms") else value for name, value in config.items()}


async def restore(model):
    """The offsets used so far, the live bytes, the rows learned, and the seconds that a restore takes."""
    context = model.context()
    async with context.cluster as cluster:
        writer = await open_writer(cluster, context.service, 0)
        await mend(writer)
        started = time.perf_counter()
        saved = await load_saved(cluster, context.service, context.model, 0, lambda: None)
        samples = Store(saved, context.model, model.name).models.samples
        seconds = time.perf_counter() - started
        _, end = await writer.state.span(0)
    return end, sum(len(chunk) for chunks in saved.parts.values() for chunk in chunks), samples, seconds


def megabytes(folder, topic):
    return f"{sum(file.stat().st_size for file in folder.rglob(f'{topic}-0/*.log')) / 1e6:.1f}"


def measure(folder):
    values = itertools.chain(itertools.islice(endless_values(KEYS), 3000), endless_values(KEYS // 2))
    with (
        own_broker(folder) as broker,
        Deployment(broker.bootstrap_servers, folder, model_per="store") as model,
    ):
        topics = {f"{model.name}.state": STATE_CONFIG, f"{model.name}.coefficients": COEFFICIENTS_CONFIG}
        for topic, config in topics.items():
            create_topic(model.servers, name=topic, **quickened(config))
        for _ in range(SPELLS):
            service = model.start(publish_interval=0.02)
            service.wait_for_log("Learning shard")
            with Flow(model, values, ROWS_A_SECOND):
                time.sleep(SPELL_SECONDS)
            service.kill()
            sizes = [megabytes(folder, topic) for topic in topics]
            written, live, samples, seconds = asyncio.run(restore(model))
            counts = [f"{count:,}" for count in (samples, written, len(model.read("state")))]
            yield [*counts, f"{live / 1e6:.1f}", *sizes, f"{seconds:.2f}"]


def main():
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(measure(Path(folder)))
    print_table(
        ["rows", "state offsets", "records kept", "live MB", "state MB", "coefficients MB", "restore, s"],
        rows,
    )


if __name__ == "__main__":
    main()
