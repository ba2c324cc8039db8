"""The wheel, used from outside the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.browser.jupyterlab import serving
from tests.notebooks.running import NAMES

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
        listed = [
            entry["path"]
            for folder in ("", "course", "further-uses")
            for entry in json.load(server.request(f"/api/contents/{folder}"))["content"]
            if entry["type"] == "notebook"
        ]
    assert sorted(listed) == [f"{name}.ipynb" for name in NAMES]
