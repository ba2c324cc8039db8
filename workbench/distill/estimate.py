"""How long runs will take, from a few timed batches on this machine."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from workbench.cache import Arrays
from workbench.data.views import Pictures, as_batch, cut_out, training_view
from workbench.distill.batches import VIEW_SETTINGS, Stream
from workbench.distill.control import control_key, planned_course
from workbench.distill.job import materials_for, plan_of
from workbench.distill.recipe import Recipe
from workbench.distill.teaching import Teaching
from workbench.measure.evidence import Evidence
from workbench.measure.passes import observe_frozen
from workbench.measure.tallies import unfrozen
from workbench.models.classifier import Classifier
from workbench.models.devices import mixed_precision
from workbench.names import STUDENT

SET_UP_SECONDS = 2.0
STEP_SECONDS = 0.003
"""The losses, the optimiser and the bookkeeping."""


def seconds_for(evidence: Evidence, recipes: Sequence[Recipe]) -> float:
    """For all their epochs. Teachers' outputs and controls that will be reused cost nothing."""
    plans = [plan_of(evidence, recipe) for recipe in recipes]
    materials, data = materials_for(evidence, plans), evidence.data
    student, total, paid = _speeds(evidence, STUDENT), 0.0, set()
    for plan in plans:
        recipe, stream = plan.recipe, Stream(materials, plan.recipe)
        images, teaching = len(data.train) * recipe.epochs, Teaching(materials, plan)
        scored = len(data.val) * (recipe.epochs + 1) + len(data.test)
        learning = images * student["step"] + scored * (student["view"] + student["forward"])
        learning += recipe.epochs * stream.steps_per_epoch() * STEP_SECONDS
        total += SET_UP_SECONDS + learning + images * student["view"] * (2 if recipe.mixup else 1)
        total += images * student["step"] if recipe.attack else 0

        control = control_key(stream, planned_course(stream))
        if repr(control) not in paid and not materials.cache.has(control):
            total += learning
        paid.add(repr(control))
        *_, last = stream.epoch(recipe.epochs)
        for name in recipe.teachers if recipe.uses_teachers else ():
            views = name + recipe.model_dump_json(
                include=VIEW_SETTINGS | {"epochs", "teacher_views"}
            )
            if not (teaching.has(name, last) or (views in paid and teaching.keeps_all)):
                teacher = _speeds(evidence, name)
                total += images * recipe.teacher_views * (teacher["forward"] + teacher["view"])
            paid.add(views)
    return float(total)


def _speeds(evidence: Evidence, name: str) -> Arrays:
    """Seconds per image: to make a `view`, for a `forward` pass, and for a training `step`."""

    def measure() -> Arrays:
        classifier = evidence.model(name)
        samples = evidence.data.train[: max(2, min(32, classifier.batch_size))]
        own, pictures = classifier.preprocessing, Pictures(2**30)

        def view() -> torch.Tensor:
            views = [training_view(sample, own, 0, 0, 0.8, True) for sample in samples]
            return as_batch(cut_out(samples, views, own, pictures), views, own)

        inputs = view()
        work: dict[str, Callable[[], object]] = {
            "view": view,
            "forward": lambda: observe_frozen(classifier, inputs).logits.cpu(),
        }
        if name == STUDENT:
            learner = Classifier(name, classifier.model)
            work["step"] = lambda: _step(learner, inputs)
        with torch.random.fork_rng(devices=[]), mixed_precision(classifier.device):
            return {key: np.array(_timed(action) / len(samples)) for key, action in work.items()}

    return evidence.remember("speeds", [name], None, measure, disk=False)


def _step(learner: Classifier, inputs: torch.Tensor) -> None:
    with unfrozen(learner.network.train()) as parameters:
        torch.autograd.grad(learner(inputs).sum(), parameters, materialize_grads=True)[0].cpu()


def _timed(action: Callable[[], object]) -> float:
    """The better of two, since the first also sets things up."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


def spoken(seconds: float) -> str:
    if seconds < 100:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
