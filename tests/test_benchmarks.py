"""Benchmarks take too long to run here, and reach into the package, so a renaming could break one unseen."""

import ast
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]


def exists(module, name):
    found = import_module(module)
    return hasattr(found, name) or (hasattr(found, "__path__") and find_spec(f"{module}.{name}"))


def test_what_the_benchmarks_import_of_the_package_exists():
    imports = [
        (path.name, node.module, alias.name)
        for path in (ROOT / "benchmarks").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("stream_lr")
        for alias in node.names
    ]
    assert imports
    assert [each for each in imports if not exists(*each[1:])] == []
