"""Logs on standard error: a line each, as text or as JSON."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from stream_lr.cli.text import printable
from stream_lr.settings.commands import GeneralSettings

_COLOURS = {"DEBUG": "2", "INFO": "36", "WARNING": "33", "ERROR": "31", "CRITICAL": "31"}


class _TextFormatter(logging.Formatter):
    def __init__(self, *, timed: bool) -> None:
        super().__init__()
        self._timed = timed
        self._coloured = sys.stderr.isatty() and not os.environ.get("NO_COLOR")

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}:"
        if self._coloured:
            level = f"\x1b[{_COLOURS.get(record.levelname, '0')}m{level}\x1b[0m"
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S ") if self._timed else ""
        return f"{time}{level} {printable(record.message)}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a live view swaps sys.stderr so that lines appear above it.
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


def set_up_logs(settings: GeneralSettings, *, timed: bool = False) -> None:
    handler = _Handler()
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else _TextFormatter(timed=timed))
    debugging = settings.log_level == "debug"
    if not debugging:
        # The client logs every retry as an error; we say once what went wrong.
        handler.addFilter(lambda record: not record.name.startswith("aiokafka"))
        handler.setLevel(settings.log_level.upper())
    root = logging.getLogger()
    root.handlers = [*(other for other in root.handlers if not isinstance(other, _Handler)), handler]
    logging.getLogger("stream_lr").setLevel(settings.log_level.upper())
    # The client's own debug lines hold whole requests, with passwords among them.
    logging.getLogger("aiokafka").setLevel(logging.INFO if debugging else logging.NOTSET)
    logging.captureWarnings(True)
