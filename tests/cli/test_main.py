import json
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stream_lr.cli.commands.table import COMMANDS
from stream_lr.cli.parser import parse, spelling
from stream_lr.cli.reference import page
from stream_lr.cli.text import number, printable

COMMAND = [sys.executable, "-m", "stream_lr"]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_help_lists_every_setting_and_its_example_parses(cli, command):
    status, out, _ = cli(command.name, "--help")
    assert status == 0
    for setting in (setting for group in command.settings().values() for setting in group):
        assert (setting.variable if setting.secret else spelling(setting)) in out
    assert command.example.splitlines()[-1] in out
    example = command.example.replace("\\\n", "").splitlines()[-1].partition(">")[0]
    _, name, *words = shlex.split(example)
    assert parse(name, words).command == command


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_help_begins_with_a_few_common_settings(cli, command):
    out = cli(command.name, "--help").out
    flags = re.findall(r"^  (--[\w-]+)", out[out.index("Common settings:") :].split("\n\n")[0], re.MULTILINE)
    assert 1 <= len(flags) <= 10
    assert re.search(r"^  (--[\w-]+)", out, re.MULTILINE)[1] == flags[0]


def test_help_imports_nothing_heavy():
    program = "import sys; from stream_lr.cli.main import main\ntry: main(['run', '--help'])\n"
    program += "finally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "--bootstrap-servers" in done.stdout
    assert not {"numpy", "numba", "rich", "aiokafka", "duckdb", "pyarrow", "river"} & set(done.stderr.split())


def test_the_settings_page_is_current():
    written = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert written == page(), "run: python -m stream_lr.cli.reference > docs/settings.md"


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("run --topic t --name a --name b", "--name was given as 'a' and as 'b'"),
        ("learn in.csv --json --no-json", "--no-json was given with its opposite"),
        ("learn in.csv --ordinal s=a,b --ordinal s=b,a", "--ordinal s was given twice"),
        ("produce --demo --topic t --topic t --format xml", "must be one of arrow, avro, json, not 'xml'"),
        ("produce --schema-registry http://a --schema-registry http://me:secret@b", "given twice, and"),
        ("produce --demo --topic t --format avro", "needs --schema-registry URL, or --schema FILE"),
        ("lern x", "did you mean learn?"),
        ("--target y learn x", "first word must be a command"),
        ("learn", "required: FILE"),
        ("learn x --targt y", "did you mean --target?"),
        ("learn --learning_rate=1 x", "did you mean --learning-rate?"),
        ("learn x --feat a", "did you mean --features?"),
        ("learn x --features a b", "'b' was not expected"),
        ("learn x --target", "expected one argument"),
        ("learn x --window 1", "--window must be at least 2"),
        ("learn x --l2 nan", "--l2 must be at least 0"),
        ("learn x --config none.toml", "Cannot read none.toml"),
        ("fit x --window 9", "--window does not apply to fit"),
        ("fit x --on-shock hold", "--on-shock does not apply to fit"),
        ("fit x --min-change 2", "--min-change does not apply to fit"),
        ("run --name n", "--topic is required"),
        ("demo --samples 0", "--samples must be at least 1"),
        ("produce --topic t", "either a FILE to send, or --demo"),
        ("produce x --topic t --samples 5", "applies only to --demo"),
        ("produce --demo --topic t --rate 0", "--rate must be above 0"),
    ],
)
def test_a_wrong_call_gets_one_sentence_and_status_2(cli, call, complaint):
    assert complaint in cli(*call.split()).error(2)


@pytest.mark.parametrize(
    "flag", ["--sasl-password hunter2", "--sasl-password=hunter2", "--sasl-pasword hunter2"]
)
def test_a_password_has_no_flag_and_is_not_repeated(cli, flag):
    line = cli("watch", "--name", "n", *flag.split()).error(2)
    assert "STREAM_LR_SASL_PASSWORD" in line
    assert "hunter2" not in line


def test_settings_come_from_a_file_variables_and_flags(cli, write_csv, shops):
    Path("my.toml").write_text('json = true\nname = "from-file"\nwindow = 100\nfeatures = ["a"]')
    os.environ.update(STREAM_LR_CONFIG="my.toml", STREAM_LR_WINDOW="200", STREAM_LR_DEGRE="2")
    result = cli("learn", write_csv("in.csv", shops), "--features", "b")
    message = result.message
    assert (message["name"], message["fits"]["exact"]["rows"], list(message["coefficients"])) == (
        "from-file",
        200,
        ["b"],
    )
    assert "did you mean STREAM_LR_DEGREE?" in result.err
    assert "600 rows learned" in cli("learn", "in.csv", "--no-json").out


def test_logs_and_errors_are_json_on_request(cli):
    status, _, err = cli("learn", "no\nsuch.csv", "--log-format", "json")
    entry = json.loads(err)
    assert (status, entry["level"]) == (1, "error")
    assert "no\nsuch.csv" in entry["message"]


def test_text_cannot_forge_a_log_line_and_client_noise_is_hidden(cli, capfd):
    cli("--version")
    logging.getLogger("stream_lr.any").warning("field %s", "a\nerror: \x1b[2Jb\u202e")
    logging.getLogger("aiokafka.conn").error("Unable to connect")
    assert capfd.readouterr().err == "warning: field a\\nerror: \\x1b[2Jb\\u202e\n"


def test_one_blas_thread_unless_told_otherwise(cli):
    del os.environ["OPENBLAS_NUM_THREADS"]
    os.environ["MKL_NUM_THREADS"] = "4"
    cli("--version")
    assert (os.environ["OPENBLAS_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]) == ("1", "4")


@pytest.mark.parametrize(("ending", "status"), [("ctrl-c", 130), ("closed pipe", 141)])
def test_an_early_end_is_quiet(ending, status):
    call = [*COMMAND, "demo", "--seconds", "30", "--log-level", "warning"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"stream-lr demo" in process.stdout.readline()
        process.send_signal(signal.SIGINT) if ending == "ctrl-c" else process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def test_ordinary_text_in_any_script_is_shown_as_it_is():
    for text in ("größe m²", "价格\u3000元", "می\u200cخواهم", "a\u00a0b"):
        assert printable(text) == text


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (3.00517, "3.005"),
        (-412345.6, "-412,346"),
        (0.00012344, "0.0001234"),
        (2e12, "2.000e+12"),
        (-0.0, "0"),
    ],
)
def test_numbers_keep_their_significant_digits(value, shown):
    assert number(value) == shown
