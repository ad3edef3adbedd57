"""The import rules between the package's folders, which CONTRIBUTING.md describes."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import hcc_datasets

PACKAGE = Path(hcc_datasets.__file__).parent
# The modules at the top of the package. Every room but `model` may import them.
SHARED = {path.stem for path in PACKAGE.glob("[!_]*.py")}
BELOW_COLUMNS = {"traces", "layouts", "answer_first", "grading", "model", "diagnostics"}
BELOW_CORPUS = BELOW_COLUMNS | {"columns", "sources", "labelling"}
MAY_IMPORT = {
    "traces": set(),
    "layouts": {"traces"},
    "answer_first": {"traces"},
    "grading": {"traces"},
    "model": set(),
    "diagnostics": {"model", "traces"},
    "columns": BELOW_COLUMNS,
    "sources": {"traces", "layouts"},
    "labelling": {"traces", "layouts", "sources"},
    "corpus": BELOW_CORPUS,
    "report": BELOW_CORPUS | {"corpus"},
    "training": BELOW_CORPUS,
    "experiments": BELOW_CORPUS | {"corpus", "report", "training"},
    "cli": BELOW_CORPUS | {"corpus", "report", "training", "experiments"},
}
WITHOUT_TORCH = ("traces", "layouts", "answer_first", "grading", "sources", "labelling")


def imported(path):
    """Return the first name after `hcc_datasets.` in each of the file's imports, also those inside functions."""
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level or (node.level == 1 and path.parent.name == "model"), path
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("hcc_datasets.")} - {"__version__"}


def test_every_room_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("room", MAY_IMPORT)
def test_a_room_imports_only_what_it_may(room):
    # `HCCModel.cut` imports the package by its name, and only when it is called.
    allowed = set() if room == "model" else MAY_IMPORT[room] | SHARED | {room}
    found = {str(path): imported(path) - allowed for path in (PACKAGE / room).rglob("*.py")}
    assert {name: rooms for name, rooms in found.items() if rooms} == {}


def test_shared_modules_import_no_room():
    assert set().union(*(imported(PACKAGE / f"{name}.py") for name in SHARED - {"torchless"})) <= SHARED


def test_the_text_rooms_and_the_command_load_no_torch():
    paths = [path for room in (*WITHOUT_TORCH, "cli") for path in (PACKAGE / room).rglob("*.py")]
    modules = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths]
    code = f"import sys, {', '.join(modules)}; from hcc_datasets import afr, segment; "
    code += "batch = {'question': ['Q'], 'response': ['A. B.</think>5']}; afr(batch); segment(batch); "
    code += "print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_no_private_function_of_torch_is_called():
    trees = [ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")]
    used = {ast.unparse(node) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    assert [name for name in used if name.startswith("torch.") and "._" in name] == []


def test_the_model_imports_every_module_that_a_saved_cutter_needs():
    folder = Path(__file__).parent.parent / "hcc_datasets/model"
    source = (folder / "modeling_hcc.py").read_text()
    assert {path.stem for path in folder.glob("*.py") if f"from .{path.stem} " not in source} == {
        "__init__",
        "modeling_hcc",
    }
