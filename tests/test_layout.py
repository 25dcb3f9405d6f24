"""Imports point one way, and only three packages touch torch."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import matcher

ROOT = Path(__file__).parents[1]
LAYERS = [["runtime"], ["models", "data"], ["evaluation"], ["export", "reports"], ["serve", "training"], ["cli"]]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}
# Entry points that hand over to the layer above.
EXCEPTIONS = {("serve/__main__.py", "cli"), ("evaluation/run.py", "reports")}


def imports(file):
    """Each imported name with all its packages, such as ["matcher", "runtime", "errors", "InputError"]."""
    folders = file.relative_to(ROOT).parts[:-1]
    package = folders if folders[0] == "matcher" else ("matcher", *folders)
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join(package))
            yield from ([*module.split("."), alias.name] for alias in node.names)


def test_relative_imports_are_seen():
    assert ["matcher", "runtime", "errors", "PoolError"] in imports(ROOT / "runtime" / "pool" / "store" / "sqlite.py")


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


@pytest.mark.parametrize("package", ["runtime", "export"])
def test_the_top_folders_import_their_own_modules_relatively(package):
    files = (ROOT / package).rglob("*.py")
    assert not [file for file in files if f"from matcher.{package}" in file.read_text(encoding="utf-8")]


@pytest.mark.parametrize(
    ("folder", "unknown"),
    [
        ("masking", ["pool"]),
        ("pool/store", ["pool/faq", "pool/suggest", "pool/edit"]),
        ("pool/faq", ["pool/suggest", "pool/edit"]),
        ("pool/suggest", ["pool/faq", "pool/edit"]),
    ],
)
def test_the_pools_parts_keep_to_themselves(folder, unknown):
    imported = ["/".join(name[2:]) for file in (ROOT / "runtime" / folder).glob("*.py") for name in imports(file)]
    assert imported and not [name for name in imported if name.startswith(tuple(unknown))]


def test_sql_is_only_in_the_store():
    sql = re.compile(r"\b(SELECT .*FROM|INSERT INTO|DELETE FROM|UPDATE \w+ SET|CREATE TABLE)\b|\bdb\.run")
    files = (file for top in ("matcher", "runtime", "export", "benchmarks") for file in (ROOT / top).rglob("*.py"))
    holding = {file.resolve().parent for file in files if sql.search(file.read_text(encoding="utf-8"))}
    assert holding == {ROOT / "runtime" / "pool" / "store"}


def test_every_public_name_is_documented():
    from matcher import evaluation, serve, training

    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert not [
        name for module in (matcher, evaluation, serve, training) for name in module.__all__ if name not in manual
    ]
