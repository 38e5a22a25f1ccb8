"""The entry point: reads settings, runs one command, and turns its end into an exit status."""

import dataclasses
import io
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from stream_lr.cli.commands.table import setting_names
from stream_lr.cli.files.outputs import check_outputs
from stream_lr.cli.parser import Call, overview, parse
from stream_lr.cli.terminal.logs import set_up_logs
from stream_lr.errors import SettingsError, StreamLRError
from stream_lr.settings.commands import DemoSettings, FitSettings, GeneralSettings, LearnSettings
from stream_lr.settings.sources import Sources, misspelt_variables, read_toml

log = logging.getLogger(__name__)

DONE, FAILED, WRONG_CALL = 0, 1, 2
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143  # What a shell reports for those signals.

# Our matrices are small: more threads only spin, and would change the order of sums from machine to machine.
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main(words: list[str] | None = None) -> int:
    for variable in _BLAS_THREADS:
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that lacks a letter still gets its table.
    if words is None:
        # Unwinding gives the terminal its cursor back, and removes half-written files.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    set_up_logs(GeneralSettings())
    try:
        status = _dispatch(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    except StreamLRError as error:
        log.error("%s", error)
        return WRONG_CALL if isinstance(error, SettingsError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python's last flush would fail again, aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        log.error("%s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error)
        return FAILED
    except MemoryError:
        log.error("Out of memory; use fewer terms, a smaller --window, or learn in place of fit.")
        return FAILED
    except Exception:
        log.exception("This is a fault in stream-lr; please report it with the lines below.")
        return FAILED
    return status


def _dispatch(words: list[str]) -> int:
    match words:
        case []:
            print(overview(), file=sys.stderr)
            return WRONG_CALL
        case ["-h" | "--help", *_] | ["help"]:
            print(overview())
        case ["help", name]:
            parse(name, ["--help"])
        case ["--version", *_]:
            print("stream-lr", import_module("importlib.metadata").version("stream-lr"))
        case _:
            _run(parse(words[0], words[1:]))
    return DONE


def _run(call: Call) -> None:
    command, known = call.command, setting_names()
    sources = Sources(call.flags, os.environ)
    set_up_logs(general := sources.build(GeneralSettings))
    if general.config:
        sources = dataclasses.replace(sources, file=read_toml(general.config, known), path=general.config)
        set_up_logs(general := sources.build(GeneralSettings))
    for variable, near in misspelt_variables(os.environ, known).items():
        log.warning("%s is not a setting and has no effect; did you mean %s?", variable, near)
    groups = [sources.build(group, command.without) for group in command.groups]
    if general.config:
        check_outputs({"--config": str(general.config)}, _outputs(groups))
    if command.name == "run":
        set_up_logs(general, timed=True)
    getattr(import_module(f"stream_lr.cli.commands.{command.name}"), command.name)(*call.arguments, *groups)


def _outputs(groups: list[object]) -> dict[str, Path]:
    writing = [group for group in groups if isinstance(group, DemoSettings | FitSettings | LearnSettings)]
    return {
        f"--{name}": path for group in writing for name, path in vars(group).items() if isinstance(path, Path)
    }
