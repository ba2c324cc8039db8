"""How a photo becomes a model's input, and which part of the photo that input shows."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, model_validator
from torch import Tensor
from torch.nn import functional

from workbench.data.samples import Picture, Pixels, Sample
from workbench.data.threads import in_threads

Box = tuple[float, float, float, float]
"""Left, top, right and bottom as shares of the photo; beyond 0 to 1 where there is padding."""

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
LUMA = (0.299, 0.587, 0.114)


def per_channel(values: Any) -> tuple[float, ...]:
    return tuple(float(value) for value in np.ravel(values))


def _pair(size: Any) -> Any:
    return (size, size) if isinstance(size, int) else size


Side = Annotated[int, Field(ge=1, le=4096)]
Byte = Annotated[int, Field(ge=0, le=255)]


class Preprocessing(BaseModel):
    """Resize, crop and normalise. The names and the arithmetic are timm's, to the pixel."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: Annotated[tuple[Side, Side], BeforeValidator(_pair)]
    """Height and width."""
    mean: Annotated[tuple[FiniteFloat, ...], BeforeValidator(per_channel)] = (0.0,)
    std: Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(per_channel)] = (1.0,)
    crop_pct: float = Field(1.0, ge=0.25, le=2)
    crop_mode: Literal["center", "squash", "border"] = "center"
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"] = (
        "bilinear"
    )
    channels: Literal["rgb", "bgr", "grey"] = "rgb"
    fill: tuple[Byte, Byte, Byte] | None = None
    """The colour of any padding; by default the mean."""

    @model_validator(mode="after")
    def _one_value_per_channel(self) -> Self:
        if {len(self.mean), len(self.std)} - {1, self.depth}:
            raise ValueError(f"mean and std need one value for each {self.channels} channel")
        return self

    @property
    def depth(self) -> int:
        return 1 if self.channels == "grey" else 3

    @property
    def resampling(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]

    @property
    def padding(self) -> tuple[int, ...]:
        mean = np.broadcast_to(self.mean, 3)[:: -1 if self.channels == "bgr" else 1]
        return self.fill or tuple(min(255, max(0, round(255 * float(value)))) for value in mean)

    @property
    def statistics(self) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation, shaped to fit a batch."""
        return torch.tensor(self.mean)[:, None, None], torch.tensor(self.std)[:, None, None]

    def __call__(self, pictures: Sequence[Picture]) -> Tensor:
        """The batch that a model is evaluated on."""
        return self.normalise(in_threads(self.frame, pictures))

    def box(self, sample: Sample) -> Box:
        """The part of the photo that `frame` keeps."""
        if sample.cropped:
            return WHOLE
        (width, height), (left, top) = self._layout(sample.size)
        right, bottom = left + self.size[1], top + self.size[0]
        return left / width, top / height, right / width, bottom / height

    def frame(self, picture: Picture) -> Picture:
        """The picture resized and cropped for evaluation."""
        if isinstance(picture, Pixels):
            return self.cut(picture, WHOLE)
        (width, height), (left, top) = self._layout(picture.size)
        if width * height > 64 * self.size[0] * self.size[1]:
            # A thin strip would be blown up to gigabytes only to be cropped.
            box = (left, top, left + self.size[1], top + self.size[0]) / np.tile((width, height), 2)
            return self.cut(picture, tuple(box))
        framed = Image.new("RGB", self.size[::-1], self.padding)
        framed.paste(picture.resize((width, height), self.resampling), (-left, -top))
        return framed

    def cut(self, picture: Picture, box: Box) -> Picture:
        """Any part of the picture, at this model's size."""
        if isinstance(picture, Image.Image):
            return cut_image(picture, box, self.size[::-1], self.resampling, self.padding)
        height, width = picture.values.shape[1:]
        left, top, right, bottom = np.round(
            np.clip(box, 0, 1) * (width, height, width, height)
        ).astype(int)
        part = picture.values[None, :, top : max(bottom, top + 1), left : max(right, left + 1)]
        resized = functional.interpolate(part, self.size, mode="bilinear", antialias=True)
        return Pixels(resized[0], picture.normalised)

    def normalise(self, framed: Sequence[Picture]) -> Tensor:
        """Pictures of this model's size as one input batch."""
        mean, std = self.statistics
        images = [picture for picture in framed if isinstance(picture, Image.Image)]
        if len(images) < len(framed):
            return torch.stack([self._normalise_one(picture, mean, std) for picture in framed])
        if self.channels == "grey":
            pixels = np.stack([np.asarray(image.convert("L")) for image in images])[..., None]
        else:
            pixels = np.stack([np.asarray(image) for image in images])
        batch = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()
        batch = batch.flip(1) if self.channels == "bgr" else batch
        return batch.float().div_(255).sub_(mean).div_(std)

    def _normalise_one(self, picture: Picture, mean: Tensor, std: Tensor) -> Tensor:
        if isinstance(picture, Image.Image):
            return self.normalise([picture])[0]
        values = picture.values
        if len(values) > self.depth:
            values = (values * torch.tensor(LUMA)[:, None, None]).sum(0, keepdim=True)
        values = values.expand(self.depth, -1, -1)
        if picture.normalised:
            return values
        return ((values.flip(0) if self.channels == "bgr" else values) - mean) / std

    def changed_like(self, inputs: Tensor, change: Tensor, other: "Preprocessing") -> Tensor:
        """This model's inputs, with a change that was made to another's inputs of the same view."""
        pixels = change * other.statistics[1]
        pixels = functional.interpolate(pixels, self.size, mode="bilinear", antialias=True)
        pixels = pixels.flip(1) if other.channels == "bgr" else pixels
        if self.depth < other.depth:
            pixels = (pixels * torch.tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
        return inputs + (pixels.flip(1) if self.channels == "bgr" else pixels) / self.statistics[1]

    def _layout(self, photo: tuple[int, int]) -> tuple[tuple[int, int], tuple[int, int]]:
        """The size that the photo is scaled to, and the corner of the crop within that."""
        width, height = photo
        tall, wide = (math.floor(side / self.crop_pct) for side in self.size)
        if self.crop_mode == "squash":
            scaled = (wide, tall)
        elif self.crop_mode == "center" and tall == wide:
            short = min(photo)
            scaled = (int(wide * width / short), int(tall * height / short))
        else:
            ratio = (max if self.crop_mode == "border" else min)(width / wide, height / tall)
            scaled = (max(1, round(width / ratio)), max(1, round(height / ratio)))
        spare = (scaled[0] - self.size[1], scaled[1] - self.size[0])
        left, top = (round(extra / 2) if extra >= 0 else -(-extra // 2) for extra in spare)
        return scaled, (left, top)

    def __str__(self) -> str:
        def figures(values: tuple[float, ...]) -> str:
            return ", ".join(f"{value:.3g}" for value in values)

        fit = {"center": "centre crop", "squash": "squashed", "border": "padded"}[self.crop_mode]
        return (
            f"{self.size[0]}×{self.size[1]} {self.channels}, {fit} {self.crop_pct:.1%}, "
            f"{self.interpolation}, mean ({figures(self.mean)}), std ({figures(self.std)})"
        )


def cut_image(
    image: Image.Image,
    box: Sequence[float],
    size: tuple[int, ...],
    resampling: Image.Resampling,
    padding: int | tuple[int, ...] = 0,
) -> Image.Image:
    """`box` of the image at `size` (width, height), padded where it reaches past the edge."""
    left, top, right, bottom = (
        share * side for share, side in zip(box, image.size * 2, strict=True)
    )
    inside = (max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height))
    across, down = size[0] / (right - left), size[1] / (bottom - top)
    filled = (
        max(1, round((inside[2] - inside[0]) * across)),
        max(1, round((inside[3] - inside[1]) * down)),
    )
    part = image.resize(filled, resampling, box=inside)
    if filled == size:
        return part
    canvas = Image.new(image.mode, (size[0], size[1]), padding)
    canvas.paste(part, (round((inside[0] - left) * across), round((inside[1] - top) * down)))
    return canvas


def displayable(picture: Picture) -> Image.Image:
    """A tensor whose normalisation is unknown is stretched from black to white."""
    if isinstance(picture, Image.Image):
        return picture
    values = picture.values
    if picture.normalised:
        values = (values - values.min()) / (values.max() - values.min()).clamp_min(1e-12)
    pixels = (values.clamp(0, 1) * 255).round().byte().expand(3, -1, -1)
    return Image.fromarray(pixels.permute(1, 2, 0).numpy())


def thumbnail(picture: Picture, side: int) -> Image.Image:
    """The whole picture with its longer side at that length, and the other at least a pixel."""
    photo = displayable(picture)
    width, height = (max(1, round(one * side / max(photo.size))) for one in photo.size)
    return photo.resize((width, height), Image.Resampling.BICUBIC)
