"""`--init-state`: a new model's first transaction holds a file's models and their messages."""

import logging
import time

from stream_lr.kafka.client.topics import Names
from stream_lr.kafka.service.context import Context
from stream_lr.kafka.service.output.writer import Transaction, Writer
from stream_lr.kafka.service.saved import old_models
from stream_lr.pipeline.warm_start import first_records
from stream_lr.state.initial import initial_models
from stream_lr.state.restoring import Saved, read_saved

log = logging.getLogger(__name__)


async def warm_started(context: Context, writer: Writer, saved: Saved) -> Saved:
    """The state to go on from. The file is read only if the shard has learned nothing."""
    service, names = context.service, Names.of(context.service.name)
    if service.init_state is None:
        return saved
    if saved.parts:
        log.info("The model %s has saved state, so --init-state is not read.", service.name)
        return saved
    models = await context.work(initial_models, service.init_state, context.model, service.name)
    head = saved.head
    old = old_models(await writer.table(writer.coefficients), head.first_version).values()
    state, messages = await context.work(first_records, models, service, head, old, time.time())
    await writer.commit(Transaction({names.state: state, names.coefficients: messages}, head.offsets))
    log.info("Started from %s, which has learned %s rows.", service.init_state, f"{models.samples:,}")
    return read_saved({key or b"": value for key, value, _ in state})
