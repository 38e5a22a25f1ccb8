import pytest
from rich.console import Console

from stream_lr.cli.grids import Grid
from stream_lr.cli.terminal.tables import table


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("width", [52, 80, 120])
def test_a_narrow_terminal_loses_whole_columns_and_no_digits(width, live):
    cells = {"served": "-1.111e-09", "sgd": "-2.222e-09", "minibatch": "-3.333e-09", "exact": "-4.444e-09"}
    cells |= {"std error": "5.5e-10"}
    grid = Grid(["term", *cells, ""], [["district=harbour", *cells.values(), "redundant"]])
    screen = Console(width=width, color_system=None)
    with screen.capture() as capture:
        screen.print(table(grid, width, live=live))
    header, row = capture.get().splitlines()
    shown = [value for name, value in cells.items() if name in header]
    assert row.split() == ["district=harbour", *shown, "redundant"]
    assert len(shown) == {52: 2, 80: 4, 120: 5}[width]
