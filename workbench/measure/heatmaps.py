"""Class activation maps, and how far two models' maps agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from PIL import Image

from workbench.cache import Arrays
from workbench.data.preprocessing import cut_image
from workbench.errors import WorkbenchError
from workbench.formulas import maps
from workbench.measure.attribution import SLOW_METHODS, family, maps_of
from workbench.measure.evidence import Evidence
from workbench.measure.passes import class_weights
from workbench.measure.soft_labels import class_index
from workbench.names import STUDENT
from workbench.progress import track

Target = str | int | Sequence[str | int] | np.ndarray | None


def targets(evidence: Evidence, rows: np.ndarray, target: Target) -> np.ndarray:
    """One class index per image: as given, or else the true class."""
    if target is None:
        return evidence.labels[rows]
    given = np.asarray(target, dtype=object)
    if given.shape not in ((), rows.shape):
        raise WorkbenchError(
            f"target= has {given.size} classes for {len(rows)} images; give one, or one each."
        )
    return np.array([class_index(evidence, one) for one in np.broadcast_to(given, rows.shape)])


def heatmaps(
    evidence: Evidence,
    name: str,
    rows: np.ndarray,
    path: str | None,
    classes: np.ndarray,
    method: str = "gradcam",
    versus: np.ndarray | None = None,
) -> np.ndarray:
    if method == "eigencam" and versus is not None:
        raise WorkbenchError(
            "Eigen-CAM knows no classes, so it can't set two apart; choose another."
        )
    layer = evidence.layer(name, path)
    if len(layer.axes) == 2:
        raise WorkbenchError(
            f"The layer {layer.path!r} of {name} gives one vector for the whole picture; for a "
            f"heatmap choose an earlier one, such as {evidence.layer(name, None).path!r}."
        )
    is_default = method == "gradcam" and versus is None and layer == evidence.layer(name, None)
    is_true = classes == evidence.labels[rows]
    if is_default and (is_true.all() or evidence.has_seen(name, rows)):
        seen = evidence.glimpse(name, rows)
        if (is_true | (classes == seen["logits"].argmax(1))).all():
            return np.where(is_true[:, None, None], seen["heatmaps"], seen["own heatmaps"])

    def measure() -> Arrays:
        classifier, rivals = evidence.model(name), None if versus is None else torch.tensor(versus)
        weights = class_weights(classifier, torch.tensor(classes), rivals)
        return maps_of(
            classifier, lambda part: evidence.inputs(name, rows[part]), weights, layer, method
        )

    wanted = [None if one is None else one.tolist() for one in (rows, classes, versus)]
    settings = (layer.path, family(method), wanted)
    found = evidence.remember("heatmaps", [name], settings, measure, disk=method in SLOW_METHODS)
    return found[method].copy()


@dataclass(frozen=True)
class Placed:
    """One model's maps of some images, with the part of each photo that they cover."""

    values: np.ndarray
    boxes: np.ndarray
    shared: np.ndarray

    def on_shared_grid(self, shape: tuple[int, int]) -> np.ndarray:
        return maps.resample(self.values, self.boxes, self.shared, shape)


def placed(
    evidence: Evidence,
    name: str,
    rows: np.ndarray,
    path: str | None,
    classes: np.ndarray,
    method: str = "gradcam",
    versus: np.ndarray | None = None,
) -> Placed:
    values = heatmaps(evidence, name, rows, path, classes, method, versus)
    return Placed(values, evidence.boxes[name][rows], evidence.shared_boxes[rows])


def compare(first: Placed, second: Placed) -> pd.DataFrame:
    """Per image, on the finer of the two grids. An empty map has no score."""
    height, width = np.maximum(first.values.shape[1:], second.values.shape[1:])
    a, b = first.on_shared_grid((height, width)), second.on_shared_grid((height, width))
    return pd.DataFrame(
        {
            "spearman": maps.spearman(a, b),
            "iou": maps.top_overlap(a, b),
            "teacher_empty": ~a.any((1, 2)),
            "student_empty": ~b.any((1, 2)),
        }
    )


def mask_shares(
    evidence: Evidence, name: str, rows: np.ndarray, values: np.ndarray
) -> pd.DataFrame:
    """The share of heat `inside` each image's mask, and the share that an even map would have."""
    height, width = values.shape[1:]

    def cover() -> Arrays:
        covered = np.full(values.shape, np.nan)
        for place, row in enumerate(track(rows.tolist(), "Reading the masks")):
            if (mask := evidence.samples[row].source.mask()) is not None:
                cells = cut_image(
                    mask, evidence.boxes[name][row], (width * 8, height * 8), Image.Resampling.BOX
                )
                covered[place] = np.asarray(cells.reduce(8)) / 255
        return {"covered": covered}

    covered = evidence.remember(
        "masks", [name], (rows.tolist(), height, width), cover, disk=len(rows) > 64
    )["covered"]
    return pd.DataFrame(
        {"inside": maps.share_inside(values, covered), "chance": covered.mean((1, 2))}
    )


def _all(evidence: Evidence, name: str) -> Placed:
    return placed(evidence, name, evidence.every_row, None, evidence.labels)


def agreement(evidence: Evidence, teacher: str) -> pd.DataFrame:
    """A row per image, for the true class at each model's default layer."""
    evidence.surveys(teacher, STUDENT)

    def compute() -> Arrays:
        pair = {
            "teacher": (teacher, _all(evidence, teacher)),
            "student": (STUDENT, _all(evidence, STUDENT)),
        }
        table = compare(pair["teacher"][1], pair["student"][1])
        for role, (name, found) in pair.items():
            shares = mask_shares(evidence, name, np.arange(len(table)), found.values)
            if shares["chance"].notna().any():
                table[f"{role}_in_mask"], table["mask_area"] = shares["inside"], shares["chance"]
        return {column: values.to_numpy() for column, values in table.items()}

    columns = evidence.remember(
        "agreement", [teacher, STUDENT], evidence.comparison, compute, disk=False
    )
    return pd.DataFrame(columns, copy=True).rename_axis("image")


def _of_other_images(evidence: Evidence, found: Placed) -> Placed:
    elsewhere = np.empty_like(evidence.order)
    elsewhere[evidence.order] = np.roll(evidence.order, 1)
    return Placed(found.values[elsewhere], found.boxes, found.shared)


def agreement_by_chance(evidence: Evidence, teacher: str) -> float:
    """With the student's maps of other images: what the two models' habits alone give."""
    shuffled = _of_other_images(evidence, _all(evidence, STUDENT))
    return compare(_all(evidence, teacher), shuffled)["spearman"].mean()


def yardsticks(evidence: Evidence, teacher: str) -> pd.DataFrame:
    """Mean agreement with the teacher's map of each other model's, and of another image's."""
    evidence.surveys(*evidence.models)
    reference = _all(evidence, teacher)
    others = {
        name: _all(evidence, name) for name in (STUDENT, *evidence.teachers) if name != teacher
    }
    others["another image"] = _of_other_images(evidence, reference)
    rows = {}
    for name, other in others.items():
        table = compare(reference, other)
        empty = table["teacher_empty"] | table["student_empty"]
        rows[name] = {
            "spearman": table["spearman"].mean(),
            "iou": table["iou"].mean(),
            "empty": empty.mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("compared_with")
