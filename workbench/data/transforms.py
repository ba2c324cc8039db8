"""Describing a user's own transform, by showing it test cards.

A heatmap can only be laid on a photo if we know which part of the photo the model saw.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Picture
from workbench.errors import WorkbenchError, first_line

Transform = Callable[[Image.Image], Any]

TOLERANCE = 0.012
"""The mean difference allowed between a transform and its description, as a share of white."""


class Transformed(Preprocessing):
    """Evaluates with the transform itself; overlays, training and storage use its description."""

    transform: Transform = Field(exclude=True)
    digest: str

    def __call__(self, pictures: Sequence[Picture]) -> Tensor:
        images = [picture for picture in pictures if isinstance(picture, Image.Image)]
        if len(images) < len(pictures):
            return super().__call__(pictures)  # a dataset's tensors are transformed already
        return torch.stack([_apply(self.transform, image) for image in images])


def describe(transform: Transform) -> Transformed:
    cards = [_card(420, 300), _card(260, 400)]
    outputs = [_apply(transform, card) for card in cards]
    if outputs[0].shape != outputs[1].shape:
        raise WorkbenchError(
            "The transform's output changes size with the photo; add a Resize to one fixed size."
        )
    wanted = torch.stack(outputs)
    if any(not torch.equal(_apply(transform, cards[0]), wanted[0]) for _ in range(8)):
        raise WorkbenchError("The transform is random; give the one that you evaluate with.")
    colours = _colours(transform)
    scale = torch.tensor(colours.std)[:, None, None]
    corner = wanted[0, :, :1, :1] * scale + torch.tensor(colours.mean)[:, None, None]
    levels = (corner.flatten().expand(3) * 255).round().clamp(0, 255).int().tolist()
    fill = tuple(levels[::-1] if colours.channels == "bgr" else levels)

    def error(guess: Preprocessing) -> float:
        return ((guess(cards) - wanted) * scale).abs().mean().item()

    def varied(base: Preprocessing, **options: Sequence[Any]) -> list[Preprocessing]:
        choices = (dict(zip(options, values, strict=True)) for values in product(*options.values()))
        return [base.model_copy(update=choice) for choice in choices]

    side = min(colours.size)
    stride = max(1, side // 32)

    def shares(resized: range) -> list[float]:
        return [side / (length + 1e-6) for length in resized if length >= side]

    coarse = shares(range(side, 2 * side + 1, stride))
    guesses = varied(colours, crop_mode=["center", "squash"], crop_pct=coarse)
    best = min(guesses + varied(colours, crop_mode=["border"], fill=[fill]), key=error)
    resized = round(side / best.crop_pct)
    best = min(
        varied(best, crop_pct=shares(range(resized - stride, resized + stride + 1))), key=error
    )
    best = min(varied(best, interpolation=["bilinear", "bicubic", "lanczos", "nearest"]), key=error)
    # Libraries round a crop's corner differently, so a shift of one pixel must pass too.
    shift = ((wanted - wanted.roll(1, -1)) * scale).abs().mean().item()
    if error(best) > max(TOLERANCE, shift):
        raise WorkbenchError(
            "The transform does more than resize, then crop the centre (to half or more) or pad to "
            "shape, and normalise, so heatmaps could not be placed; apply it in a Dataset instead."
        )
    digest = hashlib.sha256(wanted.numpy().tobytes()).hexdigest()
    return Transformed(**best.model_dump(), transform=transform, digest=digest)


def _apply(transform: Transform, image: Image.Image) -> Tensor:
    try:
        result = transform(image)
        if isinstance(result, Mapping):  # a Hugging Face image processor
            result = result["pixel_values"][0]
        tensor = torch.as_tensor(result).as_subclass(Tensor)
    except Exception as error:
        raise WorkbenchError(
            f"The transform fails on a Pillow image ({first_line(error)}); "
            "give one that takes an RGB image and returns a tensor."
        ) from error
    if tensor.ndim != 3 or len(tensor) not in (1, 3):
        raise WorkbenchError(
            f"The transform returns the shape {tuple(tensor.shape)}; make it return channels × "
            "height × width, with one or three channels."
        )
    return tensor.float()


def _colours(transform: Transform) -> Preprocessing:
    """Size, channel order, mean and std, from the middle of three plain cards."""
    plain = [Image.new("RGB", (300, 300), colour) for colour in ("black", "white", "red")]
    outputs = torch.stack([_apply(transform, card) for card in plain]).double()
    height, width = outputs.shape[2:]
    black, white, red = outputs[:, :, height // 2, width // 2]
    if not (white > black).all():
        raise WorkbenchError(
            "The transform inverts or rescales each image's brightness; apply that step in a "
            "Dataset, and give the rest here."
        )
    std = 1 / (white - black)
    channels = "grey" if len(red) == 1 else "bgr" if ((red - black) * std).argmax() == 2 else "rgb"
    mean, std = (values.numpy().round(6) for values in (-black * std, std))
    return Preprocessing.model_validate(
        {"size": (height, width), "mean": mean, "std": std, "channels": channels}
    )


def _card(width: int, height: int) -> Image.Image:
    """Smooth blotches: any shift or zoom changes them, and the choice of filter only a little."""
    blotches = np.random.default_rng(0).integers(0, 256, (5, 5, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize((width, height), Image.Resampling.BICUBIC)
