"""The studies that the training benchmarks share."""

from collections.abc import Sequence
from pathlib import Path

import workbench as wb
from tests.toys import SHARED
from workbench.distill.suggestion import completed
from workbench.distill.sweeps import Sweep

NAMES = ["demo", "flowers", "beans"]
TEACHERS = {
    "flowers": ("resnet50.a1_in1k", 128),
    "beans": ("vit_tiny_patch16_224.augreg_in21k_ft_in1k", 224),
}


def student() -> object:
    return wb.load_model("mobilenetv3_small_100.lamb_in1k", size=128)


def study_called(name: str, runs: Path) -> wb.Study:
    if name == "demo":
        return wb.demo(runs=runs / name)
    teacher, size = TEACHERS[name]
    return wb.Study(SHARED / name, wb.load_model(teacher, size=size), student(), runs=runs / name)


def trained(study: wb.Study, recipes: Sequence[wb.Recipe], seeds: Sequence[int]) -> Sweep:
    """A sweep that takes from the study's folder whatever runs have finished before."""
    groups = [completed(study.evidence, recipe).varied(seed=seeds) for recipe in recipes]

    def finished() -> dict[str, wb.Run]:
        return {repr(run.recipe): run for run in study.stored_runs() if run.state == "finished"}

    done = finished()
    if missing := [one for group in groups for one in group if repr(one) not in done]:
        study.sweep(missing)
    done = finished()
    return Sweep([[done[repr(one)] for one in group] for group in groups])
