import math
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stream_lr.rows.batch import batch_from_dicts
from stream_lr.rows.frames import rows_of
from stream_lr.rows.times import calendar_cell, calendar_cells, read_time, read_times

OSLO = "Europe/Oslo"
NOON = datetime(2026, 7, 4, 12, 30, tzinfo=ZoneInfo(OSLO))
EPOCH, MIDNIGHT = int(NOON.timestamp()), NOON.replace(hour=0, minute=0).timestamp()
SAME = [
    *(
        "2026-07-04T10:30:00Z",
        "2026-07-04t10:30z",
        " 2026-07-04 12:30 ",
        "2026/7/4 12:30:00",
        "4.7.2026 12:30",
    ),
    *("2026-07-04T12:30:00.000000000+02:00", "2026-07-04 05:00:00-0530", "2026-07-04 12:30:00+02"),
    *("2026-07-04 10:30:00 UTC", "2026-07-04T12:30+02:00[Europe/Oslo]", "20260704T103000Z", str(EPOCH)),
    *(EPOCH, float(EPOCH), EPOCH * 10**3, EPOCH * 10**6, EPOCH * 10**9),
    *(NOON, NOON.replace(tzinfo=None), pd.Timestamp(NOON), np.datetime64("2026-07-04T12:30", "ns")),
]
BAD = [None, "", "soon", True, 0, -EPOCH, 20_638, 46_207.5, 1e300, 20261304, 20260704123000, "7/4/2026 12:30"]
BAD += [
    "2026-02-29",
    "2026-07-04 25:00",
    "2026-07-04 12:61",
    "9999-12-31",
    "1900-01-01",
    "12:30",
    "2026-07/04",
]
BAD += ["2026-07-04T12.5", "２０２６-07-04", "2026-07-04" + " " * 70 + "x", "2026-07-04T12:30+25:00"]
CASES = [(cell, EPOCH) for cell in SAME] + [(cell, math.nan) for cell in BAD]
CASES += [(cell, MIDNIGHT) for cell in ("2026-07-04", 20260704, date(2026, 7, 4), "2026-07-03T24:00:00")]
CASES += [(cell, EPOCH + 0.25) for cell in ("2026-07-04T10:30:00,25Z", EPOCH * 10**9 + 250_000_000)]
CASES += [("2026-07", MIDNIGHT - 3 * 86_400), ("1950-01-01T00:00Z", -631_152_000)]


def test_a_cell_and_a_column_read_alike():
    cells, expected = zip(*CASES, strict=True)
    np.testing.assert_array_equal([read_time(cell, OSLO) for cell in cells], expected)
    rows = batch_from_dicts([{"t": cell} for cell in cells]).rows
    np.testing.assert_array_equal(read_times(rows, "t", OSLO), expected)


@pytest.mark.parametrize("zone", [OSLO, "America/St_Johns", "Australia/Lord_Howe", "America/Santiago", "UTC"])
def test_the_calendar_is_pythons_across_summer_time(zone):
    seconds = np.arange(1_703_000_000, 1_736_000_000, 1700 * 3.0)
    moments = [datetime.fromtimestamp(each, ZoneInfo(zone)) for each in seconds]
    for part, form in {"hour": "%-H", "weekday": "%a", "month": "%b"}.items():
        codes, texts = calendar_cells(seconds, part, zone).spell()
        assert [texts[code] for code in codes] == [moment.strftime(form) for moment in moments]
        assert [calendar_cell(each, part, zone) for each in seconds[::9]] == [texts[it] for it in codes[::9]]
    clocks = [each.replace(tzinfo=None) for each in (datetime.fromtimestamp(it, UTC) for it in seconds)]
    expected = [clock.replace(tzinfo=ZoneInfo(zone)).timestamp() for clock in clocks]
    assert read_times(rows_of({"t": list(map(str, clocks))}), "t", zone).tolist() == expected


def test_frames_keep_their_zones():
    aware = pd.Series([NOON, None], dtype="datetime64[ns, Europe/Oslo]").dt.tz_convert("Asia/Tokyo")
    naive = pd.Series([NOON.replace(tzinfo=None), None], dtype="datetime64[ms]")
    for column in (aware, naive):
        for frame in (pd.DataFrame({"t": column}), pa.table({"t": column}), {"t": pa.array(column)}):
            np.testing.assert_array_equal(read_times(rows_of(frame), "t", OSLO), [EPOCH, math.nan])
