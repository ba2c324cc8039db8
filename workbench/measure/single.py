"""One picture explained: a new one, or one of the study's with a region blanked."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageStat

from workbench.data.decoding import as_viewed, open_image
from workbench.data.preprocessing import WHOLE, displayable
from workbench.data.samples import Picture, Pixels
from workbench.errors import WorkbenchError, first_line
from workbench.files import PathLike
from workbench.formulas.maps import coverage, resample
from workbench.measure.attribution import maps_of
from workbench.measure.evidence import Evidence
from workbench.measure.passes import Explainable, class_weights, observe_frozen

Subject = int | PathLike | bytes | Image.Image
"""A row of `study.images`, an image file, its bytes, or a Pillow image."""
Region = Sequence[float]
"""Left, top, right and bottom, as shares of the photo."""


@dataclass(frozen=True)
class Explained:
    probabilities: np.ndarray
    heatmap: np.ndarray
    """For the model's own answer."""
    box: np.ndarray
    """The part of the photo that the model saw."""

    def on_the_whole(self, shape: tuple[int, int]) -> np.ndarray:
        """The heatmap scaled to its peak, and cold where the model didn't see the photo."""
        heatmap, box, whole = self.heatmap[None], self.box[None], np.array([WHOLE])
        values = resample(heatmap, box, whole, shape) * coverage(whole, box, shape)
        return values[0] / (heatmap.max() or 1)


def opened(evidence: Evidence, subject: Subject) -> Picture:
    if isinstance(subject, Integral):
        return evidence.photos(evidence.rows(int(subject)))[0]
    if evidence.data.opaque:
        raise WorkbenchError(
            "The study's tensors are normalised by figures that it wasn't told, so a new picture "
            "can't be prepared alike; give load_data their mean= and std=."
        )
    try:
        if isinstance(subject, Image.Image):
            return as_viewed(subject)
        file = io.BytesIO(subject) if isinstance(subject, bytes) else Path(subject).expanduser()  # type: ignore[arg-type]
        with open_image(file) as image:
            return as_viewed(image)
    except Exception as error:  # each of Pillow's decoders fails in its own way
        cause = (
            "it is not an image"
            if isinstance(error, Image.UnidentifiedImageError)
            else first_line(error)
        )
        raise WorkbenchError(
            f"The picture can't be read ({cause}); give a JPEG or PNG file."
        ) from None


def blanked(picture: Picture, region: Region | None) -> Picture:
    """With any region in the picture's median colour."""
    if region is None:
        return picture
    if len(region) != 4 or not (
        0 <= region[0] < region[2] <= 1 and 0 <= region[1] < region[3] <= 1
    ):
        raise WorkbenchError(
            "blank= is (left, top, right, bottom) as shares of the photo, such as (0, 0, 0.5, 0.5)."
        )
    size = displayable(picture).size
    left, top, right, bottom = np.round(np.multiply(region, size * 2)).astype(int).tolist()
    if isinstance(picture, Pixels):
        values = picture.values.clone()
        values[:, top:bottom, left:right] = values.flatten(1).median(1).values[:, None, None]
        return Pixels(values, picture.normalised)
    copy = picture.copy()
    copy.paste(tuple(ImageStat.Stat(picture).median), (left, top, right, bottom))
    return copy


def probabilities(evidence: Evidence, name: str, picture: Picture) -> np.ndarray:
    model = evidence.model(name)
    with evidence.lock:
        return (
            observe_frozen(model, model.preprocessing([picture])).logits.softmax(1)[0].cpu().numpy()
        )


def explained(evidence: Evidence, name: str, picture: Picture, method: str) -> Explained:
    model, layer = evidence.model(name), evidence.layer(name, None)
    inputs = model.preprocessing([picture])
    with evidence.lock:
        if method == "gradcam":
            seen = Explainable(model, inputs, layer)
            logits, heatmap = seen.logits, seen.gradcam(seen.logits.argmax(1)).numpy()
        else:
            logits = observe_frozen(model, inputs).logits
            weights = class_weights(model, logits.argmax(1).cpu())
            heatmap = maps_of(model, lambda _: inputs, weights, layer, method)[method]
    like = replace(
        evidence.samples[0], size=displayable(picture).size, cropped=isinstance(picture, Pixels)
    )
    box = np.array(model.preprocessing.box(like))
    return Explained(logits.softmax(1)[0].cpu().numpy(), heatmap[0], box)


def as_surveyed(evidence: Evidence, name: str, row: int) -> Explained:
    """The same for one of the study's images and Grad-CAM, which are measured already."""
    evidence.layer(name, None)  # a network without a grid is refused
    seen = evidence.glimpse(name, evidence.rows(row))
    chances = torch.from_numpy(seen["logits"]).softmax(1).numpy()
    return Explained(chances[0], seen["own heatmaps"][0], evidence.boxes[name][row])
