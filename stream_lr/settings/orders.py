"""The settings of `checkpoints`, `rollback`, `hold` and `release`."""

import math
from dataclasses import dataclass

from stream_lr.errors import SettingsError
from stream_lr.settings.option import option

_NAME = "The model's name, as given to `run`."


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    """Listing"""

    name: str = option(help=_NAME)
    json: bool = option(False, help="Print a line of JSON for each checkpoint.")


@dataclass(frozen=True, kw_only=True)
class OrderSettings:
    """Order"""

    name: str = option(help=_NAME)
    only: str | None = option(None, help="Only the model of this --model-per value.", metavar="KEY")
    wait: float = option(
        600.0, help="How long to wait for a running service. The order stands after that.", metavar="SECONDS"
    )

    def __post_init__(self) -> None:
        if not 0 <= self.wait < math.inf:
            raise SettingsError(f"--wait must be at least 0, not {self.wait:g}.")
        if self.only is not None and not self.only.strip():
            raise SettingsError("--only is empty; give a key, or leave it out for all the models.")


@dataclass(frozen=True, kw_only=True)
class RollbackSettings:
    """Going back"""

    to: tuple[str, ...] = option(
        help="A version that `checkpoints` lists. With several shards, at most one of each.",
        metavar="VERSION",
    )
    replay: bool = option(False, help="Learn the rows since then again.")
    skip: tuple[str, ...] = option(
        (),
        help="Leave these out of the replay, both ends included: offsets, PARTITION:OFFSET, or ISO times "
        "with a zone. May be repeated.",
        metavar="FROM..TO",
    )

    def __post_init__(self) -> None:
        for text in self.to or [""]:
            if not (text.isascii() and text.isdigit() and len(text) < 19):
                raise SettingsError(
                    f"--to must be a version that `stream-lr checkpoints` lists, not {text!r}."
                )
        if self.skip and not self.replay:
            raise SettingsError("--skip needs --replay; without it, no row since the checkpoint is learned.")
