from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from stream_lr.cli.report.trace import Pairs
from stream_lr.cli.report.trace import Path as Course
from stream_lr.scoring.message import Message


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data)


def test_the_page_of_a_stream_that_changes(cli):
    cli("demo", "--save", "sales.csv")
    message = cli("learn", "sales.csv", "--target", "price", "--report", "r.html", "--json").message
    page = Page("r.html")
    assert page.texts["h3"] == ["Cost", "Cost by age", "Coefficient paths", "Predictions", "Coefficients"]
    assert {"change caught", "its 95% interval", "area", "Residuals"} <= set(page.texts["text"])
    assert f"row {message['drift']['last_change']['samples']:,} (area)" in " ".join(page.texts["p"])
    cells = page.texts["td"]
    assert float(cells[cells.index("area") + 1]) == pytest.approx(message["coefficients"]["area"], abs=1e-3)
    assert all(link.startswith("#") for link in page.links)
    assert Path("r.html").stat().st_size < 1e6


@pytest.mark.parametrize("command", ["learn", "fit"])
def test_users_text_stays_text(cli, write_csv, shops, command):
    names = ["<script>x</script>", "$\\oops{$ 价格", "<b>&amp;"]
    columns = dict(zip(names, (shops["a"], shops["b"], shops["y"]), strict=True))
    result = cli(command, write_csv("<i>.csv", columns), "--target", names[2], "--report", "r.html")
    page = Page("r.html")
    assert not {"script", "b", "i"} & set(page.tags)
    assert set(names[:2]) <= set(page.texts["td"])
    assert set(names) <= set(page.texts["text"])
    assert "warning" not in result.err


@pytest.mark.parametrize("command", ["learn", "fit"])
def test_discovered_terms_have_curves_and_heat_maps(cli, write_csv, command):
    random = np.random.default_rng(0)
    (a, b, noise), zone = random.normal(size=(3, 3000)), random.choice(["<b>", "$x{$", "north"], 3000)
    y = 3 * np.abs(a) + 2 * b * (zone == "<b>") + noise
    path = write_csv("in.csv", {"<i>a": a, "b": b, "zone": zone, "y": y})
    result = cli(command, path, "--discover", "--report", "r.html")
    page = Page("r.html")
    assert page.texts["h3"][:2] == ["Fitted curves", "Interactions"]
    assert "b*zone=<b>" in page.texts["td"]
    assert {"<i>a", "<b>", "$x{$"} <= set(page.texts["text"])
    assert not {"b", "i", "image"} & set(page.tags)
    assert "b*zone=<b>" in result.out
    assert "gain" in result.out
    assert "warning" not in result.err


def test_descent_has_its_cost_curve(cli, write_csv, shops):
    cli("fit", write_csv("in.csv", shops), "--solver", "gd", "--report", "r.html")
    assert Page("r.html").texts["h3"][0] == "Cost"


def test_keyed_models_are_all_listed(cli, write_csv):
    rows = np.arange(60)
    write_csv("in.csv", {"shop": rows % 5, "y": np.ones(60)})
    assert cli("learn", "in.csv", "--model-per", "shop", "--report", "r.html").status == 0
    page = Page("r.html")
    assert page.texts["td"][:35:7] == list("01234")
    assert page.texts["h2"] == [f"model/{key}" for key in range(4)]


def test_a_single_row_still_gives_a_page(cli, write_csv):
    result = cli("learn", write_csv("in.csv", {"x": [1], "y": [0]}), "--report", "r.html")
    assert "warning" not in result.err
    assert "1 row learned." in Page("r.html").texts["p"]


def test_a_long_run_is_thinned_evenly():
    course, pairs = Course(), Pairs()
    empty = dict.fromkeys(
        ("format", "name", "key", "version", "target", "rejected", "skipped", "served", "drift")
    )
    for solve in range(5000):
        course.add(
            Message(**empty, samples=solve, intercept=0, coefficients={}, fits={}, fields=[], terms=[])
        )
    for start in range(0, 100_000, 10_000):
        pairs.add(np.arange(start, start + 10_000.0), np.zeros(10_000))
    assert [snapshot.samples for snapshot in course.snapshots] == list(range(0, 5000, 16))
    rows, predictions, _ = pairs.columns()
    assert (predictions == rows - 1).all()
    assert np.histogram(rows, 4)[0] == pytest.approx([500] * 4, rel=0.15)


@pytest.mark.parametrize("command", ["learn", "fit"])
def test_the_page_names_the_totals_that_were_left_out(cli, command):
    Path("in.csv").write_text(
        "shop,x,y\n" + "".join(f"s,{n},{2 * n}\n" for n in range(20)) + "Total,190,380\n"
    )
    cli(command, "in.csv", "--report", "r.html")
    assert "Left out as totals or other summaries of in.csv: line 22." in Page("r.html").texts["p"]
