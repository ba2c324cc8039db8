"""Runs, ResNet-50 → MobileNetV3-small at 128 px, each validated after every epoch."""

from collections.abc import Iterator
from functools import partial

import torch

import workbench as wb
from benchmarks.machine import empty_cache
from benchmarks.speed import peers
from benchmarks.speed.bench import MOBILENET, RESNET50, Row, faster, flowers, network, race, seconds
from tests.toys import weights
from workbench.distill import worker
from workbench.files import cache_folder

EPOCHS, SIZE = 2, 128
RECIPE = wb.Recipe(epochs=EPOCHS, learning_rate=2e-4)


def _ready(folder: object) -> wb.Study:
    """Measured, and with the control in the cache. The worker is new, and has decoded nothing."""
    teacher, student = (wb.load_model(network(name), size=SIZE) for name in (RESNET50, MOBILENET))
    study = wb.Study(folder, teacher, student, runs=cache_folder() / "runs")
    study.distill(RECIPE.but(soft_weight=0, task_weight=1))
    worker.executor().shutdown()
    worker.warm_up().result()
    return study


def runs(repeats: int) -> Iterator[Row]:
    """Each is timed once. The peers keep nothing, so eight runs cost them eight times one."""
    with flowers(train=800, val=100) as folder:
        train, val = (
            peers.photos(folder / split, network(MOBILENET), SIZE, split == "train")
            for split in ("train", "val")
        )
        theirs = race(
            {
                name: lambda run=run: partial(
                    run, network(RESNET50), network(MOBILENET), train, val, EPOCHS
                )
                for name, run in (
                    ("timm", peers.timm_run),
                    ("torchdistill", peers.torchdistill_run),
                )
            },
            1,
        )
        with empty_cache():
            study = _ready(folder)
            first = seconds(partial(study.distill, RECIPE))
            later = seconds(partial(study.distill, RECIPE.but(temperature=2)))
            study.distill(RECIPE)
            uncached, _, cached = study.stored_runs()[-3:]
            assert uncached.folder.record().control_was_reused
            torch.testing.assert_close(weights(cached), weights(uncached), rtol=0, atol=0)
        with empty_cache():
            study = _ready(folder)
            hints = [[], study.suggested_recipe().hints]
            sweep = seconds(
                partial(study.sweep, RECIPE.varied(temperature=[1, 2, 4, 8], hints=hints))
            )
    for place, (peer, time) in enumerate(theirs.items()):
        yield faster("" if place else "first run", first, peer, time, 1)
    best = min(theirs.values())
    yield faster(
        "a later run, with the same weights as without the cache", later, "the quicker", best, 5
    )
    yield faster(
        "a first sweep of eight recipes, four with a hint", sweep, "eight of its runs", 8 * best, 3
    )
