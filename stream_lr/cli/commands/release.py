"""`stream-lr release`."""

from stream_lr.cli.ordering import give
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.orders import OrderSettings


def release(settings: OrderSettings, connection: ConnectionSettings) -> None:
    give("release", settings, connection)
