"""Photos with heat on them. No text is drawn into a picture, so every script stays legible."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from workbench.figures.style import STUDENT, TEACHER

HEAT_COLOURS = "inferno"


def address(image: Image.Image) -> str:
    """A data address; JPEG is a ninth of PNG's size."""
    file = io.BytesIO()
    bare = Image.fromarray(np.asarray(image))  # Pillow would pass on the photo's own comment
    bare.save(file, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _coloured(values: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps

    return colormaps[HEAT_COLOURS](values, bytes=True)[..., :3]


def _tinted(photo: Image.Image, colour: np.ndarray, opacity: np.ndarray) -> Image.Image:
    """The photo in grey, so that the only colour in the result is the map's."""
    grey = np.asarray(photo.convert("L"), dtype=np.float32)[..., None]
    return Image.fromarray((grey + opacity * (colour - grey)).round().astype(np.uint8))


def heat(photo: Image.Image, values: np.ndarray, opacity: float) -> Image.Image:
    """`values` has the photo's shape and runs from 0 to 1. Cold parts are dimmed a little less."""
    cover = opacity * (1 - (1 - opacity) * (1 - values))
    return _tinted(photo, _coloured(values), cover[..., None])


def difference(
    photo: Image.Image, teacher: np.ndarray, student: np.ndarray, opacity: float
) -> Image.Image:
    """Blue where the teacher is hotter, orange where the student is."""
    lead = (student - teacher)[..., None]
    colour = np.where(lead > 0, ImageColor.getrgb(STUDENT), ImageColor.getrgb(TEACHER))
    return _tinted(photo, colour, opacity * np.minimum(1, 1.5 * np.abs(lead)))


def activity(values: np.ndarray, side: int = 112) -> Image.Image:
    """A layer's map with its cells left square, to show its resolution."""
    strength = np.sqrt(values) - np.sqrt(values.min())
    brightest = np.quantile(strength, 0.99) or strength.max() or 1  # a few cells may dwarf the rest
    cells = Image.fromarray(_coloured(np.minimum(1, strength / brightest)))
    zoom = side / max(cells.size)
    return cells.resize(
        (max(1, round(cells.width * zoom)), max(1, round(cells.height * zoom))),
        Image.Resampling.NEAREST,
    )


def outlined(photo: Image.Image, box: Sequence[float] | None) -> Image.Image:
    """`box` is in shares of the photo. White within black shows on any colour."""
    if box is not None:
        photo, corners = photo.copy(), (np.array(box) * (photo.size * 2)).tolist()
        for colour, width in (("black", 5), ("white", 2)):
            ImageDraw.Draw(photo).rectangle(corners, outline=colour, width=width)
    return photo
