"""Each model's probabilities at a temperature. Nothing here runs a network twice."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from workbench.cache import Arrays
from workbench.errors import WorkbenchError, unknown
from workbench.formulas.distributions import entropy, log_soft_labels
from workbench.measure.evidence import Evidence

CURVE_TEMPERATURES = (0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 14, 16)


def class_index(evidence: Evidence, target: str | int) -> int:
    """A class, given by name or by its place in `study.classes`."""
    if isinstance(target, str):
        if target not in evidence.classes:
            raise unknown("class", target, evidence.classes)
        return evidence.classes.index(target)
    if target not in range(len(evidence.classes)):
        raise WorkbenchError(
            f"There is no class number {target}; give a name, or 0 to {len(evidence.classes) - 1}."
        )
    return int(target)


def log_probabilities(
    evidence: Evidence, name: str, temperature: float, rows: np.ndarray | slice = slice(None)
) -> Tensor:
    if not 0 < temperature < math.inf:
        raise WorkbenchError(f"The temperature is {temperature}; give a number above zero.")
    return log_soft_labels(torch.from_numpy(evidence.logits(name)[rows]).double(), temperature)


def row_blocks(evidence: Evidence) -> list[slice]:
    """Enough images at a time to stay in the processor's cache, however many classes there are."""
    step = max(1, 250_000 // len(evidence.classes))
    return [slice(start, start + step) for start in range(0, len(evidence.samples), step)]


def sharpness(evidence: Evidence, name: str, temperature: float) -> Arrays:
    """Each image's top `confidence` and its `entropy`."""

    def compute() -> Arrays:
        blocks = (
            log_probabilities(evidence, name, temperature, rows) for rows in row_blocks(evidence)
        )
        both = torch.cat(
            [torch.stack([log_p.amax(1).exp(), entropy(log_p)]) for log_p in blocks], 1
        )
        return {"confidence": both[0].numpy(), "entropy": both[1].numpy()}

    return evidence.remember("sharpness", [name], float(temperature), compute, disk=False)


def predictions(evidence: Evidence, temperature: float, names: Sequence[str]) -> pd.DataFrame:
    evidence.surveys(*names)
    classes = pd.Index(evidence.classes)
    tables = [
        pd.DataFrame(
            {
                "image": np.arange(len(evidence.samples)),
                "model": name,
                "label": classes[evidence.labels],
                "predicted": classes[evidence.predicted(name)],
                **sharpness(evidence, name, temperature),
            }
        )
        for name in names
    ]
    table = pd.concat(tables, ignore_index=True)
    return table.assign(relative_entropy=table["entropy"] / math.log(len(classes)))


def distribution(
    evidence: Evidence, image: int, temperature: float, names: Sequence[str]
) -> pd.DataFrame:
    evidence.surveys(*names)
    row = evidence.rows(image)
    columns = {
        name: log_probabilities(evidence, name, temperature, row)[0].exp().numpy() for name in names
    }
    return pd.DataFrame(columns, pd.Index(evidence.classes, name="class"))


def entropy_curve(evidence: Evidence, names: Sequence[str]) -> pd.DataFrame:
    evidence.surveys(*names)
    columns = {
        name: [sharpness(evidence, name, value)["entropy"].mean() for value in CURVE_TEMPERATURES]
        for name in names
    }
    return pd.DataFrame(columns, pd.Index(CURVE_TEMPERATURES, name="temperature"))
