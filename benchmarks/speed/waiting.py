"""What a person waits for: a new kernel, the first heatmaps, a slider, the command's help."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.machine import empty_cache
from benchmarks.speed.bench import MOBILENET, RESNET18, RESNET50, Row, flowers, seconds, under
from tests.browser.jupyterlab import READY, Notebook, browsing, serving

REOPEN = """
import time, timm, workbench as wb
import workbench.panels.dashboard, workbench.study
began = time.perf_counter()
study = wb.Study({folder!r}, *(wb.load_model(name, size=128) for name in {names!r}))
study.layer_similarity(), study.heatmap_agreement(), study.gradient_variance()
dashboard = study.panel()
dashboard.frame(), dashboard.fill()
print(time.perf_counter() - began)
study.diagnose()
"""
NEW_STUDY = """
import workbench as wb
from benchmarks.speed.bench import network
models = [network(name) for name in {names!r}]
"""


def reopening(repeats: int) -> Iterator[Row]:
    """It loads both models by name, takes their heads from the cache, and draws the Overview."""
    with flowers(train=200, val=300) as folder, empty_cache():
        script = REOPEN.format(folder=str(folder), names=(RESNET50, MOBILENET))
        _, *times = (
            float(
                subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
            )
            for _ in range(repeats + 1)
        )
    yield under("reopening a measured study in a new process, after imports", median(times), "s", 2)
    command = [sys.executable, "-m", "workbench", "--help"]
    times = [seconds(lambda: subprocess.check_output(command)) for _ in range(repeats)]
    yield under("`workbench --help`", median(times), "s", 0.5)


def first_heatmaps(repeats: int) -> Iterator[Row]:
    """In JupyterLab, ResNet-50 → ResNet-18 at 224 px, from running the cell that shows it."""
    times = []
    for _ in range(repeats):
        with (
            flowers(val=300) as folder,
            tempfile.TemporaryDirectory() as home,
            empty_cache(),
            serving(Path(home), env={"PYTHONPATH": str(Path.cwd())}) as server,
            browsing() as page,
        ):
            models = NEW_STUDY.format(names=(RESNET50, RESNET18))
            cells = [f"{models}study = wb.Study({str(folder)!r}, *models)\nprint('ready')", "study"]
            notebook = Notebook(page, server, cells=cells)
            notebook.run(0)
            notebook.output(0).get_by_text("ready", exact=True).wait_for()
            began = time.perf_counter()
            notebook.run(1)
            notebook.find(READY["Heatmaps"]).first.wait_for()
            times.append(time.perf_counter() - began)
    yield under("first heatmaps of a new study, painted", median(times), "s", 3)
