from pathlib import Path

import pytest

from stream_lr.cli.commands.table import setting_names
from stream_lr.errors import SettingsError
from stream_lr.settings.commands import FitSettings, WatchSettings
from stream_lr.settings.kafka import ConnectionSettings
from stream_lr.settings.model import ModelSettings, Ordinal
from stream_lr.settings.sources import Sources, misspelt_variables, read_toml

ORDINALS = (Ordinal("size", ("S", "M", "L")), Ordinal("age", ("<=5", ">5")))


@pytest.fixture
def toml(tmp_path):
    def load(content):
        path = tmp_path / "settings.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Sources({}, {}, read_toml(path, setting_names()), path)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file():
    file = {"window": 10, "batch_size": 10, "degree": 3}
    variables = {"STREAM_LR_WINDOW": "20", "STREAM_LR_BATCH_SIZE": "20", "STREAM_LR_DEGREE": ""}
    built = Sources({"window": "30"}, variables, file).build(ModelSettings)
    assert built == ModelSettings(window=30, batch_size=20, degree=3)


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("window", "1e6", 1_000_000),
        ("window", "10_000", 10_000),
        ("learning_rate", "1e-6", 1e-6),
        ("learning_rate", "AUTO", "auto"),
        ("target", "1", "1"),
        ("features", "a, b ,größe,", ("a", "b", "größe")),
        ("features", '"size, m²", rooms', ("size, m²", "rooms")),
        ("ordinal", "size=S, M, L; age=<=5,>5", ORDINALS),
    ],
)
def test_text_is_read_as_people_type_it(name, typed, value):
    built = Sources({}, {f"STREAM_LR_{name.upper()}": typed}).build(ModelSettings)
    assert getattr(built, name) == value


def test_a_label_in_the_file_keeps_its_spelling(toml):
    sources = toml('name = "n"\nonly = 3.10\nl2 = 1e-3\nordinal = { release = [3.1, 3.10] }')
    assert sources.build(WatchSettings).only == "3.10"
    assert sources.build(ModelSettings) == ModelSettings(
        l2=0.001, ordinal=(Ordinal("release", ("3.1", "3.10")),)
    )


def test_list_flags_add_up():
    flags = {"features": ["a,b", "c"], "ordinal": ["size=S,M,L", "age=<=5,>5"]}
    assert Sources(flags, {}).build(ModelSettings) == ModelSettings(
        features=("a", "b", "c"), ordinal=ORDINALS
    )


@pytest.mark.parametrize(
    "ordinal",
    [
        'ordinal = ["size=S,M,L", "age=<=5,>5"]',
        'ordinal = { size = ["S", "M", "L"], age = ["<=5", ">5"] }',
        '[ordinal]\nsize = "S,M,L"\nage = ["<=5", ">5"]',
    ],
)
def test_a_file_from_notepad_with_keys_of_other_commands(toml, ordinal):
    text = f'topic = "t"\r\nbatch-size = 8\r\nsolve_every = 9\r\nl2 = 1\r\nignore = ["a,b"]\r\n{ordinal}'
    built = toml(text.encode("utf-8-sig")).build(ModelSettings)
    assert built == ModelSettings(batch_size=8, solve_every=9, l2=1.0, ignore=("a,b",), ordinal=ORDINALS)


def test_switches_and_paths(toml):
    built = toml('intercept = false\njson = "yes"\nreport = "~/r.html"').build(FitSettings)
    assert built == FitSettings(intercept=False, json=True, report=Path.home() / "r.html")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("windw = 5", "'windw' in .* did you mean window\\?"),
        ("bootstrap = 'x'", "did you mean bootstrap-servers\\?"),
        ("zzz = 5", "'zzz' in .* is not a setting"),
        ("[model]\nwindow = 5", "top level"),
        ("batch-size = 1\nbatch_size = 2", "twice"),
        ("window = 2.5", "window in .* must be a whole number, not '2.5'"),
        ("window = true", "must be a whole number"),
        ("window = 'inf'", "must be a whole number"),
        ("target = ['a']", "must be text"),
        ("serve = 'best'", "must be auto, sgd, minibatch or exact, not 'best'"),
        ("learning-rate = 'fast'", "must be auto or a number"),
        ("ordinal = 'size'", "as in size=S,M,L"),
        ("target = price", "not valid TOML.*line 1.*needs quotes"),
        ("target = 'größe'".encode("latin-1"), "save it as UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(toml, content, complaint):
    with pytest.raises(SettingsError, match=complaint):
        toml(content).build(ModelSettings)


def test_a_required_setting_names_its_flag_and_variable():
    with pytest.raises(SettingsError, match=r"--name is required.*STREAM_LR_NAME"):
        Sources({}, {}).build(WatchSettings)


def test_a_wrong_secret_is_not_repeated(toml):
    with pytest.raises(SettingsError, match=r"sasl-password in \S+ must be text\.$"):
        toml("sasl-password = ['hunter2']").build(ConnectionSettings)


def test_only_near_misses_among_variables_are_pointed_out():
    ours = ["TARGET", "BOOTSTRAP_SERVER", "WINDW"]
    others = [
        "TEST_BOOTSTRAP_SERVERS",
        "REFERENCE_DATA",
        "PORT",
        "SERVICE_HOST",
        "SERVICE_PORT",
        "PORT_80_TCP",
    ]
    variables = {f"STREAM_LR_{name}": "x" for name in ours + others} | {"WINDW": "x"}
    assert misspelt_variables(variables, setting_names()) == {
        "STREAM_LR_BOOTSTRAP_SERVER": "STREAM_LR_BOOTSTRAP_SERVERS",
        "STREAM_LR_WINDW": "STREAM_LR_WINDOW",
    }
