"""The acceptance limits that a user may set, and whether the student meets them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from workbench.errors import WorkbenchError, unknown


@dataclass(frozen=True)
class Limit:
    title: str
    table: str
    column: str
    is_most: bool = False
    kind: str = "share"

    @property
    def bound_in_words(self) -> str:
        return "at most" if self.is_most else "at least"


LIMITS = {
    "min_accuracy": Limit("The student's accuracy", "overall", "student"),
    "max_gap": Limit("Accuracy lost against the teacher", "overall", "gap", True),
    "min_agreement": Limit("Answers that are the teacher's", "overall", "agreement"),
    "min_class_accuracy": Limit("Accuracy on the worst class", "classes", "student"),
    "min_group_accuracy": Limit("Accuracy on the worst group", "groups", "student"),
    "max_calibration_error": Limit(
        "The student's calibration error", "overall", "student_ece", True
    ),
    "min_heatmap_agreement": Limit(
        "Likeness of the heatmaps", "heatmaps", "agreement", kind="number"
    ),
}


def checked(limits: Mapping[str, float | str]) -> dict[str, float]:
    """Each is a fraction, or text such as "90%"."""
    found = {}
    for name, given in limits.items():
        if name not in LIMITS:
            raise unknown("limit", name, LIMITS)
        text = str(given).strip()
        try:
            found[name] = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            found[name] = -1
        # "At most 1" would pass anything, and was surely meant as one point.
        if not 0 <= found[name] <= 1 or (LIMITS[name].is_most and found[name] == 1):
            raise WorkbenchError(f"{name} is {text!r}; give a share, such as 0.9 or 90%.")
    return {name: found[name] for name in LIMITS if name in found}


def judged(limits: Mapping[str, float], tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """By the measured value, of the worst row. What can't be measured fails."""
    rows = {}
    for name, bound in limits.items():
        limit = LIMITS[name]
        columns = [limit.column, f"{limit.column}_low", f"{limit.column}_high", "images"]
        table = tables[limit.table].reindex(columns=columns)
        worst = table.sort_values(limit.column, kind="stable").reset_index(drop=True).reindex([0])
        value, low, high, images = worst.iloc[0]
        rows[name] = {
            "bound": bound,
            "measured": value,
            "measured_low": low,
            "measured_high": high,
            "images": images,
            "passes": bool((bound - value if limit.is_most else value - bound) > -1e-9),
            "is_close": bool(low < bound < high),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("limit")
