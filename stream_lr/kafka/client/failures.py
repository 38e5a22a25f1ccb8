"""Kafka's errors: which pass by themselves, which a fresh start cures, and which need a person."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from aiokafka import errors
from aiokafka.protocol.types import Array, Schema

from stream_lr.errors import SettingsError, StreamLRError


class UnreachableError(StreamLRError):
    """A server does not answer. Unlike a refused login, this may pass by itself."""


KAFKA_FAILURES = (errors.KafkaError, OSError, UnreachableError)  # A timeout is an OSError.

# Codes from Kafka's protocol guide, several of which aiokafka does not know.
# Beside those that it calls retriable: a broker, replica or leader is not ready, or a transaction is ending.
_PASSING = {8, 9, 51, 72, 74, 75, 78, 88, 89}
_FENCED = {47, 90}
# A fault in the broker, an offset out of range, or a member or producer that the broker has given up on.
_CURED_BY_RESTART = {-1, 1, 22, 25, 27, 45, 48, 49, 52, 59, 120} | _FENCED
_NOT_ATTEMPTED = 55  # Beside another partition's error, which is the telling one.


def check_code(code: int, subject: str) -> None:
    if code:
        error = errors.for_code(code)(subject)
        error.errno, error.retriable = code, error.retriable or code in _PASSING
        raise error


def check_response(response: Any, subject: str, accepted: Collection[int]) -> None:
    """Raise the first error at any depth of a response."""
    values = [getattr(response, name) for name in response.SCHEMA.names]
    for code, about in _codes(response.SCHEMA, values, subject):
        if code not in accepted and code != _NOT_ATTEMPTED:
            check_code(code, about)


def _codes(schema: Any, values: Sequence[Any], subject: str) -> Iterator[tuple[int, str]]:
    fields = dict(zip(schema.names, values, strict=True))
    for (name, value), kind in zip(fields.items(), schema.fields, strict=True):
        if name in ("topic", "topics") and isinstance(value, str):
            subject = value
        elif name == "error_code":
            yield value, ", ".join(filter(None, [subject, fields.get("error_message")]))
        elif isinstance(kind, Array) and isinstance(kind.array_of, Schema):
            for item in value or ():
                yield from _codes(kind.array_of, item, subject)


def passes(error: BaseException) -> bool:
    """Whether the same request may succeed in a moment."""
    return isinstance(error, UnreachableError) or getattr(error, "retriable", False)


def is_fenced(error: BaseException) -> bool:
    return isinstance(error, errors.BrokerResponseError) and error.errno in _FENCED


def describe(error: BaseException) -> str:
    if is_fenced(error):
        return "fenced by another instance, or by a transaction's timeout"
    subject = str(error.args[0]).partition(",")[0] if error.args else ""
    if isinstance(error, errors.UnknownTopicOrPartitionError):
        return f"the broker knows no topic {subject}"
    if isinstance(error, errors.CoordinatorNotAvailableError):
        return (
            f"no broker coordinates {subject}; a cluster of fewer than three must lower its "
            "offsets.topic.replication.factor, transaction.state.log.replication.factor and "
            "transaction.state.log.min.isr"
        )
    return " ".join(str(error).split()) or "no answer from the broker"


def refusal(error: BaseException) -> StreamLRError | None:
    """The sentence for an answer of the broker that no retry will change."""
    if not isinstance(error, errors.BrokerResponseError) or passes(error) or error.errno in _CURED_BY_RESTART:
        return None
    if "AuthorizationFailed" in type(error).__name__:
        return StreamLRError(f"Kafka denied access ({error}); grant the ACLs in docs/clusters.md.")
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return SettingsError(
            "The broker refuses this --session-timeout; keep it within the broker's "
            "group.min.session.timeout.ms and group.max.session.timeout.ms."
        )
    cause = {87: "INVALID_RECORD, as for a record without a key on a compacted topic"}.get(
        error.errno, "see Kafka's protocol guide" if type(error) is errors.UnknownError else error.message
    )
    return StreamLRError(
        f"Kafka refuses a request about {error.args[0]} with error {error.errno} ({cause}), which trying "
        "again cannot cure; check its settings, and the broker's log."
    )
