"""The folders are the architecture. Imports inside functions, and those for the type checker, count like any other."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name

import pytest

from tests.conftest import PENGUINS, ROOT

LAYERS = ("model", "engine", "exporters", "tables", "scorers", "clustering", "reporting", "pipeline")
"""Each imports only from those before it."""


def module_name(path):
    return ".".join(["kferry", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")


FILES = {module_name(path): path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}
PACKAGES = {name for name, path in FILES.items() if path.name == "__init__.py"}


def imports(module):
    """The full name of each thing that `module` imports."""
    package = module if module in PACKAGES else module.rpartition(".")[0]
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{each.name}" for each in node.names)


IMPORTS = [(module, name) for module in FILES for name in imports(module)]
OWN_IMPORTS = [(module, name) for module, name in IMPORTS if name.startswith("kferry.")]


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def member(name, package):
    """The file or sub-package of `package` that holds `name`."""
    child = ".".join(name.split(".")[: package.count(".") + 2])
    return child if child in FILES else package


def test_every_folder_of_source_is_a_package_in_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == {*LAYERS, "api", "tests", "benchmarks"}
    assert {name.rpartition(".")[0] for name in FILES} == {*PACKAGES, "kferry"}
    assert {path.parent.name for path in ROOT.glob("tests/*/__init__.py")} >= set(LAYERS)


def test_a_layer_imports_only_from_those_before_it():
    def level(name):
        return LAYERS.index(name.split(".")[1])

    assert [(module, name) for module, name in OWN_IMPORTS if level(name) > level(module)] == []


@pytest.mark.parametrize("package", sorted(PACKAGES))
def test_no_cycle_among_the_members_of_a_package(package):
    needs = defaultdict(set)
    for module, name in OWN_IMPORTS:
        if is_within(module, package) and is_within(name, package) and member(module, package) != member(name, package):
            needs[member(module, package)].add(member(name, package))
    TopologicalSorter(needs).prepare()  # Raises CycleError, with the cycle.


@pytest.mark.parametrize("package", sorted(PACKAGES))
def test_others_use_only_the_public_names_of_a_package(package):
    loaded = import_module(package)
    outsiders = [name for module, name in OWN_IMPORTS if is_within(name, package) and not is_within(module, package)]
    used = {name.split(".")[package.count(".") + 1] for name in outsiders if name != package}
    assert used <= set(loaded.__all__)
    assert all(hasattr(loaded, name) for name in loaded.__all__)


def test_no_private_name_leaves_its_file():
    assert [(module, name) for module, name in OWN_IMPORTS if "._" in name] == []


def test_libraries_stay_in_their_places():
    def users(*libraries):
        return {module.split(".")[1] for module, name in IMPORTS if name.split(".")[0] in libraries}

    assert users("numba", "llvmlite") == {"engine"}
    assert {name.split(".")[1] for name, path in FILES.items() if ".ctypes" in path.read_text("utf-8")} == {"engine"}
    assert users("sklearn2pmml", "jpmml_evaluator") == set()  # They are AGPL.


def test_a_public_name_means_one_thing():
    homes = defaultdict(set)
    for package in PACKAGES:
        for name in (loaded := import_module(package)).__all__:
            if name[0].isupper():
                homes[name].add(id(getattr(loaded, name)))
    assert [name for name, found in homes.items() if len(found) > 1] == []


def test_only_the_command_line_spells_a_flag():
    """Elsewhere a message uses `option`, unless it quotes a whole command."""
    spelled = [
        (module, node.value)
        for module, tree in TREES.items()
        if not is_within(module, "kferry.pipeline.cli")
        for parent in ast.walk(tree)
        if not isinstance(parent, ast.Expr)
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.Constant) and re.search("--[a-z]{2}", re.sub("`.*?`", "", str(node.value)))
    ]
    assert spelled == []


def loaded_by(script, *arguments):
    command = [sys.executable, "-c", f"import sys\n{script}\nprint(*sys.modules)", *arguments]
    return set(subprocess.check_output(command, text=True).split())


HEAVY = {"numba", "sklearn", "scipy", "pandas", "pyarrow", "pyspark", "onnx", "lxml", "jinja2"}
RUN_COMMAND = "from kferry.pipeline.cli import main; assert main(sys.argv[1:]) == 0"


def test_importing_kferry_loads_no_library():
    assert not loaded_by("import kferry; kferry.__version__") & {*HEAVY, "numpy", "polars", "typer"}


def test_help_loads_no_heavy_library():
    assert not loaded_by(RUN_COMMAND, "--help") & HEAVY


def test_a_small_scoring_job_loads_no_heavy_library(tmp_path):
    import kferry

    kferry.train(PENGUINS, no_report=True, out=tmp_path)
    rows = ROOT / "examples" / "new_penguins.csv"
    loaded = loaded_by(RUN_COMMAND, "score", tmp_path / "model.pfa", rows, "--out", tmp_path / "out.csv")
    assert "polars" in loaded
    assert not loaded & HEAVY


def test_writing_a_model_with_its_expected_answers_loads_no_numba(tmp_path):
    model = ROOT / "tests" / "formats" / "v1" / "mixed" / "model.pfa"
    assert loaded_by(RUN_COMMAND, "convert", model, "--out", tmp_path / "model.pmml") & HEAVY == {"lxml"}
