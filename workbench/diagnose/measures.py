"""The dashboard's measures as tables, for reading in a terminal or by a program."""

from collections.abc import Callable

import pandas as pd

from workbench.errors import WorkbenchError
from workbench.measure import gradients, heatmaps, scores, similarity, soft_labels, teachers
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

MOST_CONFUSED_CLASSES = 50
MOST_CONFLICTS = 10


def measures(evidence: Evidence, teacher: str) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """The tables by name, and the reason for each that these models or data don't allow."""

    def variance(name: str) -> pd.DataFrame:
        table = gradients.variance_table(
            evidence.model(name), gradients.task_statistics(evidence, name), gradients.TASK
        )
        return table.drop(columns="has_matrix")

    wanted: dict[str, Callable[[], pd.DataFrame]] = {
        "overview": lambda: scores.overview(evidence, teacher),
        "by_set": lambda: scores.by_set(evidence, teacher),
        "class_gap": lambda: scores.class_gap(evidence, teacher),
        "confusion_difference": lambda: scores.confusion_difference(
            evidence, teacher, MOST_CONFUSED_CLASSES
        ),
        "heatmap_agreement": lambda: heatmaps.agreement(evidence, teacher).mean().to_frame("mean"),
        "heatmap_yardsticks": lambda: heatmaps.yardsticks(evidence, teacher),
        "entropy": lambda: soft_labels.entropy_curve(evidence, list(evidence.models)),
        "purity": lambda: teachers.purity(evidence),
        "js_divergence": lambda: teachers.divergence(evidence, 1.0, "js"),
        "kl_divergence": lambda: teachers.divergence(evidence, 1.0, "kl"),
        "conflicts": lambda: teachers.conflicts(evidence, evidence.teachers, 1.0).head(
            MOST_CONFLICTS
        ),
        "layer_similarity": lambda: similarity.layer_similarity(
            evidence, teacher, "stages", "stages"
        ),
        "teacher_gradient_variance": lambda: variance(teacher),
        "student_gradient_variance": lambda: variance(STUDENT),
    }
    gradients.measure_together(evidence)
    tables, unavailable = {}, {}
    for name, measure in wanted.items():
        try:
            tables[name] = measure()
        except WorkbenchError as error:
            unavailable[name] = str(error)
    return tables, unavailable
