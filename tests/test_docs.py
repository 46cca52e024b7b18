"""Every `sh` and `python` block of the manual runs, page by page, in a scratch folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kferry.pipeline.cli import main
from kferry.pipeline.cli.running import COMMANDS
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    steps = [
        code if language == "python" else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)"
        for language, code in BLOCK.findall(page.read_text())
    ]
    (tmp_path / "page.py").write_text("\n".join(steps))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    targets = {}
    for page in PAGES:
        links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
        targets[page] = {(page.parent / link).resolve() for link in links}
        assert [path for path in targets[page] if not path.exists()] == []
    assert set(PAGES[1:]) <= targets[PAGES[0]]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_names_every_option(command, capsys):
    assert main([command, "--help"]) == 0
    text, manual = capsys.readouterr().out, "".join(page.read_text() for page in PAGES)
    assert re.search(rf"Examples?:\s+kferry {command} ", text)
    assert [option for option in re.findall(r"--[a-z][a-z-]+[a-z]\b(?!-)", text) if option not in manual] == []
