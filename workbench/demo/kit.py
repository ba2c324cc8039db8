"""The demo's scenes and networks as parts, from which the notebooks set up other studies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.data.samples import Data, Sample
from workbench.data.splits import stratified_sample
from workbench.demo import networks, spoiling
from workbench.demo.bundle import demo_data, demo_model
from workbench.demo.plants import Schooling
from workbench.demo.scenes import CLASSES, FAMILIAR
from workbench.demo.school import School
from workbench.errors import unknown
from workbench.files import bundled
from workbench.models.forgetting import with_random_weights
from workbench.models.model import Model
from workbench.uses.few_labels import with_few_labels

UNFAMILIAR = tuple(name for name in CLASSES if name not in FAMILIAR)
"""The classes that "veteran" never saw."""
SCHOOLED = {
    "sound": Schooling(),
    "narrow": Schooling(width=0.085, steps=2),
    "smoothed": Schooling("teacher", smoothing=0.3),
    "confused": Schooling("teacher", merged=0.5),
}


def model(name: str) -> Model:
    """A teacher or the student of the demo, or one of these.

    "untrained" is the student with random weights, and "veteran" a `resnet` that saw six classes
    only. Of those trained on `scenes()`, "sound" is a student that took no shortcut, and "narrow"
    one with a few channels; "smoothed" is a teacher with label smoothing, and "confused" one whose
    labels merged half of the classes with others.
    """
    builders = networks.TEACHERS | {"student": networks.student}
    if name == "veteran":
        return demo_model(name, networks.veteran, FAMILIAR)
    if name == "untrained":
        return with_random_weights(name, model("student"), seed=0)
    if name in builders:
        return demo_model(name, builders[name])
    if name not in SCHOOLED:
        raise unknown("demo model", name, [*builders, "veteran", "untrained", *SCHOOLED])
    school = School(demo_data(honest=True), bundled("assets") / "cases")
    return school.schooled(SCHOOLED[name], school.data)


def candidates() -> dict[str, Model]:
    """Four teachers, under names that give nothing away."""
    return dict(zip("ABCD", map(model, ("resnet", "vgg", "smoothed", "confused")), strict=True))


def scenes(
    classes: Sequence[str] = CLASSES,
    train: int = 3000,
    labels: int | None = None,
) -> Data:
    """Scenes of these classes, whose corner tag tells nothing.

    Args:
        train: the most training images.
        labels: how many of each class keep their label; by default all.
    """
    whole = demo_data(honest=True)
    parts: dict[str, Any] = {split: _of(part, classes) for split, part in whole.parts().items()}
    parts["train"] = stratified_sample(parts["train"], train, 0)
    data = replace(whole, classes=tuple(classes), **parts)
    return data if labels is None else with_few_labels(data, labels)


def private_and_public() -> tuple[Data, Data]:
    """2,000 labelled scenes; and 1,000 unlabelled ones, with the validation and test scenes."""
    data = scenes()
    public = tuple(replace(one, label=None) for one in data.train[:1000])
    return replace(data, train=data.train[1000:], val=(), test=()), replace(data, train=public)


def for_new_classes(old_per_class: int = 0) -> Data:
    """To train on, all scenes of the classes that "veteran" lacks, and a few of those it knows."""
    data = demo_data(honest=True)
    old = stratified_sample(_of(data.train, FAMILIAR), old_per_class * len(FAMILIAR), 0)
    return replace(data, train=_of(data.train, UNFAMILIAR) + old)


def in_two_domains(change: str = "dusk", amount: float = 0.6) -> tuple[Data, Data]:
    """1,000 training scenes, with the test scenes changed as a domain; and 1,000 more of that."""
    data = demo_data(honest=True)
    chosen = stratified_sample(data.train, 2000, 0)
    more, judged = (
        tuple(spoiling.altered(one, change, amount) for one in part)
        for part in (chosen[1000:], data.test)
    )
    others = replace(data, train=more, val=(), test=())
    return replace(data, train=chosen[:1000], domains={change: judged}), others


def _of(samples: Sequence[Sample], classes: Sequence[str]) -> tuple[Sample, ...]:
    return tuple(sample for sample in samples if sample.label in classes)
