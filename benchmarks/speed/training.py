"""Runs, ResNet-50 → MobileNetV3-small at 128 px, each validated after every epoch."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import torch

import workbench as wb
from benchmarks.machine import empty_cache
from benchmarks.speed import peers
from benchmarks.speed.bench import MOBILENET, RESNET50, Row, faster, flowers, network, seconds
from tests.toys import weights
from workbench.distill import worker
from workbench.files import cache_folder

EPOCHS, SIZE = 2, 128
RECIPE = wb.Recipe(epochs=EPOCHS, learning_rate=2e-4)


def _new_worker() -> None:
    worker.executor().shutdown()
    worker.warm_up().result()


def _ready(folder: Path) -> wb.Study:
    """Measured, and with the control in the cache. The worker is new, and has decoded nothing."""
    teacher, student = (wb.load_model(network(name), size=SIZE) for name in (RESNET50, MOBILENET))
    study = wb.Study(folder, teacher, student, runs=cache_folder() / "runs")
    study.distill(RECIPE.but(soft_weight=0, task_weight=1))
    _new_worker()
    return study


def _peer_seconds(run: Callable, folder: Path) -> float:
    teacher, student = network(RESNET50), network(MOBILENET)
    sets = (peers.photos(folder / one, student, SIZE, one == "train") for one in ("train", "val"))
    return seconds(partial(run, teacher, student, *sets, EPOCHS))


def runs(repeats: int) -> Iterator[Row]:
    """The peers run in our worker, with its allocator. They keep nothing between runs."""
    with flowers(train=800, val=100) as folder:
        theirs = {
            name: worker.executor().submit(_peer_seconds, run, folder).result()
            for name, run in (("timm", peers.timm_run), ("torchdistill", peers.torchdistill_run))
        }
        with empty_cache():
            study = _ready(folder)
            first = seconds(partial(study.distill, RECIPE))
            others = RECIPE.varied(temperature=range(5, 5 + repeats))
            later = median(seconds(partial(study.distill, one)) for one in others)
            _new_worker()
            anew = seconds(partial(study.distill, RECIPE))
            _, uncached, *_, cached = study.stored_runs()
            assert uncached.folder.record().control_was_reused
            torch.testing.assert_close(weights(cached), weights(uncached), rtol=0, atol=0)
        with empty_cache():
            study = _ready(folder)
            recipes = RECIPE.varied(
                temperature=[1, 2, 4, 8], hints=[[], study.suggested_recipe().hints]
            )
            sweep = seconds(partial(study.sweep, recipes))
    for place, (peer, time) in enumerate(theirs.items()):
        yield faster("" if place else "first run", first, peer, time, 1)
    best = min(theirs.values())
    yield faster("a later run", later, "the quicker of them", best, 5)
    yield faster("one in a new kernel, with equal weights", anew, "the same", best, 5)
    yield faster("a first sweep of eight, four with a hint", sweep, "eight runs", 8 * best, 3)
