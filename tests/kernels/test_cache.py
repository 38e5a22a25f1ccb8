"""Each test runs a copy of the package that has two tiny kernels more, and edits it as an upgrade would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_lr

SOURCES = {
    "rows/made_up.py": "OFFSET = 100\n",
    "kernels/inner.py": """
from stream_lr.kernels.declare import kernel
from stream_lr.rows.made_up import OFFSET

@kernel(inline=INLINE)
def inner(value):
    return 2 * value + OFFSET
""",
    "kernels/outer.py": """
from stream_lr.kernels import inner
from stream_lr.kernels.declare import kernel

@kernel()
def outer(value):
    return inner.inner(value)
""",
}


class Installed:
    def __init__(self, folder, inline):
        self.package, self.home = folder / "stream_lr", folder / "home"
        shutil.copytree(
            Path(stream_lr.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__")
        )
        for name, source in SOURCES.items():
            (self.package / name).write_text(source.replace("INLINE", str(inline)))

    def edit(self, name, old, new):
        (self.package / name).write_text((self.package / name).read_text().replace(old, new))

    def call(self):
        """What outer(1) gives in a new process, and whether it was compiled there."""
        program = "from stream_lr.kernels.outer import outer; print(outer(1), len(outer.stats.cache_misses))"
        variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        variables |= {"HOME": str(self.home), "PYTHONPATH": str(self.package.parent)}
        command = [sys.executable, "-B", "-P", "-c", program]
        result, compiled = subprocess.check_output(command, env=variables, text=True).split()
        return int(result), bool(int(compiled))


@pytest.mark.parametrize("inline", [True, False])
@pytest.mark.heavy
def test_an_upgrade_of_anything_that_a_kernel_uses_compiles_it_anew(tmp_path, inline):
    installed = Installed(tmp_path, inline)
    assert [installed.call(), installed.call()] == [(102, True), (102, False)]
    installed.edit("kernels/inner.py", "2 *", "3 *")
    assert installed.call() == (103, True)
    installed.edit("rows/made_up.py", "100", "200")
    assert installed.call() == (203, True)


def test_a_kernel_whose_callee_was_damaged_still_runs(tmp_path):
    installed = Installed(tmp_path, False)
    installed.call()
    (callee,) = installed.package.glob("kernels/__pycache__/inner-*")
    callee.write_bytes(callee.read_bytes()[:100])
    assert installed.call() == (102, False)


def test_kernels_run_where_nothing_can_be_written(tmp_path):
    installed = Installed(tmp_path, False)
    # A file in a folder's place stops root too.
    (installed.package / "kernels/__pycache__").touch()
    assert [installed.call(), installed.call()] == [(102, True), (102, False)]
    shutil.rmtree(installed.home)
    installed.home.touch()
    assert [installed.call(), installed.call()] == [(102, True), (102, True)]


def test_lapack_is_loaded_alone_and_scipy_still_imports_as_usual():
    program = """
import sys, stream_lr.kernels.lapack
assert "scipy.linalg" not in sys.modules
import scipy.linalg.cython_lapack
assert "dposv" in scipy.linalg.cython_lapack.__pyx_capi__
"""
    subprocess.run([sys.executable, "-c", program], check=True)
