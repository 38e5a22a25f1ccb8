"""The first commit of a model that starts from a file's."""

from stream_lr.learning.models import Models
from stream_lr.learning.serving.reading import FROZEN
from stream_lr.pipeline.sources import Sources
from stream_lr.pipeline.stages import Pipeline
from stream_lr.pipeline.trainer import coefficient_records
from stream_lr.rows.framing import Record
from stream_lr.settings.kafka import ServiceSettings
from stream_lr.state.format import Head
from stream_lr.state.store import all_records


def first_records(
    models: Models, service: ServiceSettings, head: Head, now: float
) -> tuple[list[Record], list[Record]]:
    """Those of the state, and the messages.

    No row has yet shown how old readers' coefficients get, so they are the ones that `learn` printed.
    """
    for learner in models.learners.values():
        learner.outdate()
    messages = Pipeline(models, FROZEN).publish(now, fresh=True, first_version=head.first_version)
    state: list[Record] = [(*record, ()) for record in all_records(models, head).items()]
    return state, coefficient_records(messages, service.name, 0, Sources.of(service), head.offsets)
