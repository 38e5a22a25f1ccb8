import logging
import re
import socket
import subprocess
import sys
from urllib.request import urlopen

import numba
import numpy as np
import pytest

from stream_lr.cli import warming
from stream_lr.cli.sales import NOISE, Sales
from stream_lr.settings.model import ModelSettings
from tests.support.terminal import on_terminal


def test_piped_it_prints_plain_lines_and_catches_the_change(cli):
    status, out, _ = cli("demo")
    assert status == 0
    assert "\x1b" not in out
    verdicts = re.findall(r"^row +([\d,]+) +cost: .*  (\w.*)$", out, re.MULTILINE)
    changed = [(int(row.replace(",", "")), verdict) for row, verdict in verdicts if "changed" in verdict]
    assert {verdict for _, verdict in changed} == {"changed (area)"}
    assert 10_000 < changed[0][0] < 13_200
    assert verdicts[-1] == ("20,000", "steady")
    truth, *fits = map(float, re.search(r"^area +(.*)$", out, re.MULTILINE)[1].split()[:5])
    assert (truth, fits) == (3.6, pytest.approx([3.6] * 4, abs=0.15))
    assert "stream-lr run" in out.splitlines()[-1]


@pytest.mark.parametrize("samples", [1, 300])
def test_a_short_demo_does_not_claim_a_catch(cli, samples):
    status, out, _ = cli("demo", "--samples", samples)
    assert status == 0
    assert "too few rows for the verdict" in out


@pytest.mark.heavy
def test_every_frame_fits_a_small_terminal():
    with on_terminal("demo", "--seconds", 0) as screen:
        assert screen.wait() == 0
    frames = [frame.splitlines() for frame in screen.frames() if "stream-lr demo" in frame]
    assert max(map(len, frames)) <= 23
    assert max(len(line) for frame in frames for line in frame) <= 80
    assert any(" changed  area moved" in line for frame in frames for line in frame)
    assert re.search("[⠁-⣿]{20}", "".join(frames[-1]))  # The curve is drawn in Braille dots.
    assert "stream-lr run" in frames[-1][-1]


def test_metrics_are_served_while_it_runs():
    call = [sys.executable, "-m", "stream_lr", "demo", "--seconds", "60"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert "cost:" in process.stdout.readline()
            with urlopen(address) as response:
                assert re.search(r'stream_lr_cost\{fit="sgd".*\} \d', response.read().decode())
        finally:
            process.kill()


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in cli("demo", "--metrics-port", port).error(1)


def test_compiling_is_announced_only_when_it_happens(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "stream_lr")
    kernels = [numba.njit(lambda: 1), numba.njit(lambda: 2)]
    monkeypatch.setattr(warming, "warm_up_for", lambda _: [kernel() for kernel in kernels])
    warming.load_kernels(ModelSettings())
    warming.load_kernels(ModelSettings())
    assert caplog.messages == [warming.NOTICE]


def test_the_stream_follows_its_stated_truth_in_every_era():
    sales = Sales(era_rows=3000)
    for start in range(0, 15_000, 3000):
        chunks = list(sales.chunks(start, start + 3000))
        cells = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        cells |= {f"district={name}": cells["district"] == name for name in ("centre", "harbour")}
        expected = sum(value * cells.get(term, 1) for term, value in sales.truth(start).items())
        assert np.sqrt(np.mean((cells["price"] - expected) ** 2)) == pytest.approx(NOISE, rel=0.05)
        assert sales.truth(start) != sales.truth(start + 3000)
