"""Image files as a viewer shows them."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp",
    ".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm", ".pbm",
})  # fmt: skip
SKETCH_SIDE = 12


class UnviewableError(ValueError):
    """Values that make no picture."""


def open_image(file: Path | BinaryIO) -> Image.Image:
    """Open by content, whatever the suffix; but never as PostScript, which is a program."""
    Image.init()
    return Image.open(file, formats=[name for name in Image.ID if name != "EPS"])


def as_viewed(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with anything transparent on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    values = np.asarray(image)
    white = 1.0 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise UnviewableError(f"its values lie outside 0 to {white:g}, so white is not defined")
    grey = (values * np.float32(255 / white)).round().astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def sketch(image: Image.Image) -> bytes:
    return image.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BILINEAR).tobytes()


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path
    mask_path: Path | None = None

    def picture(self, reduction: int = 1) -> Image.Image:
        """`reduction` is a power of two. A JPEG is decoded at that size, which is much quicker."""
        with open_image(self.path) as image:
            width = image.width
            image.draft(None, (max(1, width // reduction), max(1, image.height // reduction)))
            rest = max(1, round(reduction * image.width / width))
            return as_viewed(image).reduce(rest) if rest > 1 else as_viewed(image)

    def mask(self) -> Image.Image | None:
        """Masks use 1, 255, palette indices or alpha: all but zero is the object."""
        if self.mask_path is None:
            return None
        with open_image(self.mask_path) as image:
            lossy = image.format == "JPEG"
            values = np.atleast_3d(np.asarray(ImageOps.exif_transpose(image)))
        if values.shape[2] in (2, 4):
            colour, alpha = values[..., :-1], values[..., -1:]
            values = colour if alpha.all() else alpha
        return Image.fromarray((values.max(2) > (127 if lossy else 0)).astype(np.uint8) * 255)
