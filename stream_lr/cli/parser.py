"""Reads the command line, and writes --help, from the table of commands."""

import argparse
from typing import Any, NamedTuple, NoReturn

from stream_lr.cli.commands.table import COMMANDS, Command
from stream_lr.errors import SettingsError
from stream_lr.settings.sources import Setting
from stream_lr.settings.values import suggestion

_SOURCES = """\
A flag such as --log-level can also be the variable STREAM_LR_LOG_LEVEL, or the
key log-level in the --config file. Flags beat variables, which beat the file."""


class Call(NamedTuple):
    command: Command
    arguments: list[str | None]
    flags: dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message[0].upper()}{message[1:]}; see {self.prog} --help.")


class _Once(argparse.Action):
    """Where argparse would keep the last of two values, silently."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        value = value if self.const is None else self.const
        if (first := getattr(namespace, self.dest, value)) != value:
            both = f"as {first!r} and as {value!r}" if self.const is None else "with its opposite"
            both = "twice" if "@" in both else both  # A URL may hold a password.
            raise SettingsError(f"{flag} was given {both}, and takes one value; keep one.")
        setattr(namespace, self.dest, value)


def overview() -> str:
    commands = "\n".join(f"  {command.name:<13}{command.summary}" for command in COMMANDS)
    return (
        "usage: stream-lr COMMAND [options]\n\n"
        "Keeps a linear regression learning from a Kafka topic.\n\n"
        f"Commands:\n{commands}\n\n"
        "Example:\n  stream-lr demo\n\n"
        "stream-lr COMMAND --help lists a command's options; --version gives the release."
    )


def parse(name: str, words: list[str]) -> Call:
    command = _command_named(name)
    namespace, strays = _parser_for(command).parse_known_args(_with_negative_values(words))
    if strays:
        raise SettingsError(_explain_stray(command, strays))
    flags = vars(namespace)
    return Call(command, [flags.pop(argument.name) for argument in command.arguments], flags)


def _with_negative_values(words: list[str]) -> list[str]:
    """argparse would take the list in `--missing -999,-1` for a flag."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] == ["--missing"] and not word.startswith("--"):
            word = f"{joined.pop()}={word}"
        joined.append(word)
    return joined


def spelling(setting: Setting) -> str:
    """The flag that changes a setting from its default."""
    return f"--no-{setting.key}" if setting.default is True else setting.flag


def _command_named(name: str) -> Command:
    commands = {command.name: command for command in COMMANDS}
    if name in commands:
        return commands[name]
    if near := suggestion(name, list(commands)):
        raise SettingsError(f"{name!r} is not a command; did you mean {near}?")
    raise SettingsError(f"The first word must be a command: {', '.join(commands)}.")


def _parser_for(command: Command) -> _Parser:
    groups = command.settings()
    named = {each.name: each for group in groups.values() for each in group}
    first = [each for each in named.values() if each.required]
    required = [f"{each.flag} {each.placeholder}" for each in first]
    first += [named[name] for name in command.common]
    arguments = [f"[{each.name}]" if each.optional else each.name for each in command.arguments]
    example = command.example.replace("\n", "\n  ")
    parser = _Parser(
        prog=f"stream-lr {command.name}",
        usage=" ".join(["%(prog)s", *arguments, *required, "[options]"]),
        description=f"{command.summary}\n\nExample:\n  {example}",
        epilog=_SOURCES,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=28),
        allow_abbrev=False,
        add_help=False,
    )
    section = parser.add_argument_group("Arguments")
    for argument in command.arguments:
        section.add_argument(argument.name, help=argument.help, nargs="?" if argument.optional else None)
    section = parser.add_argument_group("Common settings")
    for setting in first:
        _add_flag(section, setting)
    for group in groups:
        secrets = [f"{each.variable}\n  {each.help}" for each in groups[group] if each.secret]
        section = parser.add_argument_group(title(group), "\n".join(secrets) or None)
        for setting in groups[group]:
            if not setting.secret and setting not in first:
                _add_flag(section, setting)
    section.add_argument("-h", "--help", action="help", help="Show this help.")
    return parser


def title(group: type) -> str:
    return (group.__doc__ or "").splitlines()[0].rstrip(".")


def _add_flag(section: argparse._ArgumentGroup, setting: Setting) -> None:
    note = " Required." if setting.required else ""
    note += f" Default: {setting.shown_default}." if setting.shown_default else ""
    text = (setting.help + note).replace("%", "%%")
    common: dict[str, Any] = {"dest": setting.name, "default": argparse.SUPPRESS}
    if setting.kind is bool:
        # The unlisted one of the pair overrides a variable or the file.
        for flag, value in ((setting.flag, True), (f"--no-{setting.key}", False)):
            shown = text if flag == spelling(setting) else argparse.SUPPRESS
            section.add_argument(flag, action=_Once, nargs=0, const=value, help=shown, **common)
    else:
        section.add_argument(
            setting.flag,
            action="append" if setting.is_list else _Once,
            metavar=setting.placeholder,
            help=text,
            **common,
        )


def _explain_stray(command: Command, strays: list[str]) -> str:
    """Values of unknown flags are never repeated: one may be a password."""
    unknown = [word.partition("=")[0] for word in strays if word.startswith("-") and word != "-"]
    if not unknown:
        return f"{strays[0]!r} was not expected; write lists as a,b and put text with spaces in quotes."
    flag = unknown[0]
    own = {spelling(each): each for group in command.settings().values() for each in group}
    if flag not in own and (others := [other.name for other in COMMANDS if flag in _flags(other)]):
        return f"{flag} does not apply to {command.name}; it is an option of {', '.join(others)}."
    near = suggestion("--" + flag.lstrip("-").lower(), list(own), cutoff=0.7)
    if near and own[near].secret:
        return f"Other users can read a command line, so there is no {flag}; set {own[near].variable}."
    cure = f"did you mean {near}?" if near else f"see stream-lr {command.name} --help."
    return f"{flag} is not an option of {command.name}; {cure}"


def _flags(command: Command) -> list[str]:
    return [spelling(each) for group in command.settings().values() for each in group]
