"""Imports point one way, and only three packages touch torch."""

import ast
from pathlib import Path

import pytest

import matcher

ROOT = Path(__file__).parents[1]
LAYERS = [["runtime"], ["models", "data"], ["evaluation"], ["export", "reports"], ["serve", "training"], ["cli"]]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}
# Entry points that hand over to the layer above.
EXCEPTIONS = {("serve/__main__.py", "cli"), ("evaluation/run.py", "reports")}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", LEVELS)
def test_imports_point_down(package):
    folder = ROOT / package if package in ("runtime", "export") else ROOT / "matcher" / package
    files = list(folder.rglob("*.py"))
    assert files
    for file in files:
        for top, *rest in imports(file):
            assert top != "torch" or package in ("models", "training", "export"), file
            if top == "matcher" and rest[0] != package and (f"{package}/{file.name}", rest[0]) not in EXCEPTIONS:
                assert LEVELS[rest[0]] < LEVELS[package], (file, rest[0])


def test_every_public_name_is_documented():
    from matcher import evaluation, serve, training

    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert not [
        name for module in (matcher, evaluation, serve, training) for name in module.__all__ if name not in manual
    ]
