"""The wheel, used from outside the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest

from tests.browser.jupyterlab import serving

ROOT = Path(__file__).parents[1]


def test_the_wheel_carries_the_demo_the_notebooks_and_the_widgets(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("distillation_workbench-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    installed = {"PYTHONPATH": str(tmp_path / "site")}
    program = (
        f"import sys; sys.path.insert(0, {installed['PYTHONPATH']!r}); import workbench as wb;"
        "from workbench.files import bundled; print(bundled('assets'));"
        "wb.demo().panel().frame()"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, encoding="utf-8"
    ).stdout
    assert printed.strip() == str(tmp_path / "site/workbench/assets")
    with serving(tmp_path, env=installed) as server:
        listed = json.load(server.request("/api/contents"))["content"]
    assert sorted(entry["name"] for entry in listed) == sorted(
        path.name for path in ROOT.glob("notebooks/*.ipynb")
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)
