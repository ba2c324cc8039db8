"""How sure the teachers are, whether they are right to be, and where they conflict."""

from collections.abc import Callable
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from workbench.cache import Arrays
from workbench.errors import WorkbenchError, unknown
from workbench.formulas.calibration import calibration_error, confidence_bins
from workbench.formulas.distributions import js_divergence, kl_divergence
from workbench.measure.evidence import Evidence
from workbench.measure.soft_labels import log_probabilities, row_blocks, sharpness

DIVERGENCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "js": js_divergence,
    "kl": kl_divergence,
}


def purity(evidence: Evidence) -> pd.DataFrame:
    evidence.surveys(*evidence.models)
    rows = {}
    for name in evidence.models:
        confidence, correct = sharpness(evidence, name, 1.0)["confidence"], evidence.correct(name)
        rows[name] = {
            "purity": confidence.mean(),
            "accuracy": correct.mean(),
            "ece": calibration_error(confidence, correct),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def reliability(evidence: Evidence) -> pd.DataFrame:
    evidence.surveys(*evidence.models)
    rows = []
    for name in evidence.models:
        confidence, correct = sharpness(evidence, name, 1.0)["confidence"], evidence.correct(name)
        rows += [
            (name, confidence[images].mean(), correct[images].mean(), images.tolist())
            for images in confidence_bins(confidence)
        ]
    return pd.DataFrame(rows, columns=["model", "confidence", "accuracy", "images"])


def _per_image(
    evidence: Evidence, pair: tuple[str, str], temperature: float, measure: str
) -> np.ndarray:
    def compute() -> Arrays:
        blocks = [
            DIVERGENCES[measure](
                *(log_probabilities(evidence, name, temperature, rows) for name in pair)
            )
            for rows in row_blocks(evidence)
        ]
        return {"nats": torch.cat(blocks).clamp_min(0).numpy()}

    return evidence.remember(measure, pair, float(temperature), compute, disk=False)["nats"]


def divergence(evidence: Evidence, temperature: float, measure: str) -> pd.DataFrame:
    if measure not in DIVERGENCES:
        raise unknown("divergence", measure, DIVERGENCES)
    evidence.surveys(*evidence.teachers)
    names = pd.Index(evidence.teachers, name="teacher")
    table = pd.DataFrame(0.0, names, names)
    for first, second in permutations(evidence.teachers, 2):
        pair = (second, first) if measure == "js" and second < first else (first, second)
        table.loc[first, second] = _per_image(evidence, pair, temperature, measure).mean()
    return table


def conflicts(evidence: Evidence, names: list[str], temperature: float) -> pd.DataFrame:
    if len(set(names)) < 2:
        raise WorkbenchError("Conflict is between two teachers or more; add one to the study.")
    evidence.surveys(*names)
    pairs = combinations(sorted(set(names)), 2)
    js = np.mean([_per_image(evidence, pair, temperature, "js") for pair in pairs], axis=0)
    classes = pd.Index(evidence.classes)
    table = pd.DataFrame({"js": js, "label": classes[evidence.labels]}).rename_axis("image")
    answers = pd.DataFrame({name: classes[evidence.predicted(name)] for name in names})
    table = table.join(answers.rename(columns={taken: f"{taken} (teacher)" for taken in table}))
    return table.sort_values("js", ascending=False, kind="stable")
