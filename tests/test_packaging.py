"""A built wheel holds every source file, and works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import PENGUINS, ROOT
from tests.test_architecture import LAYERS


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for package in [*LAYERS, "api"]:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    files = {
        "kferry/" + path.relative_to(source).as_posix().removeprefix("api/")
        for path in source.rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        yield wheel, files


def test_the_wheel_holds_the_packages_and_nothing_else(built):
    wheel, files = built
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files


def test_an_install_with_nowhere_to_cache_still_compiles_and_scores(built, tmp_path):
    built[0].extractall(tmp_path / "site")
    # Plain files in place of the cache folders refuse writes even from root.
    for folder in [tmp_path, *(path for path in (tmp_path / "site").rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    nowhere = str(tmp_path / "__pycache__")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "HOME": nowhere, "XDG_CACHE_HOME": nowhere}
    environment.pop("NUMBA_CACHE_DIR", None)
    script = "import sys, kferry.pipeline.cli as cli; assert '/site/' in cli.__file__; sys.exit(cli.main(sys.argv[1:]))"
    command = [sys.executable, "-c", script, "train", PENGUINS, "--out", "run"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.count("Compiling") == 1
    assert len(list((tmp_path / "run").iterdir())) == 5


def test_an_editor_sees_each_option_of_the_installed_package(built, tmp_path):
    built[0].extractall(tmp_path / "site")
    (tmp_path / "pyrightconfig.json").write_text('{"extraPaths": ["site"], "include": ["use.py"]}')
    (tmp_path / "use.py").write_text(
        "import kferry\n"
        "run = kferry.train('a.csv', k=3, delimiter=';', max_iter=5)\n"
        "print(kferry.score(run, 'a.csv', out='b.csv').rows, kferry.KMeans(3), kferry.__version__)\n"
        "kferry.train('a.csv', delimter=';')\n"
        "kferry.score(run, 'a.csv', 'b.csv', bad_rows='drop')\n"
    )
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    found = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)["generalDiagnostics"]
    assert [(each["range"]["start"]["line"], each["rule"]) for each in found] == [
        (3, "reportCallIssue"),
        (4, "reportArgumentType"),
    ]
