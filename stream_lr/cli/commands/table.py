"""The table of commands. Command NAME is the function NAME in NAME.py, imported when it runs."""

from typing import NamedTuple

from stream_lr.settings.commands import (
    DemoSettings,
    ExportSettings,
    FileSettings,
    FitSettings,
    GeneralSettings,
    LearnSettings,
    PredictSettings,
    ProduceSettings,
    WatchSettings,
)
from stream_lr.settings.kafka import ConnectionSettings, ServiceSettings
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.orders import ListSettings, OrderSettings, RollbackSettings
from stream_lr.settings.schemas import SchemaSettings
from stream_lr.settings.sources import Setting, settings_of


class Argument(NamedTuple):
    name: str
    help: str
    optional: bool = False


class Command(NamedTuple):
    """Its function takes the arguments, and then an instance of each group, in this order."""

    name: str
    summary: str
    example: str
    groups: tuple[type, ...]
    arguments: tuple[Argument, ...] = ()
    common: tuple[str, ...] = ()  # The settings that --help shows first, after the required ones.
    without: tuple[str, ...] = ()  # Settings of those groups that do not apply.

    def settings(self) -> dict[type, list[Setting]]:
        return {group: settings_of(group, self.without) for group in (*self.groups, GeneralSettings)}


_FILE = Argument("FILE", "CSV, TSV, .xlsx, JSON or Parquet, gzipped or not; - is standard input.")
_MODEL = Argument("MODEL.json", "What learn, fit or watch --once printed with --json; - is standard input.")
_BROKER = "--bootstrap-servers localhost:9092"

COMMANDS = (
    Command(
        "demo",
        "Watch a model learn from a built-in stream; needs no broker.",
        "stream-lr demo",
        (DemoSettings,),
        common=("samples", "save"),
    ),
    Command(
        "run",
        "Keep a model learning from a Kafka topic.",
        f"stream-lr run {_BROKER} --topic sales \\\n    --name prices --target price",
        (ModelSettings, ConnectionSettings, ServiceSettings, SchemaSettings),
        common=("bootstrap_servers", "target", "ignore", "time", "model_per", "join_on", "label_topic"),
    ),
    Command(
        "watch",
        "Show what a running model publishes.",
        f"stream-lr watch {_BROKER} --name prices",
        (WatchSettings, ConnectionSettings),
        common=("bootstrap_servers", "only", "once", "json"),
    ),
    Command(
        "hold",
        "Freeze what a model serves; it goes on learning.",
        f"stream-lr hold {_BROKER} --name prices",
        (OrderSettings, ConnectionSettings),
        common=("bootstrap_servers", "only"),
    ),
    Command(
        "release",
        "End a hold, and serve what has been learned.",
        f"stream-lr release {_BROKER} --name prices",
        (OrderSettings, ConnectionSettings),
        common=("bootstrap_servers", "only"),
    ),
    Command(
        "checkpoints",
        "List the earlier states that a model can go back to.",
        f"stream-lr checkpoints {_BROKER} --name prices",
        (ListSettings, ConnectionSettings),
        common=("bootstrap_servers", "json"),
    ),
    Command(
        "rollback",
        "Take a model back to a checkpoint.",
        f"stream-lr rollback {_BROKER} --name prices \\\n    --to 41 --replay --skip 5000..5299",
        (OrderSettings, RollbackSettings, ConnectionSettings),
        common=("bootstrap_servers", "replay", "skip", "only"),
    ),
    Command(
        "produce",
        "Send a file's rows, or a demo stream, to a topic.",
        f"stream-lr produce sales.csv {_BROKER} --topic sales",
        (ProduceSettings, FileSettings, ConnectionSettings, SchemaSettings),
        (_FILE._replace(optional=True),),
        common=("bootstrap_servers", "demo", "rate", "key"),
        without=("schema_message",),
    ),
    Command(
        "learn",
        "Learn from a file row by row, as the service would.",
        "stream-lr learn sales.csv --target price --ignore id --report report.html",
        (ModelSettings, FileSettings, LearnSettings),
        (_FILE,),
        common=("target", "ignore", "time", "discover", "model_per", "report", "json", "state"),
    ),
    Command(
        "fit",
        "Fit all of a file's rows at once.",
        "stream-lr fit train.csv --target price --degree 2 --test test.csv",
        (ModelSettings, FileSettings, FitSettings),
        (_FILE,),
        common=("target", "ignore", "formula", "test", "report", "json"),
        without=(
            *("model_per", "max_keys", "serve", "horizon", "batch_size", "window", "solve_every"),
            *("join_on", "label_timeout", "label_time", "max_waiting", "pool", "key_ttl"),
            *("on_shock", "min_change"),
        ),
    ),
    Command(
        "predict",
        "Score a file's rows with a saved message; prints CSV.",
        "stream-lr fit sales.csv --target price --json > model.json\n"
        "stream-lr predict model.json offers.csv > priced.csv",
        (FileSettings, PredictSettings),
        (_MODEL, _FILE),
        common=("interval",),
    ),
    Command(
        "export",
        "Print a saved message as one SQL expression.",
        "stream-lr export model.json --to sql > price.sql",
        (ExportSettings,),
        (_MODEL,),
        common=("to", "dialect"),
    ),
)


def setting_names() -> set[str]:
    return {
        setting.name for command in COMMANDS for group in command.settings().values() for setting in group
    }
