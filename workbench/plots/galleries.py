"""Gathers, for a few images, the photos, maps and answers that a gallery shows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from workbench.data.preprocessing import cut_image, displayable
from workbench.errors import WorkbenchError
from workbench.figures import overlays
from workbench.figures.cards import Answer, Card, Case, Frame, card, decimal, percent
from workbench.formulas.distributions import log_soft_labels
from workbench.formulas.maps import resample
from workbench.measure import heatmaps
from workbench.measure.attribution import ON_THE_INPUT, SLOW_METHODS
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

SIDE = 224
MOST_IMAGES = 200


def thumbnails(
    evidence: Evidence, rows: np.ndarray, models: Mapping[str, str], chosen: int | None
) -> Card:
    """`models` are names by caption."""
    answers = [_answers(evidence, name, caption, rows) for caption, name in models.items()]
    cases = [
        _case(evidence, row, [Frame(overlays.address(photo))], own)
        for row, photo, *own in zip(rows, photos(evidence, rows), *answers, strict=True)
    ]
    return card("thumbnails", cases=cases, chosen=chosen)


def comparison(
    evidence: Evidence,
    rows: np.ndarray,
    teacher: str,
    layers: tuple[str | None, str | None],
    target: heatmaps.Target,
    opacity: float,
    method: str,
    versus: heatmaps.Target,
    pins: Mapping[int, str],
) -> Card:
    """Photo, teacher, student and their difference, for one class."""
    if not len(rows):
        return card("gallery", cases=[], columns=[])
    roles = {"teacher": teacher, "student": STUDENT}
    chosen = [evidence.layer(name, path) for name, path in zip(roles.values(), layers, strict=True)]
    pictures, classes = photos(evidence, rows), heatmaps.targets(evidence, rows, target)
    rivals = None if versus is None else heatmaps.targets(evidence, rows, versus)
    pair = [
        heatmaps.placed(evidence, name, rows, layer.path, classes, method, rivals)
        for name, layer in zip(roles.values(), chosen, strict=True)
    ]
    columns = [("Photo", "as all models see it")]
    for role, layer, one in zip(roles, chosen, pair, strict=True):
        where = "input" if method in ON_THE_INPUT else layer.path
        columns.append((role.title(), f"{where}, {one.values.shape[1]}×{one.values.shape[2]}"))
    columns += [("Difference", "orange: student hotter")]
    explained = [evidence.classes[one] for one in classes]
    if rivals is not None:
        explained = [
            f"{a}, not {evidence.classes[b]}" for a, b in zip(explained, rivals, strict=True)
        ]
    if method == "eigencam":
        explained = ["no class in particular"] * len(rows)
    scores = heatmaps.compare(*pair)
    shown = [
        _scaled(evidence, name, rows, layer.path, one, method)
        for name, layer, one in zip(roles.values(), chosen, pair, strict=True)
    ]
    inside = [
        heatmaps.mask_shares(evidence, name, rows, one.values)["inside"]
        for name, one in zip(roles.values(), pair, strict=True)
    ]
    cases, answers = [], [_answers(evidence, name, role, rows) for role, name in roles.items()]
    for place, (row, photo) in enumerate(zip(rows, pictures, strict=True)):
        maps = [_on_photo(one, place, photo) for one in shown]
        frames = [Frame(overlays.address(photo)), *(heated(photo, one, opacity) for one in maps)]
        frames.append(
            Frame(overlays.address(overlays.difference(photo, maps[0], maps[1], opacity)))
        )
        lines = [
            f"agreement {decimal(scores['spearman'][place])}, "
            f"overlap {percent(scores['iou'][place], 0)}"
        ]
        if scores["teacher_empty"][place] or scores["student_empty"][place]:
            lines = ["an empty map has no agreement score"]
        if not all(np.isnan(share[place]) for share in inside):
            lines.append(
                f"on the object: {percent(inside[0][place], 0)} and {percent(inside[1][place], 0)}"
            )
        own = [one[place] for one in answers]
        cases.append(_case(evidence, row, frames, own, explained[place], "\n".join(lines)))
    return card("gallery", cases=cases, columns=columns, pins=pins)


def pinned(evidence: Evidence, pins: Mapping[int, str]) -> Card:
    """`pins` are notes by row; the newest are shown."""
    rows = np.array(list(pins)[-MOST_IMAGES:], np.int64)
    cases = [
        _case(evidence, row, [Frame(overlays.address(photo.reduce(2)))], [])
        for row, photo in zip(rows, photos(evidence, rows), strict=True)
    ]
    return card("pinned", cases=cases, pins=pins)


def before_and_after(
    before: Evidence, after: Evidence, rows: np.ndarray, teacher: str, opacity: float
) -> Card:
    """Each model explains its own answer, which shows what the student used to go by."""
    subjects = {
        "teacher": (before, teacher),
        "before": (before, STUDENT),
        "after": (after, STUDENT),
    }
    placed = [_scaled(evidence, name, rows, None) for evidence, name in subjects.values()]
    cases, answers = [], [_answers(*one, caption, rows) for caption, one in subjects.items()]
    for place, (row, photo) in enumerate(zip(rows, photos(before, rows), strict=True)):
        frames = [
            Frame(overlays.address(photo)),
            *(heated(photo, _on_photo(one, place, photo), opacity) for one in placed),
        ]
        own = [one[place] for one in answers]
        cases.append(_case(before, row, frames, own, "each model's own answer"))
    titles = ("Photo", "Teacher", "Student before", "Student after")
    return card("gallery", cases=cases, columns=[(title, "") for title in titles])


def photos(evidence: Evidence, rows: np.ndarray) -> list[Image.Image]:
    """The part of each photo that every model saw, in its true proportions."""
    if len(rows) > MOST_IMAGES:
        raise WorkbenchError(
            f"A gallery shows {MOST_IMAGES} images at most; give fewer than {len(rows):,}."
        )
    found = []
    for picture, box in zip(evidence.photos(rows), evidence.shared_boxes[rows], strict=True):
        photo = displayable(picture)
        extent = (box[2:] - box[:2]) * photo.size
        size = tuple(max(1, round(side)) for side in extent * SIDE / extent.max())
        found.append(cut_image(photo, box, size, Image.Resampling.BICUBIC))
    return found


def _scaled(
    evidence: Evidence,
    name: str,
    rows: np.ndarray,
    path: str | None,
    maps: heatmaps.Placed | None = None,
    method: str = "gradcam",
) -> heatmaps.Placed:
    """`maps`, by default of the model's own answer, with 1 at the peak for that answer.

    Scaled to its own peak, faint noise for a class that the model rejects would look like evidence.
    """
    answers = evidence.glimpse(name, rows)["logits"].argmax(1)
    is_slow = method in SLOW_METHODS  # a second map would double the wait
    own = maps if maps and is_slow else heatmaps.placed(evidence, name, rows, path, answers, method)
    values = (maps or own).values
    peaks = np.maximum(values, own.values).max((1, 2), keepdims=True)
    return replace(own, values=values / np.where(peaks > 0, peaks, 1))


def _on_photo(placed: heatmaps.Placed, place: int, photo: Image.Image) -> np.ndarray:
    one = [place]
    return resample(placed.values[one], placed.boxes[one], placed.shared[one], photo.size[::-1])[0]


def heated(photo: Image.Image, values: np.ndarray, opacity: float) -> Frame:
    if not 0 <= opacity <= 1:
        raise WorkbenchError(f"The opacity is {opacity}; give a number from 0 to 1.")
    is_empty = not values.any()
    return Frame(
        overlays.address(overlays.heat(photo, values, 0 if is_empty else opacity)), is_empty
    )


def _answers(evidence: Evidence, name: str, caption: str, rows: np.ndarray) -> list[Answer]:
    logits = torch.from_numpy(evidence.glimpse(name, rows)["logits"]).double()
    confidences, classes = (one.tolist() for one in log_soft_labels(logits).exp().max(1))
    return [
        Answer(caption, evidence.classes[predicted], confidence, predicted == label)
        for confidence, predicted, label in zip(
            confidences, classes, evidence.labels[rows], strict=True
        )
    ]


def _case(
    evidence: Evidence, row: int, frames: list[Frame], answers: list[Answer], *remarks: str
) -> Case:
    sample = evidence.samples[row]
    return Case(int(row), sample.name, sample.label or "", frames, answers, *remarks)
