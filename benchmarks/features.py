"""Every other feature, through each interface: python -m benchmarks.features

ViT-tiny → ConvNeXt-atto at 128 px, on few and on many flowers. Each interface starts from an empty
cache and does the steps in order, so a step pays only for what the earlier ones left unmeasured.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import tomli_w

import workbench as wb
from benchmarks.machine import describe_machine, empty_cache
from benchmarks.speed.bench import CONVNEXT, VIT, flowers, seconds
from tests.test_panels import banner, control, opened, tab
from workbench.distill import worker
from workbench.distill.hints import HINT_METHODS
from workbench.measure.attribution import METHODS
from workbench.progress import reporting_to

SIZES = {"few": {"train": 100, "val": 50}, "many": {"train": 1000, "val": 500}}
RECIPE = wb.Recipe(epochs=1)
Steps = Iterator[tuple[str, Callable[[], object]]]


def in_python() -> Steps:
    made = []
    yield "load, fit two heads", lambda: made.append(wb.load_study("study.toml"))
    (study,) = made
    yield "measure and diagnose", study.diagnose
    for method in METHODS:
        yield f"heatmap: {method}", partial(study.plot.heatmaps, [1], method=method)
    yield "heatmap checks", study.heatmap_checks
    yield "report", partial(study.report, "audit.html")
    yield "latencies", study.tradeoff
    yield "int8", study.quantised
    worker.warm_up().result()
    yield "one epoch, with its control", partial(study.distill, RECIPE)
    yield "export", partial(study.export, "student.onnx")
    (hint,) = study.suggested_recipe().hints
    for method in HINT_METHODS if len(study.images) < 100 else ():
        yield (
            f"one epoch, hint: {method}",
            partial(study.distill, RECIPE.but(hints=hint.but(method=method))),
        )


def in_widgets() -> Steps:
    """The kernel's part, from the touch until the panel holds the result."""
    study, shown = wb.load_study("study.toml"), []
    yield "measure and diagnose", lambda: shown.append(opened(study))
    panel = tab(shown[0], "Heatmaps")
    for method in METHODS[1:] + METHODS[:1]:
        yield f"heatmap: {method}", partial(setattr, control(panel, "Method"), "value", method)
    yield "heatmap checks", control(panel, "Check whether these maps can be trusted").click
    yield "report", control(tab(shown[0], "Report"), "Write the report").click
    yield "latencies", partial(tab, shown[0], "Deploy")
    panel = shown[0].panels["Deploy"]
    yield "int8", control(panel, "Quantise the student, and score it").click
    yield "export", control(panel, "Export").click
    assert not any(banner(one) for one in shown[0].panels.values() if one.widget.children)


def in_commands() -> Steps:
    """Each includes starting Python. The first fits the heads, and the report checks the maps."""

    def command(*arguments: object) -> Callable[[], object]:
        line = [sys.executable, "-m", "workbench", *map(str, arguments), "--study", "study.toml"]
        return partial(subprocess.run, line, check=True, capture_output=True)

    RECIPE.save("recipe.toml")
    yield "measure and diagnose", command("diagnose")
    yield "report", command("report", "audit.html")
    yield "verify", command("verify", "audit.html")
    yield "one epoch, with its control", command("distill", "recipe.toml")
    yield "export", command("export", next(Path("runs").iterdir()), "student.onnx")


def main(wanted: list[str]) -> None:
    found: dict[str, dict[str, float]] = {}
    interfaces = {"Python": in_python, "widgets": in_widgets, "command": in_commands}
    for interface, steps in interfaces.items():
        for size, counts in SIZES.items():
            if wanted and not {interface, size} <= set(wanted):
                continue
            with (
                flowers(**counts) as photos,
                tempfile.TemporaryDirectory() as folder,
                contextlib.chdir(folder),
                empty_cache(),
                reporting_to(lambda task, share: None),
            ):
                teacher, student = ({"model": name, "size": 128} for name in (VIT, CONVNEXT))
                study = {"data": {"source": str(photos)}, "teachers": {"vit": teacher}}
                Path("study.toml").write_text(tomli_w.dumps(study | {"student": student}), "utf-8")
                found[f"{interface}, {size}"] = {name: seconds(work) for name, work in steps()}
    table = pd.DataFrame(found)
    print(f"{describe_machine()}\n\n| seconds | {' | '.join(table)} |")
    print("| --- " * (len(table.columns) + 1) + "|")
    for name, row in table.iterrows():
        cells = (
            "" if pd.isna(one) else f"{one:.{0 if one >= 10 else 1 if one >= 1 else 2}f}"
            for one in row
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
