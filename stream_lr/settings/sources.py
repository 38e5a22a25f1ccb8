"""Fills settings classes from flags, then STREAM_LR_* variables, then a TOML file, then defaults."""

import dataclasses
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_origin, get_type_hints

from stream_lr.errors import SettingsError
from stream_lr.settings.values import choices, convert, suggestion

PREFIX = "STREAM_LR_"


class Setting(NamedTuple):
    """A field declared with `option`."""

    name: str
    kind: Any
    default: Any
    help: str
    metavar: str | None
    fixed: bool
    secret: bool

    @property
    def key(self) -> str:
        return self.name.replace("_", "-")

    @property
    def flag(self) -> str:
        return f"--{self.key}"

    @property
    def variable(self) -> str:
        return PREFIX + self.name.upper()

    @property
    def required(self) -> bool:
        return self.default is dataclasses.MISSING

    @property
    def is_list(self) -> bool:
        return get_origin(self.kind) is tuple

    @property
    def placeholder(self) -> str:
        words = "|".join(choices(self.kind))
        numeric = "NUMBER" if self.kind in (float, float | None) else "N"
        return self.metavar or words or (self.name.upper() if self.kind in (str, str | None) else numeric)

    @property
    def shown_default(self) -> str | None:
        if self.required or self.kind is bool or self.default in (None, (), ""):
            return None
        return f"{self.default:g}" if isinstance(self.default, float) else str(self.default)

    def read(self, raw: object, source: str) -> Any:
        try:
            return convert(raw, self.kind)
        except ValueError as wanted:
            given = "" if self.secret else f", not {raw!r}"
            raise SettingsError(f"{source} must be {wanted}{given}.") from None


def settings_of(group: type, without: Collection[str] = ()) -> list[Setting]:
    kinds = get_type_hints(group)
    return [
        Setting(field.name, kinds[field.name], field.default, **field.metadata)
        for field in dataclasses.fields(group)
        if field.name not in without
    ]


@dataclasses.dataclass(frozen=True, repr=False)
class Sources:
    flags: Mapping[str, Any]  # Text, a bool for a switch, or a list of texts for a flag that repeats.
    variables: Mapping[str, str]
    file: Mapping[str, object] = dataclasses.field(default_factory=dict)
    path: Path | None = None

    def build(self, group: type, without: Collection[str] = ()) -> Any:
        return group(**{setting.name: self._value(setting) for setting in settings_of(group, without)})

    def _value(self, setting: Setting) -> object:
        if setting.name in self.flags:
            raw = self.flags[setting.name]
            if setting.is_list:
                return tuple(item for text in raw for item in setting.read(text, setting.flag))
            return setting.read(raw, setting.flag)
        # Compose files and shells often pass an unset variable on as an empty one.
        if self.variables.get(setting.variable):
            return setting.read(self.variables[setting.variable], setting.variable)
        if setting.name in self.file:
            return setting.read(self.file[setting.name], f"{setting.key} in {self.path}")
        if setting.required:
            raise SettingsError(f"{setting.flag} is required; give the flag, or set {setting.variable}.")
        return setting.default


def read_toml(path: Path, known: Collection[str]) -> dict[str, object]:
    """One file can serve every command, so `known` has the names of all their settings."""
    try:
        # As text, since 3.10 may be a level or a key.
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=str)
    except OSError as error:
        raise SettingsError(f"Cannot read {path} ({error.strerror}); check --config.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = ' Text needs quotes, as in target = "price".' * str(error).startswith("Invalid value")
        raise SettingsError(f"{path} is not valid TOML: {error}.{hint}") from None
    values: dict[str, object] = {}
    for key, value in document.items():
        name = key.replace("-", "_")
        if isinstance(value, dict) and name not in ("ordinal", "valid"):
            raise SettingsError(f"{path} has a [{key}] section; put every setting at the top level.")
        if name not in known:
            near = suggestion(name.lower().strip("_"), list(known))
            cure = f"did you mean {near.replace('_', '-')}?" if near else "the keys are the flags' names."
            raise SettingsError(f"{key!r} in {path} is not a setting; {cure}")
        if name in values:
            raise SettingsError(f"{path} sets {key} twice, with - and with _; keep one.")
        values[name] = value
    return values


def misspelt_variables(variables: Mapping[str, str], known: Collection[str]) -> dict[str, str]:
    """Variables that are nearly settings, and what they may stand for.

    None is an error, as others share the prefix: Kubernetes sets STREAM_LR_PORT for a service of our name.
    """
    names = [name.removeprefix(PREFIX).lower() for name in variables if name.startswith(PREFIX)]
    strays = [name for name in names if name not in known and not name.startswith("test_")]
    guesses = {name: suggestion(name, list(known), cutoff=0.82) for name in strays}
    return {PREFIX + name.upper(): PREFIX + near.upper() for name, near in guesses.items() if near}
