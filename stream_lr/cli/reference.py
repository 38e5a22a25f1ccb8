"""Writes the settings page from the code: `python -m stream_lr.cli.reference > docs/settings.md`."""

from stream_lr.cli.commands.table import COMMANDS
from stream_lr.cli.parser import spelling, title
from stream_lr.settings.sources import Setting, settings_of

_INTRODUCTION = """\
# Settings

<!-- Generated: python -m stream_lr.cli.reference > docs/settings.md -->

Each setting can be given in three ways. A flag beats a variable, which beats the file.

| Flag | Variable | Key in the `--config` file |
|---|---|---|
| `--batch-size 64` | `STREAM_LR_BATCH_SIZE=64` | `batch-size = 64` or `batch_size = 64` |
| `--features a,b` | `STREAM_LR_FEATURES=a,b` | `features = ["a", "b"]` |
| `--ordinal size=S,M,L --ordinal grade=B,A` | `STREAM_LR_ORDINAL='size=S,M,L;grade=B,A'` | \
`ordinal = { size = ["S", "M", "L"], grade = ["B", "A"] }` |
| `--json`, `--no-json` | `STREAM_LR_JSON=true` | `json = true` |

```toml
bootstrap-servers = "localhost:9092"
topic = "sales"
name = "prices"
target = "price"
ignore = ["id"]
```

- One file can serve every command: each takes the keys that apply to it. Paths in it are relative to the
  working directory.
- A misspelt flag or key is an error with a suggestion. A misspelt variable is a warning, because other
  programs may use the prefix. An empty variable counts as unset.
- A list may be given in several flags. Any other flag given twice, with two values, is an error.
- In a list, put a name that holds a comma in double quotes: `--features '"size, m²",rooms'`.
- A password has no flag, since other users can read a command line.
- Settings marked *fixed* shape the saved state, and cannot change once a model exists.
- Linear algebra runs on one thread, unless `OPENBLAS_NUM_THREADS` (or `MKL_NUM_THREADS`, or
  `VECLIB_MAXIMUM_THREADS`) says otherwise.

## Output and exit status

Results go to standard output; logs and progress go to standard error. With `--log-format json`, each log line
is an object with `time`, `level`, `logger` and `message`. `NO_COLOR=1` turns colour off.

| Status | Meaning |
|---|---|
| 0 | Done. Also Ctrl-C in `watch`, and Ctrl-C or SIGTERM in `run` and the endless `produce --demo`. |
| 1 | A failure. The last log line gives the cause. |
| 2 | A wrong call or setting. |
| 130, 143 | Ctrl-C or SIGTERM before the work was done. |
| 141 | The reader of standard output left, as `head` does. |
"""


def page() -> str:
    groups = dict.fromkeys(group for command in COMMANDS for group in command.groups)
    groups |= dict.fromkeys(COMMANDS[0].settings())
    return "\n".join([_INTRODUCTION, *map(_section, groups)])


def _section(group: type) -> str:
    users = [command for command in COMMANDS if group in command.settings()]
    lines = [f"## {title(group)}", "", f"For {', '.join(f'`{command.name}`' for command in users)}.", ""]
    lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
    for setting in settings_of(group):
        exceptions = "".join(f" Not for `{each.name}`." for each in users if setting.name in each.without)
        meaning = setting.help + (" *Fixed.*" if setting.fixed else "") + exceptions
        if setting.default is True:
            meaning += f" As a key, `{setting.key} = false`; as a variable, `{setting.variable}=false`."
        default = "required" if setting.required else setting.shown_default or ""
        cells = (f"`{_usage(setting)}`", default, meaning)
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join([*lines, ""])


def _usage(setting: Setting) -> str:
    if setting.secret:
        return setting.variable
    return spelling(setting) if setting.kind is bool else f"{setting.flag} {setting.placeholder}"


if __name__ == "__main__":
    print(page(), end="")
