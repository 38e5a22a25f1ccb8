"""Files that a command writes: each appears whole or not at all, and never on top of an input."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stream_lr.errors import SettingsError


def check_outputs(inputs: Mapping[str, str | None], outputs: Mapping[str, Path | None]) -> None:
    """Refuse now what would fail, or destroy data, after all the work. Both map a flag to its path."""
    taken = {flag: Path(path) for flag, path in inputs.items() if path and path != "-"}
    for flag, path in outputs.items():
        if path is None or _is_stream(path):
            continue
        if str(path) == "-" or path.is_dir():
            raise SettingsError(f"{flag} needs the name of a file, not {path}.")
        if not os.access(path.resolve().parent, os.W_OK) or not path.resolve().parent.is_dir():
            raise SettingsError(
                f"{flag} cannot write in {path.parent}; choose a folder that exists and is yours."
            )
        for other, other_path in taken.items():
            if _same_file(path, other_path):
                raise SettingsError(
                    f"{flag} would overwrite {path}, which is also {other}; choose another name."
                )
        taken[flag] = path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well."""
    if _is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or str(path).startswith(("/dev/std", "/dev/fd/"))


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
