"""Runs a notebook in a real kernel, each exercise first as it stands and then as it is solved."""

import os
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
NOTEBOOKS = ROOT / "notebooks"
NAMES = sorted(
    path.relative_to(NOTEBOOKS).with_suffix("").as_posix()
    for pattern in ("*.ipynb", "[!.]*/*.ipynb")
    for path in NOTEBOOKS.glob(pattern)
)
SOLUTION = re.compile(r"<summary>Solution</summary>\s*```python\n(.*?)```", re.DOTALL)


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)


def run(name, folder, claims="", first="", edits=()):
    """Gives its code cells. `claims` is a function in claims.py, which gets their variables."""
    notebook, sources = read(name), [first]
    for cell in notebook.cells:
        sources += [cell.source] if cell.cell_type == "code" else SOLUTION.findall(cell.source)
    for old, new in edits:
        assert any(old in source for source in sources), old
        sources = [source.replace(old, new) for source in sources]
    if claims:
        sources.append(f"from tests.notebooks.claims import {claims}\n{claims}(**globals())")
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources if source]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    client = NotebookClient(notebook, timeout=900, store_widget_state=True)
    client.execute(cwd=str(folder), env=os.environ | {"PYTHONPATH": path})
    states = notebook.metadata.get("widgets", {}).values()
    banners = [
        value
        for state in states
        for widget in state["state"].values()
        if 'class="wb-error"' in (value := str(widget["state"].get("value")))
    ]
    assert banners == []
    warnings = [out.text for cell in notebook.cells for out in cell.outputs if "text" in out]
    assert not [text for text in warnings if "Warning" in text or "Traceback" in text]
    return notebook.cells


def replies(cells, call):
    """What each cell that makes this call answered: its kind, and its headline."""
    pages = [cell.outputs[-1].data["text/html"] for cell in cells if call in cell.source]
    return [re.search(r'"wb-reply wb-(\w+)">\s*<b>(.*?)</b>', page).groups() for page in pages]
