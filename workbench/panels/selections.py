"""Sets of images that more than one panel offers."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.panels.shared import Selection

if TYPE_CHECKING:
    from workbench.study import Study


def where(study: "Study", title: str, chosen: np.ndarray) -> Selection:
    """In the study's seeded order, so that the first page is not all of one class."""
    order = study.evidence.order
    return Selection(title, order[np.asarray(chosen)[order]].tolist())


def missed_by_student(study: "Study", teacher: str) -> Selection:
    correct = study.evidence.correct
    return where(study, "Teacher right, student wrong", correct(teacher) & ~correct("student"))
