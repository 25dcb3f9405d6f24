"""No module imports itself by way of others, not even inside a function or under `TYPE_CHECKING`."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "matcher.models": ROOT / "matcher" / "models",
    "matcher.data": ROOT / "matcher" / "data",
    "matcher.training": ROOT / "matcher" / "training",
    "matcher.export": ROOT / "export",
}


def import_graph(package, folder):
    """For each module of the package, the modules of it that it imports."""
    files = {}
    for file in folder.rglob("*.py"):
        name = ".".join([package, *file.relative_to(folder).with_suffix("").parts])
        files[name.removesuffix(".__init__")] = file

    graph = {name: set() for name in files}
    for name, file in files.items():
        parent = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), parent)
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    graph[name].add(submodule if submodule in files else source)
    return {name: imported & files.keys() for name, imported in graph.items()}


@pytest.mark.parametrize("package", FOLDERS)
def test_imports_form_no_cycle(package):
    graph = import_graph(package, FOLDERS[package])
    assert any(graph.values())
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "import package.first",
        "from . import first",
        "def later():\n    from .first import name",
        "if TYPE_CHECKING:\n    from package.first import Name",
    ],
)
def test_a_hidden_cycle_is_found(source, tmp_path):
    (tmp_path / "first.py").write_text("from package.second import name")
    (tmp_path / "second.py").write_text(source)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph("package", tmp_path)).prepare()
