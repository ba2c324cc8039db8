"""Accuracy, agreement and calibration with their intervals: overall, by class and by group."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from workbench.data.samples import Sample
from workbench.formulas.calibration import calibration_estimate
from workbench.formulas.intervals import Estimate, paired_difference, proportion, resampled
from workbench.measure import heatmaps
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

ROLES = ("teacher", "student")


def answers(evidence: Evidence, samples: Sequence[Sample] | None = None) -> pd.DataFrame:
    """A row for each image: the pair's own, or these."""
    evidence.surveys(*evidence.models)
    table = pd.DataFrame(
        [(one.name, one.label, one.group) for one in samples or evidence.samples],
        columns=["path", "label", "group"],
    )
    for role, (name, model) in zip(ROLES, evidence.models.items(), strict=True):
        logits = evidence.logits_on(model, samples) if samples else evidence.logits(name)
        table[role] = pd.Index(evidence.classes)[logits.argmax(1)]
        table[f"{role}_confidence"] = softmax(logits, 1).max(1).astype(float)
    return table.rename_axis("image")


def _flat(images: int, estimates: Mapping[str, Estimate]) -> dict[str, float]:
    return {"images": images} | {
        name + suffix: value
        for name, one in estimates.items()
        for suffix, value in (("", one.value), ("_low", one.low), ("_high", one.high))
    }


def by(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """The student's lowest accuracy first."""
    teacher, student = ((table[role] == table["label"]).to_numpy() for role in ROLES)
    same = (table["teacher"] == table["student"]).to_numpy()
    confidence = table["student_confidence"].to_numpy()
    found = {
        name: _flat(
            len(rows),
            {
                "teacher": proportion(teacher[rows]),
                "student": proportion(student[rows]),
                "gap": paired_difference(teacher[rows], student[rows]),
                "agreement": proportion(same[rows]),
                "overconfidence": paired_difference(confidence[rows], student[rows]),
            },
        )
        for name, rows in table.groupby(column).indices.items()
    }
    scored = pd.DataFrame.from_dict(found, orient="index").rename_axis(column)
    return scored.sort_values("student", kind="stable") if found else scored


def whole(sets: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each set of images, with calibration errors too."""
    rows = []
    for name, table in sets.items():
        errors = {
            f"{role}_ece": calibration_estimate(
                table[f"{role}_confidence"].to_numpy(), (table[role] == table["label"]).to_numpy()
            )
            for role in ROLES
        }
        rows.append(by(table.assign(set=name), "set").assign(**_flat(len(table), errors)))
    return pd.concat(rows) if rows else pd.DataFrame()


def disagreements(table: pd.DataFrame) -> pd.DataFrame:
    """Each pair of different answers, the commonest first, and who was right."""
    apart = table[table["teacher"] != table["student"]]
    hits = apart.assign(
        images=1, **{f"{role}_right": apart[role] == apart["label"] for role in ROLES}
    )
    counts = hits.groupby(list(ROLES))[["images", "teacher_right", "student_right"]].sum()
    return counts.sort_values("images", ascending=False, kind="stable")


def likeness(evidence: Evidence) -> pd.DataFrame:
    """One row: how alike the pair's heatmaps are, beside chance; none if no two can be compared."""
    teacher = evidence.teachers[0]
    per_image = heatmaps.agreement(evidence, teacher)
    if (scored := per_image["spearman"].dropna().to_numpy()).size == 0:
        return pd.DataFrame()
    row = _flat(len(scored), {"agreement": resampled(scored)})
    row["chance"] = np.nan_to_num(heatmaps.agreement_by_chance(evidence, teacher))
    row["left_out"] = len(per_image) - len(scored)
    return pd.DataFrame([row], pd.Index([STUDENT], name="model"))
