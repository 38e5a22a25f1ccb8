"""Every release must open the state that earlier ones wrote, and learn on from it."""

import json
from itertools import product

import numpy as np
import pytest

from stream_lr import Model
from stream_lr.kernels.layout import LONG
from stream_lr.pipeline.stages import Pipeline
from stream_lr.state.file import load_models
from stream_lr.state.format import FORMAT
from tests.state.make_fixture import (
    CASES,
    FOLDER,
    LATER_ROWS,
    SAVED_ROWS,
    SINCE_2,
    WAITING,
    WAITING_CASES,
    learn,
    summary,
    timed_label,
)
from tests.support.joining import Joiner


@pytest.mark.parametrize(
    ("case", "version"), [*product(CASES, range(1, FORMAT + 1)), *product(SINCE_2, range(2, FORMAT + 1))]
)
def test_frozen_state_opens_and_learns_on(case, version):
    path = FOLDER / f"{case}-v{version}.state"
    expected = json.loads(path.with_suffix(".json").read_text())
    models = load_models(path, (CASES | SINCE_2)[case], case)
    found = summary(models)
    assert found.keys() == expected["saved"].keys()
    for key, numbers in expected["saved"].items():  # Another processor may round differently.
        assert {name: found[key][name] for name in numbers} == pytest.approx(numbers, rel=1e-6, abs=1e-9)

    # The learner may improve, but the window's fit is a fact of its rows.
    learn(models, SAVED_ROWS, LATER_ROWS)
    for key, numbers in summary(models).items():
        facts = {
            name: value
            for name, value in expected["later"][key].items()
            if name.startswith(("exact", "samples"))
        }
        assert {name: numbers[name] for name in facts} == pytest.approx(facts, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
@pytest.mark.parametrize("case", WAITING_CASES)
def test_frozen_terms_and_waiting_rows_open_and_get_their_labels(case, version):
    joiner, path = Joiner(**WAITING_CASES[case]), FOLDER / f"{case}-v{version}.state"
    joiner.models = load_models(path, joiner.models.settings, "model")
    joiner.pipeline = Pipeline(joiner.models)
    expected = json.loads(path.with_suffix(".json").read_text())["None"]
    assert summary(joiner.models)["None"] == pytest.approx(expected, rel=1e-6, abs=1e-9)
    late = [timed_label(number) for number in range(SAVED_ROWS - WAITING, SAVED_ROWS)]
    assert [y for _, y in joiner.send(late).learned] == pytest.approx([each.value["y"] for each in late])
    assert joiner.models.samples == SAVED_ROWS


def test_frozen_messages_of_format_2_score_as_they_did():
    for frozen in json.loads((FOLDER / "messages-v2.json").read_text()):
        assert json.loads(frozen["message"])["format"] == 2
        rows, scores = zip(*frozen["scores"], strict=True)
        assert list(map(Model.from_json(frozen["message"]).predict, rows)) == pytest.approx(scores, rel=1e-9)


def test_state_of_format_1_seeds_the_long_memory_from_its_window():
    regression = load_models(FOLDER / "single-v1.state", CASES["single"], "single").learners[None].regression
    x, y, weight, outlier = regression.window.recent(regression.samples - regression.long.first)
    assert len(y) >= 128
    assert regression.long.memories.totals["weight"][0] == pytest.approx(weight[~outlier].sum())
    terms, roots = np.column_stack([np.ones(len(y)), x]), np.sqrt(weight * ~outlier)
    least_squares = np.linalg.lstsq(terms * roots[:, None], y * roots)[0]
    assert terms @ regression.online.memory.bank[:, LONG] == pytest.approx(terms @ least_squares, abs=0.05)
