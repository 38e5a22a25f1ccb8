"""The settings of each command but `run`. A class's first docstring line is its group in --help."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stream_lr.errors import SettingsError
from stream_lr.settings.kafka import check_topic_name
from stream_lr.settings.model import check_interval, seconds_in
from stream_lr.settings.option import option

Dialect = Literal["portable", "postgres", "duckdb", "sqlite"]

_REPORT = "Write a self-contained page with plots and the coefficients."


@dataclass(frozen=True, kw_only=True)
class GeneralSettings:
    """General"""

    config: Path | None = option(None, help="Read settings from this TOML file.", metavar="FILE")
    log_format: Literal["text", "json"] = option("text", help="How logs on standard error are written.")
    log_level: Literal["debug", "info", "warning", "error"] = option(
        "info", help="The least severe level to log; debug adds the Kafka client's logs.", metavar="LEVEL"
    )


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    """Input file"""

    delimiter: str | None = option(
        None, help="The separator of a CSV file, or `tab`; by default it is detected.", metavar="CHAR"
    )
    decimal: Literal[".", ","] | None = option(None, help="The decimal mark; by default it is detected.")
    encoding: str | None = option(None, help="A text file's encoding, if it is not UTF-8.", metavar="NAME")
    sheet: str | None = option(
        None, help="The sheet of a workbook; by default the one that has the fields.", metavar="NAME"
    )

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingsError(f"--delimiter must be a single character, not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"--decimal must be . or , not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingsError(
                f"--encoding {self.encoding} is not known; try utf-8, cp1252 or latin-1."
            ) from None

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter


@dataclass(frozen=True, kw_only=True)
class DemoSettings:
    """Demo"""

    samples: int = option(20_000, help="Rows in the stream.")
    seconds: float | None = option(
        None, help="How long the stream takes: 20 on a terminal, else as fast as it goes.", metavar="SECONDS"
    )
    metrics_port: int = option(
        0, help="The port of /metrics on 127.0.0.1; 0 takes a free one.", metavar="PORT"
    )
    save: Path | None = option(
        None, help="Only write the stream's rows to a file, to try other commands on.", metavar="OUT.csv"
    )

    def __post_init__(self) -> None:
        _at_least("--samples", self.samples, 1)
        _at_least("--seconds", self.seconds, 0)
        if not 0 <= self.metrics_port <= 65535:
            raise SettingsError(f"--metrics-port must be from 0 to 65535, not {self.metrics_port}.")


@dataclass(frozen=True, kw_only=True)
class LearnSettings:
    """Results of learn"""

    labels: str | None = option(
        None, help="With --join-on, a file with the labels, if the input does not hold them.", metavar="FILE"
    )
    json: bool = option(False, help="Print the final message, a line for each model.")
    predictions: Path | None = option(
        None,
        help="Write each learned row's prediction: just before it, or --horizon rows before.",
        metavar="OUT.csv",
    )
    history: Path | None = option(None, help="Write the message at every solve.", metavar="OUT.jsonl")
    state: Path | None = option(
        None, help="Resume from this file if it exists, and save to it.", metavar="FILE"
    )
    report: Path | None = option(None, help=_REPORT, metavar="OUT.html")
    name: str = option("model", help="The model's name in messages.")


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """Solver and results of fit"""

    solver: Literal["normal", "gd"] = option(
        "normal", help="The normal equation, or full-batch gradient descent."
    )
    intercept: bool = option(True, help="Fit a line through the origin.")
    max_iterations: int = option(100_000, help="The most steps of gradient descent.")
    tolerance: float = option(
        1e-12, help="Gradient descent stops when the cost falls by less than this share."
    )
    test: str | None = option(None, help="Score the fit on this file's rows.", metavar="FILE")
    json: bool = option(False, help="Print the message.")
    report: Path | None = option(None, help=_REPORT, metavar="OUT.html")
    name: str = option("model", help="The model's name in the message.")

    def __post_init__(self) -> None:
        _at_least("--max-iterations", self.max_iterations, 1)
        _at_least("--tolerance", self.tolerance, 0)


@dataclass(frozen=True, kw_only=True)
class PredictSettings:
    """Results of predict"""

    interval: float | None = option(
        None,
        help="Add the columns low and high. Give the model's own level: 0.9 by default.",
        metavar="LEVEL",
    )

    def __post_init__(self) -> None:
        check_interval(self.interval)


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    """Results of export"""

    to: Literal["sql"] = option("sql", help="The language to print the model in.")
    dialect: Dialect = option(
        "portable",
        help="portable runs on all three databases; one's own dialect is shorter and faster there.",
    )


@dataclass(frozen=True, kw_only=True)
class ProduceSettings:
    """Sending"""

    topic: str = option(help="The topic to send to; it is created if it is missing.")
    demo: bool = option(
        False, help="In place of FILE, send made-up sales of flats whose `price` drifts now and then."
    )
    samples: int | None = option(None, help="With --demo, stop after this many rows; by default never.")
    label_topic: str | None = option(
        None, help="With --demo, send each `price` later, to this topic, with its `sale_id`.", metavar="TOPIC"
    )
    label_delay: str | None = option(
        None,
        help="About how much later: 5s. Without --label-topic, labels go to --topic.",
        metavar="DURATION",
    )
    rate: float | None = option(
        None, help="Rows a second: 500 for the endless --demo, else no limit.", metavar="ROWS"
    )
    key: str | None = option(None, help="The field whose value is each record's key.", metavar="FIELD")
    format: str = option("json", help="json and avro send a row a record, and arrow batches of rows.")
    partitions: int = option(1, help="Partitions of the topic, if it has to be created.")

    def __post_init__(self) -> None:
        _at_least("--samples", self.samples, 1)
        _at_least("--partitions", self.partitions, 1)
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise SettingsError(f"--rate must be above 0, not {self.rate:g}.")
        if self.label_topic is not None:
            check_topic_name("--label-topic", self.label_topic)
        if self.label_delay is not None and seconds_in(self.label_delay) is None:
            raise SettingsError(f"--label-delay must be a time such as 5s or 2m, not {self.label_delay}.")

    @property
    def label_seconds(self) -> float | None:
        """None if the demo's rows go whole."""
        late = self.demo and (self.label_topic or self.label_delay)
        return seconds_in(self.label_delay or "5s") if late else None


@dataclass(frozen=True, kw_only=True)
class WatchSettings:
    """Watching"""

    name: str = option(help="The model's name, as given to `run`.")
    only: str | None = option(None, help="Show only the model of this --model-per value.", metavar="VALUE")
    once: bool = option(False, help="Print the latest of each model, and exit.")
    json: bool = option(False, help="Print messages, one a line.")
    show: Literal["coefficients", "predictions"] = option(
        "coefficients",
        help="predictions prints the last few on NAME.predictions as JSON, and then each new one.",
    )

    def __post_init__(self) -> None:
        if self.only is not None and self.show == "predictions":
            raise SettingsError("--only chooses among models; filter predictions by their `key` instead.")


def _at_least(flag: str, value: float | None, floor: int) -> None:
    if value is not None and not floor <= value < math.inf:
        raise SettingsError(f"{flag} must be at least {floor}, not {value:g}.")
