"""The layers of each model: their shapes, their activity on one image, and their CKA."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from workbench.cache import Arrays
from workbench.errors import WorkbenchError
from workbench.formulas.cam import attention
from workbench.formulas.cka import SMALLEST_GROUP, cka
from workbench.measure.evidence import Evidence
from workbench.measure.passes import observe_frozen
from workbench.models.layouts import Layer
from workbench.names import STUDENT

LayerChoice = Sequence[str] | str
"""Module paths, or "stages", "blocks" or "all"."""


def chosen_layers(evidence: Evidence, name: str, choice: LayerChoice) -> list[Layer]:
    with evidence.lock:
        anatomy = evidence.model(name).anatomy
        if not isinstance(choice, str):
            return [anatomy[path] for path in dict.fromkeys(choice)] or anatomy.stages
        if choice == "all":
            return list(anatomy.layers.values())
        return getattr(anatomy, choice) if choice in ("stages", "blocks") else [anatomy[choice]]


def layer_table(evidence: Evidence, name: str, choice: LayerChoice) -> pd.DataFrame:
    rows = {
        layer.path: (layer.channels, *layer.grid) for layer in chosen_layers(evidence, name, choice)
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["channels", "height", "width"])
    return table.rename_axis("layer")


def layer_similarity(
    evidence: Evidence, teacher: str, teacher_layers: LayerChoice, student_layers: LayerChoice
) -> pd.DataFrame:
    if len(evidence.samples) < SMALLEST_GROUP:
        raise WorkbenchError(f"CKA needs {SMALLEST_GROUP} validation images or more; add some.")
    rows = chosen_layers(evidence, teacher, teacher_layers)
    columns = chosen_layers(evidence, STUDENT, student_layers)
    if all(choice in ("stages", "blocks") for choice in (teacher_layers, student_layers)):
        evidence.surveys(teacher, STUDENT)
    first, second = evidence.signatures(teacher, rows), evidence.signatures(STUDENT, columns)
    return pd.DataFrame(
        cka(torch.from_numpy(first), torch.from_numpy(second)).numpy(),
        pd.Index([layer.path for layer in rows], name="teacher_layer"),
        pd.Index([layer.path for layer in columns], name="student_layer"),
    )


def activity(
    evidence: Evidence, name: str, image: int, choice: LayerChoice
) -> dict[str, np.ndarray]:
    layers, row = chosen_layers(evidence, name, choice), evidence.rows(image)

    def measure() -> Arrays:
        features = observe_frozen(evidence.model(name), evidence.inputs(name, row), layers).features
        return {
            layer.path: attention(layer.as_grid(features[layer.path]))[0].cpu().numpy()
            for layer in layers
        }

    settings = (row.tolist(), [layer.path for layer in layers])
    found = evidence.remember("activity", [name], settings, measure, disk=False)
    return {path: values.copy() for path, values in found.items()}
