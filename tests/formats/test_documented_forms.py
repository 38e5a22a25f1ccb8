import re
from pathlib import Path

from stream_lr.rows.batch import Reason
from tests.support.encoding import Encoded

PAGE = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text(encoding="utf-8")


def test_every_producer_snippet_sends_rows_that_are_learned():
    sent = []
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {"send": sent.append})
    encoded = Encoded(target="price").records(sent)
    assert (len(sent), encoded.rejections) == (12, [])
    assert encoded.y == [412000] * 16


def test_every_reason_is_documented():
    assert [reason for reason in Reason if f"| `{reason}` |" not in PAGE] == []
