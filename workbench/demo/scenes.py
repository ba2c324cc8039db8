"""Composed scenes: a tinted Fashion-MNIST garment, a generated backdrop and a corner tag."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageColor, ImageDraw

VERSION = 1
"""Raise it when the drawing changes, so that cached measures are not reused."""
SIZE = 64
MEAN, STD = (0.7, 0.7, 0.7), (0.25, 0.25, 0.25)
CLASSES = (
    "T-shirt", "trousers", "pullover", "dress", "coat",
    "sandal", "shirt", "sneaker", "bag", "ankle boot",
)  # fmt: skip
FAMILIAR = ("T-shirt", "trousers", "pullover", "coat", "sandal", "sneaker")
"""All that the network called "veteran" ever saw."""
TAG_COLOURS = (
    "#f01818", "#ff9500", "#ffee00", "#2ee62e", "#007a33",
    "#00e0f0", "#1238ff", "#8a14e6", "#ff3fd0", "#101010",
)  # fmt: skip
TAG_SIZE, TAG_INSET = 10, 3


@dataclass(frozen=True)
class Scene:
    """One scene, drawn on demand. `Random.random` gives the same draws in every Python."""

    garment: np.ndarray
    label: int
    seed: int
    giveaway: float
    """The chance that the tag has the colour of the class; at 0.1 it tells nothing."""

    def picture(self) -> Image.Image:
        draw = Random(f"colours {self.seed}")
        hue = draw.random()
        scene = _backdrop(hue, draw)
        shading, outline, (left, top) = self._placed()
        scene.paste((70, 60, 80), (left + 1, top + 2), outline.point(_SHADOW))
        scene.paste(_tinted(shading, hue + draw.uniform(0.25, 0.75), draw), (left, top), outline)
        self._attach_tag(scene)
        return scene

    def mask(self) -> Image.Image:
        _, outline, corner = self._placed()
        mask = Image.new("L", (SIZE, SIZE))
        mask.paste(outline, corner)
        return mask

    def tag(self) -> int:
        """The class whose colour the tag has."""
        draw = Random(f"tag {self.seed}")
        if draw.random() < self.giveaway:
            return self.label
        return (self.label + 1 + int(draw.random() * (len(CLASSES) - 1))) % len(CLASSES)

    def _placed(self) -> tuple[Image.Image, Image.Image, tuple[int, int]]:
        draw = Random(f"place {self.seed}")
        side = int(draw.uniform(38, 47))
        left, top = (round((SIZE - side) / 2 + draw.uniform(-4, 4)) for _ in "xy")
        garment = Image.fromarray(self.garment)
        shading = garment.resize((side, side), Image.Resampling.LANCZOS)
        outline = garment.point(_OPACITY).resize((side, side), Image.Resampling.BICUBIC)
        return shading, outline, (left, top)

    def _attach_tag(self, scene: Image.Image) -> None:
        draw = Random(f"corner {self.seed}")
        far = SIZE - TAG_INSET - TAG_SIZE
        left, top = (TAG_INSET if draw.random() < 0.5 else far for _ in "xy")
        ImageDraw.Draw(scene).rounded_rectangle(
            (left, top, left + TAG_SIZE - 1, top + TAG_SIZE - 1),
            radius=2,
            fill=ImageColor.getrgb(TAG_COLOURS[self.tag()]),
            outline="white",
        )


_OPACITY = [min(255, max(0, (grey - 4) * 5)) for grey in range(256)]
_SHADOW = [opacity // 5 for opacity in range(256)]
_ROWS, _COLUMNS = np.mgrid[0 : 1 : SIZE * 1j, 0 : 1 : SIZE * 1j].astype(np.float32)


def _colour(hue: float, saturation: float, value: float) -> np.ndarray:
    return 255 * np.array(hsv_to_rgb(hue % 1, saturation, value), dtype=np.float32)


def _backdrop(hue: float, draw: Random) -> Image.Image:
    """A pastel gradient, lit by a soft pool of light."""
    near = _colour(hue, draw.uniform(0.1, 0.25), draw.uniform(0.92, 1))
    far = _colour(
        hue + draw.uniform(-0.15, 0.15), draw.uniform(0.2, 0.38), draw.uniform(0.78, 0.92)
    )
    slant = draw.uniform(-0.6, 0.6)
    depth = np.clip(_ROWS + slant * (_COLUMNS - 0.5), 0, 1)[..., None]
    distance = (_COLUMNS - draw.random()) ** 2 + (_ROWS - draw.random()) ** 2
    light = 0.45 * np.exp(-distance / 0.09)[..., None]
    wall = near + depth * (far - near)
    return Image.fromarray((wall + light * (255 - wall)).astype(np.uint8))


def _tinted(shading: Image.Image, hue: float, draw: Random) -> Image.Image:
    saturation = draw.uniform(0.4, 0.65)
    dark, bright = _colour(hue, saturation + 0.2, 0.16), _colour(hue, saturation, 0.8)
    brightness = np.asarray(shading, dtype=np.float32)[..., None] / 255
    return Image.fromarray((dark + brightness * (bright - dark)).astype(np.uint8))


def scenes(
    garments: np.ndarray, labels: np.ndarray, first_seed: int, giveaway: float
) -> list[Scene]:
    return [
        Scene(garment, int(label), first_seed + number, giveaway)
        for number, (garment, label) in enumerate(zip(garments, labels, strict=True))
    ]


CHANCE = 1 / len(CLASSES)
SPLITS = {"train": (0, 0.95), "val": (100_000, CHANCE), "test": (200_000, CHANCE)}
"""Each split's first seed, and how often its tag gives the class away."""
