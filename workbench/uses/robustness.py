"""A robust student: it learns the teacher's soft labels on images that are made to mislead it."""

from workbench.data.splits import stratified_sample
from workbench.errors import WorkbenchError
from workbench.measure.attacks import check_attackable
from workbench.study import Study
from workbench.uses.use import Exam, Use


def robust_student(study: Study, strength: float = 2 / 255, teacher: str | None = None) -> Use:
    """Trained under FGSM, and judged under the stronger PGD, on `sample_size` images at most.

    Args:
        strength: the most that a pixel may change, where black is 0 and white is 1.
    """
    if not 0 < strength <= 0.25:
        raise WorkbenchError("strength= is a share of white up to 0.25; write 2 levels as 2 / 255.")
    check_attackable(study.data)
    evidence, samples = study.evidence, study.data.held_out
    attacked = stratified_sample(samples, evidence.sample_size, evidence.seed)
    exams = {
        "clean images": Exam(samples),
        f"under PGD of {255 * strength:.3g}/255": Exam(attacked, attack=strength),
    }
    recipe = study.suggested_recipe(teacher, "soft-labels").but(attack=strength)
    return Use(study.with_recipe(recipe), exams)
