"""Domain-robust hints: the teacher's features, altered until they no longer tell the domain."""

from typing import Any

from workbench.data.copies import related
from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.distill.recipe import Hint
from workbench.errors import WorkbenchError
from workbench.names import STUDENT
from workbench.study import Study
from workbench.uses.adapter import adapted
from workbench.uses.use import Exam, Use, recast

ADAPTED = "adapted"


def domain_robust(
    study: Study,
    domain: str,
    unlabelled: Any,
    hint: Hint | None = None,
    teacher: str | None = None,
    steps: int = 200,
) -> Use:
    """The use's study has the teacher twice: "adapted", which the recipe uses, and as it was.

    Args:
        domain: one of the data's `domains=`, which is only judged on.
        unlabelled: a folder or dataset of other images from that domain, which join training.
        hint: its teacher layer is the one made to hide the domain; by default a deep `fitnet`.
        steps: of the adapter's training, each on 16 images of either domain.
    """
    evidence, name = study.evidence, study.evidence.teacher(teacher)
    if domain not in study.data.domains:
        raise WorkbenchError(
            f"The data has no domain {domain!r} to judge on; name it with load_data's domains=."
        )
    if not study.data.train or steps < 1:
        raise WorkbenchError("Adapting needs the study's training images, and steps= above 0.")
    data = _joined(study.data, unlabelled)
    foreign = data.train[len(study.data.train) :]
    if related(data.domains[domain], foreign):
        raise WorkbenchError(
            f"Some of the unlabelled images are among those that {domain!r} is judged on; "
            "give others of that domain."
        )
    hints = [hint] if hint else study.suggested_recipe(name, "fitnet").hints
    layer = evidence.layer(name, hints[0].teacher_layer if hints else None)
    teachers = {ADAPTED: adapted(evidence, name, layer, foreign, steps)}
    teachers["before" if name == ADAPTED else name] = evidence.model(name).model
    wider = recast(study, data, teachers, evidence.model(STUDENT).model)
    exams = {"the training domain": Exam(data.held_out), domain: Exam(data.domains[domain])}
    return Use(wider.with_recipe(wider.suggested_recipe(ADAPTED).but(hints=hints)), exams)


def _joined(data: Data, unlabelled: Any) -> Data:
    """Tensors that hide their normalisation have the study's, or it would pass for a domain."""
    joined = load_data(data, unlabelled=unlabelled)
    if joined.opaque == data.opaque:
        return joined
    if data.normalisation is None:
        raise WorkbenchError(
            "The unlabelled tensors are normalised by unknown figures; give their files instead."
        )
    return load_data(
        data, unlabelled=unlabelled, mean=data.normalisation[0], std=data.normalisation[1]
    )
