"""From data and models as the user gave them to `Evidence` that is ready to measure."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.cache import Cache
from workbench.data.inspection import rehashed
from workbench.data.samples import Data
from workbench.data.splits import with_validation
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError
from workbench.formulas.intervals import proportion
from workbench.measure import alignment, team
from workbench.measure.evidence import Evidence
from workbench.measure.head_fitting import with_fitted_head
from workbench.models.classifier import Classifier
from workbench.models.model import Model
from workbench.names import STUDENT

PICTURE_BYTES = 384 * 1024**2
ACCURACY_SLACK = 0.01


def prepare(data: Data, models: Mapping[str, Model], seed: int, sample_size: int) -> Evidence:
    """`models` are the teachers by name, then the student."""
    if sample_size < 16 or seed < 0:
        raise WorkbenchError("sample_size= must be 16 or more, and seed= 0 or more; change them.")
    data = alignment.named_by_models(data, list(models.values())[::-1])
    if len(data.classes) < 2 and not all(model.classes for model in models.values()):
        raise WorkbenchError(
            f"{data.name!r} has only the class {data.classes[0]!r}; give the folder that holds "
            "all the class folders."
        )
    classifiers = {name: _snapshot(name, model, data) for name, model in models.items()}
    headless = [name for name, one in classifiers.items() if not alignment.name_outputs(one, data)]
    data = with_validation(data, models_are_trained=not headless, seed=seed)
    if team.size() > 1 and len(set(team.gathered([data.digest]))) > 1:
        raise WorkbenchError("The processes found different images; give each the same data.")
    cache, pictures = Cache(), Pictures(PICTURE_BYTES)
    for name in headless:
        classifiers[name] = with_fitted_head(classifiers[name], data, seed, cache, pictures)
    data = alignment.with_common_classes(data, [one.model for one in classifiers.values()])
    for classifier in classifiers.values():
        alignment.select_classes(classifier, data.classes)
    return _checked(Evidence(data, classifiers, seed, sample_size, cache, pictures))


def with_student(evidence: Evidence, model: Model) -> Evidence:
    """The same images, split and teachers, and all that is measured of them, with a new student."""
    data, seed, cache, pictures = evidence.data, evidence.seed, evidence.cache, evidence.pictures
    student = _snapshot(STUDENT, model, data)
    with evidence.lock:
        if not alignment.name_outputs(student, data):
            student = with_fitted_head(student, data, seed, cache, pictures)
    alignment.select_classes(student, data.classes)
    models = evidence.models | {STUDENT: student}
    return _checked(Evidence(data, models, seed, evidence.sample_size, cache, pictures))


def afresh(evidence: Evidence) -> Evidence:
    """The same study with nothing taken on trust: files are hashed, and heads fitted, again."""
    data, seed, cache, pictures = evidence.data, evidence.seed, Cache(), Pictures(PICTURE_BYTES)
    parts: dict[str, Any] = {name: rehashed(part) for name, part in data.parts().items()}
    domains = {name: rehashed(part) for name, part in data.domains.items()}
    data, models = replace(data, domains=domains, **parts), {}
    with evidence.lock:
        for name, classifier in evidence.models.items():
            models[name] = Classifier(name, classifier.model).settle()
            if classifier.model.fitted_here:
                models[name] = with_fitted_head(models[name], data, seed, cache, pictures)
    return Evidence(data, models, seed, evidence.sample_size, cache, pictures)


def _snapshot(name: str, model: Model, data: Data) -> Classifier:
    return Classifier(name, alignment.settled(name, model, data)).settle()


def _checked(evidence: Evidence) -> Evidence:
    """Nothing else is worth reading if a model doesn't score what its owner knows it does."""
    for name, classifier in evidence.models.items():
        expected = classifier.model.expected_accuracy
        if expected is None:
            continue
        found = proportion(evidence.correct(name))
        if not found.low - ACCURACY_SLACK <= expected <= found.high + ACCURACY_SLACK:
            raise WorkbenchError(
                f"{name} scores {found.value:.1%} on {len(evidence.samples):,} validation images, "
                f"not the expected {expected:.1%}; check its class order, the split, and its "
                f"preprocessing ({classifier.preprocessing})."
            )
    return evidence
