"""The package as a user gets it: built, and installed away from the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*call, **options):
    done = subprocess.run([str(word) for word in call], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that git would take, as they are now."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-verify", "-m", "Snapshot"]):
        run("git", *words, cwd=folder)
    return folder


class Environment:
    """A new virtual environment that borrows this one's dependencies, but not its stream-lr."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        (self.packages,) = folder.glob("lib/python*/site-packages")
        # A folder named in a .pth file has its own .pth files ignored, an editable install's among them.
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        self.variables = os.environ | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(folder / "kernels")}

    def install(self, what):
        flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
        self.run("python", "-m", "pip", "install", *flags, what)
        found = self.run("python", "-c", "import stream_lr; print(stream_lr.__file__)").stdout
        assert Path(found.strip()).is_relative_to(self.packages)

    def run(self, program, *words, **variables):
        return run(self.folder / "bin" / program, *words, cwd=self.folder, env=self.variables | variables)


@pytest.mark.heavy
def test_the_demo_runs_from_a_wheel_and_from_a_git_url_and_compiles_only_once(clone, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, clone)
    environment = Environment(tmp_path / "venv")
    environment.install(*tmp_path.glob("*.whl"))
    first = environment.run("stream-lr", "demo")
    assert "changed (area)" in first.stdout
    assert "Compiling" in first.stderr

    environment.run("python", "-m", "pip", "uninstall", "--yes", "stream-lr")
    assert not (environment.folder / "bin/stream-lr").exists()
    environment.install(f"git+{clone.as_uri()}")
    compiled = set(environment.folder.glob("kernels/*"))
    second = environment.run("stream-lr", "demo")
    assert "changed (area)" in second.stdout
    assert (set(environment.folder.glob("kernels/*")), second.stderr) == (compiled, "")
    assert not {file.name.partition("-")[0] for file in compiled} & {"scan", "scan_records", "learn_groups"}
