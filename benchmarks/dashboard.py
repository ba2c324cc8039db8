"""Time the demo in real JupyterLab, from an empty cache: python -m benchmarks.dashboard"""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import typer
from playwright.sync_api import expect

from benchmarks.machine import describe_machine, empty_cache
from tests.browser.jupyterlab import READY, Notebook, browsing, serving


def visit(figures: dict[str, list[float]]) -> None:
    @contextmanager
    def timed(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        figures.setdefault(f"{name} (s)", []).append(time.perf_counter() - began)

    with (
        tempfile.TemporaryDirectory() as home,
        empty_cache(),
        serving(Path(home)) as server,
        browsing() as page,
    ):
        notebook = Notebook(page, server, "01-start-here.ipynb")
        with timed("run the cell → Overview painted, imports included"):
            notebook.run(1)
            notebook.find(READY["Overview"]).wait_for()
            notebook.find(".js-plotly-plot .heatmaplayer").wait_for()
        with timed("from there → every finding"):
            notebook.find("summary:has-text('could not be checked')").wait_for()
        for title, ready in list(READY.items())[1:]:
            with timed(f"first opening of {title}"):
                notebook.open_tab(title, ready)
        notebook.open_tab("Distil", READY["Distil"])
        with timed("Start → result beside its control"):
            notebook.press("Start")
            expect(notebook.find(".wb-gallery img")).to_have_count(12)
        gain = re.search(r"([+-][\d.]+) points", notebook.find(".wb-verdict").inner_text())
        figures.setdefault("gain over the control (points)", []).append(float(gain[1]))


def main(repeats: int = 3) -> None:
    figures: dict[str, list[float]] = {}
    for _ in range(repeats):
        visit(figures)
    print(f"{describe_machine()}\n\n| | median | worst |\n| --- | --- | --- |")
    for name, values in figures.items():
        worst = min(values) if "gain" in name else max(values)
        print(f"| {name} | {median(values):.1f} | {worst:.1f} |")


if __name__ == "__main__":
    typer.run(main)
