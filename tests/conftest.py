import os
import signal
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.broker", "tests.support.logins"]


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("STREAM_LR_REFERENCE_DATA")
    if not folder:
        pytest.skip("set STREAM_LR_REFERENCE_DATA to the folder of public reference data sets")
    return Path(folder)
