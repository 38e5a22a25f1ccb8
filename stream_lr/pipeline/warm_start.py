"""The first commit of a model that starts from a file's."""

from collections.abc import Iterable

from stream_lr.learning.models import Models
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.pipeline.commits import coefficient_records, record_key
from stream_lr.pipeline.recovery.handover import Old
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.stages import Pipeline
from stream_lr.rows.framing import Record
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.state.format import Head
from stream_lr.state.store import all_records


def first_records(
    models: Models, service: ServiceSettings, head: Head, old: Iterable[Old], now: float
) -> tuple[list[Record], list[Record]]:
    """Those of the state, and the messages.

    No row has yet shown how old readers' coefficients get, so they are the ones that `learn` printed.
    Those of the `old` models, from before a reset, that readers could not use beside them are withdrawn.
    """
    models.announce(models.learners)
    if models.pool:
        models.pool.outdate()
    messages = Pipeline(models, FROZEN).publish(now, fresh=True, first_version=head.first_version)
    state: list[Record] = [(*record, ()) for record in all_records(models, head).items()]
    unlike = {it.key for it in old if it.model_per != models.settings.model_per} - {it.key for it in messages}
    gone: list[Record] = [(record_key(service.name, key), None, ()) for key in unlike if messages]
    return state, gone + coefficient_records(messages, service.name, 0, Sources.of(service), head.offsets)
