"""The layering that docs/architecture.md describes, and the packaging that follows from it."""

import ast
import configparser
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EVERYWHERE = {"errors", "garbage", "text", "network", "__version__"}
MAY_IMPORT = {
    "network": set(),
    "parsers": set(),
    "backends": set(),
    "optimizer": {"backends"},
    "runtime": {"backends", "optimizer", "parsers"},
    "tensor_io": {"parsers"},
    "tasks": {"parsers", "runtime", "tensor_io"},
    "profiling": {"backends", "optimizer", "parsers", "runtime", "tasks", "tensor_io"},
    "reports": {"backends", "parsers", "profiling", "runtime", "tensor_io"},
    "cli": {"backends", "parsers", "profiling", "reports", "runtime", "tasks", "tensor_io"},
}
OPENCL_MAY_IMPORT = {
    "driver": set(),
    "ir": set(),
    "lowering": {"ir"},
    "fusion": {"ir"},
    "codegen": {"ir"},
    "execution": {"codegen", "driver", "ir"},
    "targets": {"backend", "codegen", "driver", "execution", "fusion", "ir"},
}


def folder_of(package):
    return ROOT / package if (ROOT / package).is_dir() else ROOT / "armnn_cli" / package


def imported(folder, parent):
    """The parts of `parent` that the folder's modules import, inside functions too."""
    names = set()
    for node in (node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {name.removeprefix(parent).split(".")[0] for name in names if name.startswith(parent)}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    assert imported(folder_of(package), "armnn_cli.") <= {package, *EVERYWHERE, *MAY_IMPORT[package]}


@pytest.mark.parametrize("package", OPENCL_MAY_IMPORT)
def test_imports_run_one_way_in_the_opencl_backend(package):
    found = imported(ROOT / "backends" / "opencl" / package, "armnn_cli.backends.opencl.")
    assert found <= {package, *OPENCL_MAY_IMPORT[package]}


def test_each_public_class_has_a_name_of_its_own():
    paths = [path for top in ("armnn_cli", "backends", "parsers") for path in (ROOT / top).rglob("*.py")]
    statements = [node for path in paths for node in ast.parse(path.read_text()).body]
    names = Counter(node.name for node in statements if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_every_package_is_installed():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    folders = [
        path.parent
        for top in ("armnn_cli", "backends", "parsers")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    names = {
        ".".join(folder.relative_to(ROOT).parts).removeprefix("armnn_cli").lstrip(".") for folder in folders
    }
    assert set(settings["options"]["packages"].split()) == {f"armnn_cli.{name}".rstrip(".") for name in names}
