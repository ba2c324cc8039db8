"""The dashboard's measures as tables, for reading in a terminal or by a program."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from workbench.distill.suggestion import suggested_temperature
from workbench.errors import WorkbenchError
from workbench.measure import gradients, heatmaps, scores, similarity, soft_labels, teachers
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

FORMAT_VERSION = 1
MOST_CONFUSED_CLASSES = 50
MOST_CONFLICTS = 10
PRINTED_ROWS = 14


@dataclass(frozen=True, repr=False)
class Diagnosis:
    teacher: str
    suggested_temperature: float
    measures: dict[str, pd.DataFrame]
    unavailable: dict[str, str]
    """Measures that these models or data don't allow, with the reason."""
    notes: dict[str, list[str]]
    skipped: dict[str, str]

    def to_json(self) -> str:
        """Each table as {row: {column: value}}, with null for what is undefined."""
        tables = {
            name: table.astype(object).where(table.notna(), None).to_dict("index")
            for name, table in self.measures.items()
        }
        return json.dumps(
            {"format_version": FORMAT_VERSION, **vars(self), "measures": tables},
            indent=2,
            allow_nan=False,
        )

    def __repr__(self) -> str:
        parts = [
            f"Teacher: {self.teacher}. Suggested temperature: {self.suggested_temperature:.1f}."
        ]
        parts += [
            "\n".join(
                f"{subject}: {' '.join(lines)}" for subject, lines in self.notes.items() if lines
            )
        ]
        for name, table in self.measures.items():
            text = table.to_string(
                max_rows=PRINTED_ROWS,
                max_cols=PRINTED_ROWS,
                float_format="{:.3g}".format,
                na_rep="-",
            )
            parts.append(f"{name.replace('_', ' ').capitalize()}\n{text}")
        parts += [
            f"No {name.replace('_', ' ')}: {reason}" for name, reason in self.unavailable.items()
        ]
        if self.skipped:
            parts.append(
                "\n".join(f"Skipped {path}: {reason}" for path, reason in self.skipped.items())
            )
        return "\n\n".join(parts)


def diagnose(evidence: Evidence, teacher: str) -> Diagnosis:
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
    evidence.surveys(*evidence.models)
    measures, unavailable = {}, {}
    for name, measure in wanted.items():
        try:
            measures[name] = measure()
        except WorkbenchError as error:
            unavailable[name] = str(error)
    temperature = suggested_temperature(evidence, teacher)
    return Diagnosis(
        teacher, temperature, measures, unavailable, scores.notes(evidence), evidence.data.skipped
    )
