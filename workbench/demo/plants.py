"""How each fault is planted. The clinic benchmark and the demo's cases share these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from workbench.data.samples import Data
from workbench.data.splits import stratified_sample
from workbench.demo import spoiling
from workbench.models.copies import private_copy
from workbench.models.heads import linear_layers
from workbench.models.model import Model


@dataclass(frozen=True)
class Schooling:
    """How a network's training departs from a sound one."""

    role: str = "student"
    seed: int = 0
    steps: float = 1.0
    """As a share of the usual number."""
    images: float = 1.0
    width: float = 1.0
    augment: bool = True
    smoothing: float = 0.0
    killed: float = 0.0
    """The share of units that are made to stop firing."""
    merged: float = 0.0
    """The share of classes that its labels confuse with another."""
    by_teacher: bool = False
    """It learns the teacher's soft labels in place of the true ones."""


@dataclass(frozen=True)
class Setup:
    """The student trains on `data`, and the teachers on the data before it was spoilt."""

    data: Data
    student: Schooling
    teachers: tuple[Schooling, ...]
    student_damage: tuple[Callable[[Model], Model], ...] = ()
    teacher_damage: tuple[Callable[[Model], Model], ...] = ()
    recipe: dict[str, Any] = field(default_factory=dict)
    """If set, the student is then distilled with these changes to the suggested recipe."""

    def schooled(self, **changes: Any) -> "Setup":
        return replace(self, student=replace(self.student, **changes))

    def damaged(self, damage: Callable[..., Model], **settings: Any) -> "Setup":
        return replace(self, student_damage=(*self.student_damage, partial(damage, **settings)))

    def with_teacher(self, **changes: Any) -> "Setup":
        return replace(self, teachers=(replace(self.teachers[0], **changes), *self.teachers[1:]))


def _with_head(model: Model, change: Callable[[torch.Tensor], torch.Tensor]) -> Model:
    network = private_copy(model.network)
    for parameter in list(linear_layers(network).values())[-1].parameters():
        parameter.data = change(parameter.data)
    return replace(model, network=network)


def _reordered(model: Model, moved: int) -> Model:
    return _with_head(model, lambda rows: torch.cat([rows[:moved].roll(1, 0), rows[moved:]]))


def _misread(model: Model, zoom: float = 1.0, **settings: Any) -> Model:
    settings["size"] = tuple(round(zoom * side) for side in model.preprocessing.size)
    return model.revised(preprocessing=model.preprocessing.model_copy(update=settings))


def _with_foreign_statistics(model: Model, data: Data, share: float) -> Model:
    """Batch norm has seen other pictures since training, as after a pass in train mode."""
    network = private_copy(model.network).eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = share
    blurred = [spoiling.altered(one, "blur", 2) for one in stratified_sample(data.train, 64, 1)]
    pictures = [spoiling.altered(one, "grain", 1).source.picture() for one in blurred]
    with torch.no_grad():
        network(model.preprocessing(pictures))
    return replace(model, network=network.eval())


def _class_order(setup: Setup, strong: bool, variety: int) -> Setup:
    return setup.damaged(_reordered, moved=len(setup.data.classes) if strong else 2)


def _preprocessing(setup: Setup, strong: bool, variety: int) -> Setup:
    mistakes: Sequence[dict[str, Any]] = (
        [{"mean": (0.0,), "std": (1.0,)}, {"zoom": 0.5}, {"mean": (0.0,), "std": (1 / 255,)}]
        if strong
        else [{"zoom": 1.5}, {"mean": (0.5,), "std": (0.5,)}, {"channels": "bgr"}]
    )
    return setup.damaged(_misread, **mistakes[variety % 3])


def _stale_batchnorm(setup: Setup, strong: bool, variety: int) -> Setup:
    return setup.damaged(_with_foreign_statistics, data=setup.data, share=1.0 if strong else 0.5)


def _capacity(setup: Setup, strong: bool, variety: int) -> Setup:
    return setup.schooled(width=0.085 if strong else 0.17, steps=2)


def _undertrained(setup: Setup, strong: bool, variety: int) -> Setup:
    return setup.schooled(steps=0.08 if strong else 0.2)


def _overfitting(setup: Setup, strong: bool, variety: int) -> Setup:
    train = setup.data.train
    few = stratified_sample(train, round(len(train) * (0.05 if strong else 0.15)), variety)
    return replace(setup, data=replace(setup.data, train=few)).schooled(augment=False, steps=0.6)


def _dead_units(setup: Setup, strong: bool, variety: int) -> Setup:
    return setup.schooled(killed=0.85 if strong else 0.6)


def _shortcut(setup: Setup, strong: bool, variety: int) -> Setup:
    cue = "tint" if variety % 3 == 2 and len(setup.data.classes) <= 5 else "stamp"
    return replace(setup, data=spoiling.with_giveaway(setup.data, cue, 0.98 if strong else 0.8))


def _weak_teacher(setup: Setup, strong: bool, variety: int) -> Setup:
    weak = setup.with_teacher(images=0.015 if strong else 0.04, steps=0.15)
    return weak.schooled(by_teacher=variety % 2 == 0)


def _no_dark_knowledge(setup: Setup, strong: bool, variety: int) -> Setup:
    if strong and variety % 2:
        return setup.with_teacher(augment=False, steps=1.5, images=0.3)
    return setup.with_teacher(smoothing=0.3 if strong else 0.1)


def _logit_scale(setup: Setup, strong: bool, variety: int) -> Setup:
    factor = (12.0 if strong else 4.0) ** (-1 if variety % 2 else 1)
    return replace(setup, teacher_damage=(partial(_with_head, change=lambda rows: factor * rows),))


def _teacher_conflict(setup: Setup, strong: bool, variety: int) -> Setup:
    rival = replace(setup.teachers[0], merged=0.5 if strong else 0.2)
    return replace(setup, teachers=(*setup.teachers, rival))


def _domain_shift(setup: Setup, strong: bool, variety: int) -> Setup:
    change = ("dusk", "blur", "grain")[variety % 3]
    amount = (1.0 if strong else 0.6) * (1.6 if change == "grain" else 1)
    return replace(setup, data=spoiling.shifted(setup.data, change, amount))


def _label_noise(setup: Setup, strong: bool, variety: int) -> Setup:
    data, share = setup.data, 0.4 if strong else 0.15
    train, val = (spoiling.mislabelled(one, data.classes, share) for one in (data.train, data.val))
    return replace(setup, data=replace(data, train=train, val=val if variety % 2 else data.val))


def _rare_classes(setup: Setup, strong: bool, variety: int) -> Setup:
    rare = setup.data.classes[variety % 2 :: 3]
    return replace(setup, data=spoiling.thinned(setup.data, rare, 0.03 if strong else 0.1))


def _leakage(setup: Setup, strong: bool, variety: int) -> Setup:
    return replace(setup, data=spoiling.leaking(setup.data, 0.4 if strong else 0.1, variety))


def _temperature(setup: Setup, strong: bool, variety: int) -> Setup:
    choices = (0.1, 0.4) if variety % 2 else (100.0, 25.0)
    return replace(setup, recipe={"temperature": choices[not strong], "hints": ()})


def _hint_dominates(setup: Setup, strong: bool, variety: int) -> Setup:
    return replace(setup, recipe={"hint_weight": 1000.0 if strong else 30.0})


def _hint_inactive(setup: Setup, strong: bool, variety: int) -> Setup:
    return replace(setup, recipe={"hint_weight": 1e-6 if strong else 2e-3})


def _unstable_loss(setup: Setup, strong: bool, variety: int) -> Setup:
    return replace(setup, recipe={"rate_factor": 500 if strong else 80})


def _healthy(setup: Setup, strong: bool, variety: int) -> Setup:
    """Alone, with a second sound teacher, or after a sound run."""
    if variety % 3 == 1:
        second = replace(setup.teachers[0], seed=setup.teachers[0].seed + 100)
        setup = replace(setup, teachers=(*setup.teachers, second))
    if variety % 3 == 2:
        setup = replace(setup, recipe={"hint_weight": 1.0})
    return setup.schooled(seed=setup.student.seed + 100 * strong)


HEALTHY = "healthy"
PLANTS: dict[str, Callable[[Setup, bool, int], Setup]] = {
    plant.__name__[1:].replace("_", "-"): plant
    for plant in (
        _class_order, _preprocessing, _stale_batchnorm,
        _capacity, _undertrained, _overfitting, _dead_units, _shortcut,
        _weak_teacher, _no_dark_knowledge, _logit_scale, _teacher_conflict,
        _domain_shift, _label_noise, _rare_classes, _leakage,
        _temperature, _hint_dominates, _hint_inactive, _unstable_loss,
        _healthy,
    )
}  # fmt: skip
"""Each takes a set-up, whether the fault is strong or mild, and a number that picks its variety."""
