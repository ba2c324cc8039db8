"""`workbench doctor`, on a sound installation and on broken ones."""

import json
import os
import subprocess
import sys

from workbench import doctor


def test_a_sound_installation(command, tmp_path):
    printed = command("doctor")
    assert printed.count("ok   ") == len(doctor.CHECKS) and "All is well" in printed
    assert list(tmp_path.iterdir()) == []


def faults(monkeypatch):
    monkeypatch.delitem(doctor.CHECKS, "a small study")
    return {one.subject: one.text for one in doctor.examine() if not one.is_fine}


def test_missing_and_old_packages(monkeypatch):
    wanted = ["numpy>=99", "pandas>=1", "no-such-package", "nor-this; extra == 'dev'"]
    monkeypatch.setattr(doctor.metadata, "requires", lambda _: wanted)
    assert faults(monkeypatch)["packages"].endswith('install "numpy>=99" "no-such-package"')


def test_another_pythons_kernel_a_disabled_extension_and_a_cache_that_is_a_file(
    monkeypatch, tmp_path
):
    files = {
        "data/kernels/python3/kernel.json": {
            "argv": [str(tmp_path / "python")],
            "display_name": "",
        },
        "config/labconfig/page_config.json": {"disabledExtensions": {"anywidget": True}},
        "cache": {},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content), encoding="utf-8")
    places = {"JUPYTER_PATH": "data", "JUPYTER_CONFIG_PATH": "config", "WORKBENCH_CACHE": "cache"}
    for variable, name in places.items():
        monkeypatch.setenv(variable, str(tmp_path / name))
    found = faults(monkeypatch)
    assert set(found) == {"kernel", "JupyterLab", "cache"}
    assert "labextension enable anywidget" in found["JupyterLab"]
    assert "another Python" in found["kernel"] and "WORKBENCH_CACHE" in found["cache"]


def test_it_still_runs_when_torch_does_not(tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('libtorch is missing')", encoding="utf-8")
    ended = subprocess.run(
        [sys.executable, "-m", "workbench", "doctor"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
    )
    assert (ended.returncode, ended.stderr) == (1, "")
    assert "FIX  PyTorch: OSError: libtorch is missing. Install a matching pair" in ended.stdout
    assert ended.stdout.endswith("2 to fix.\n")
