"""`workbench lab`: a working folder of notebooks, and a private JupyterLab on it."""

import os
import re
import secrets
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import nbformat

from workbench.files import bundled, digest, write_if_absent


def copy_notebooks(folder: Path) -> Path:
    """Copy those that are not there yet, and give the first."""
    source = bundled("notebooks")
    notebooks = [*sorted(source.glob("*.ipynb")), *source.glob("[!.]*/*.ipynb")]
    for notebook in notebooks:
        write_if_absent(folder / notebook.relative_to(source), notebook.read_bytes())
    return folder / notebooks[0].name


def save_study(folder: Path, name: str, toml: str) -> Path:
    """Under the first free name, unless the same study is already there."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-") or "study"
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.toml" for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == toml.encode())
    write_if_absent(path, toml.encode())
    return path


def study_notebook(folder: Path, study_file: Path, trust: Sequence[str]) -> Path:
    """A notebook that opens the study file. One that is already there is left as it is."""
    is_beside = study_file.parent == folder
    arguments = [repr(study_file.name if is_beside else study_file.as_posix())]
    arguments += [f"trust={list(trust)!r}"] if trust else []
    cells = [
        nbformat.v4.new_markdown_cell(
            "# Your study\n\nRun the cell below. The first time, it measures every model; "
            "after that the results come from the cache."
        ),
        nbformat.v4.new_code_cell(
            f"import workbench as wb\n\nstudy = wb.load_study({', '.join(arguments)})\nstudy"
        ),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    distinct = "" if is_beside else f"-{digest(str(study_file))[:6]}"
    path = folder / f"{study_file.stem}{distinct}.ipynb"
    write_if_absent(path, nbformat.writes(notebook).encode())
    return path


def serve(notebook: Path, options: Sequence[str], importable: Path | None) -> None:
    """Loopback and a fresh token are given as arguments, so no configuration file can undo them."""
    from jupyterlab.labapp import LabApp

    if importable:
        os.environ["PYTHONPATH"] = os.pathsep.join(
            filter(None, [os.environ.get("PYTHONPATH"), str(importable)])
        )
    token = os.environ.get("JUPYTER_TOKEN") or secrets.token_hex(24)
    arguments = [
        str(notebook),
        "--ServerApp.ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        f"--ServerApp.root_dir={notebook.parent}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        arguments.append("--allow-root")
    LabApp.launch_instance([*arguments, *options])
