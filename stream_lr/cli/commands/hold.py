"""`stream-lr hold`."""

from stream_lr.cli.ordering import give
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.orders import OrderSettings


def hold(settings: OrderSettings, connection: ConnectionSettings) -> None:
    give("hold", settings, connection)
