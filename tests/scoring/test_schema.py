"""Real messages against docs/message.schema.json."""

import copy
import json
import re
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator, ValidationError

from stream_lr import Model
from stream_lr.cli.main import main
from stream_lr.scoring.message import Message
from tests.support.flats import FLAGS, flats
from tests.support.processes import Deployment, as_flags
from tests.support.published import message
from tests.support.schema import SCHEMA, validate


@pytest.fixture
def printed(tmp_path, capsys):
    """Runs a command on a file of flats, and gives the messages that it prints."""

    def run(command, rows, **options):
        path = tmp_path / "flats.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        options = {name: path if value == "FILE" else value for name, value in options.items()}
        assert main([command, str(path), "--json", *as_flags(FLAGS | options)]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def test_learn_from_the_first_solve_through_a_change(printed, tmp_path):
    moved = [row | {"price": -3 * row["price"]} for row in flats(4000, seed=1)]
    history = tmp_path / "history.jsonl"
    messages = printed("learn", [*flats(6000), *moved], window=800, history=history)
    messages += map(json.loads, history.read_text(encoding="utf-8").splitlines())
    messages += printed("learn", flats(1))
    for each in messages:
        validate(each)
    assert {each["drift"]["verdict"] for each in messages} >= {"warming_up", "steady", "changed"}
    assert messages[0]["drift"]["last_cost_rise"]
    assert {term["kind"] for term in messages[0]["terms"]} == {"number", "level", "missing"}


@pytest.mark.parametrize(("solver", "fit"), [("normal", "exact"), ("gd", "gd")])
def test_fit(printed, solver, fit):
    (fitted,) = printed("fit", flats(300), solver=solver, test="FILE", max_iterations=200)
    validate(fitted)
    assert list(fitted["fits"]) == [fit]
    assert fitted["test"]


def test_run_with_keys(broker, tmp_path):
    with Deployment(broker.bootstrap_servers, tmp_path, partitions=2) as deployment:
        deployment.send([*flats(600), b"junk"])
        deployment.catch_up(target="price", model_per="store")
        messages = deployment.published()
    for each in messages:
        validate(each)
    assert {each["key"] for each in messages} == {"0", "1"}
    assert messages[-1].keys() >= {"model_per", "shard", "offsets", "timestamp"}


def test_the_schema_is_valid_and_has_every_field_of_the_message():
    Draft202012Validator.check_schema(SCHEMA)
    structs = msgspec.json.schema(Message)["$defs"]
    described = {"Message": SCHEMA} | {name.title(): part for name, part in SCHEMA["$defs"].items()}
    for name in ("Message", "Fit", "Drift", "Field", "Term"):
        assert described[name]["properties"].keys() == structs[name]["properties"].keys()


@pytest.mark.parametrize(
    ("path", "wrong"),
    [
        (["format"], 3),
        (["coefficients", "x"], None),  # What a NaN would be encoded as.
        (["fits", "sgd", "cost"], -1),
        (["drift", "verdict"], "fine"),
        (["terms", 0, "kind"], "level"),
        (["undocumented"], 1),
    ],
)
def test_a_wrong_message_fails(path, wrong):
    good = json.loads(message().to_json())
    validate(good)
    part = bad = copy.deepcopy(good)
    for step in path[:-1]:
        part = part[step]
    part[path[-1]] = wrong
    with pytest.raises(ValidationError):
        validate(bad)


def test_the_example_in_the_manual_is_valid_and_scores_as_it_says():
    page = (Path(__file__).parents[2] / "docs/message.md").read_text(encoding="utf-8")
    example = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])
    validate(example)
    worked = re.findall(r"`(\{.*?\})` scores .* = ([\d.]+\d)", page)
    assert len(worked) == 2
    for row, stated in worked:
        assert Model.from_json(example).predict(json.loads(row)) == pytest.approx(float(stated))
