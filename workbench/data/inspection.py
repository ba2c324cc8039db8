"""Reads each image file once, to learn its hash and size and whether it decodes.

The answers are remembered by size and modification time, so a second visit only lists the files.
"""

import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image, UnidentifiedImageError

from workbench.data.decoding import SKETCH_SIDE, ImageFile, as_viewed, open_image, sketch
from workbench.data.samples import Sample
from workbench.errors import WorkbenchError, first_line
from workbench.files import cache_folder, digest, file_digest, write_atomically
from workbench.progress import track

INDEX_VERSION = 1


@dataclass(frozen=True, slots=True)
class Listed:
    """A file that a folder or a manifest names."""

    name: str
    file: ImageFile
    label: str | None
    split: str
    group: str | None = None


class Facts(NamedTuple):
    stamp: str
    digest: str = ""
    width: int = 0
    height: int = 0
    sketch: bytes = b""
    problem: str = ""


def inspect(
    listed: Sequence[Listed], source: Path
) -> tuple[dict[str, list[Sample]], dict[str, str]]:
    """The samples of each split, and the files that were skipped with their reasons."""
    paths = {path for entry in listed for path in (entry.file.path, entry.file.mask_path) if path}
    facts = _facts(sorted(paths), source)
    splits: dict[str, list[Sample]] = {}
    skipped = {}
    for entry in listed:
        image = facts[entry.file.path]
        if image.problem:
            skipped[entry.name] = image.problem
            continue
        content = image.digest
        if entry.file.mask_path:
            mask = facts[entry.file.mask_path]
            _check_mask(entry, image, mask)
            content += f" {mask.digest}"
        size = (image.width, image.height)
        splits.setdefault(entry.split, []).append(
            Sample(entry.name, entry.label, entry.file, content, size, image.sketch, entry.group)
        )
    return splits, skipped


def rehashed(samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """With the hashes that their files have now."""

    def again(sample: Sample) -> Sample:
        if not isinstance(file := sample.source, ImageFile):
            return sample
        try:
            hashes = [file_digest(path) for path in (file.path, file.mask_path) if path]
        except OSError as error:
            raise WorkbenchError(
                f"{sample.name!r} can no longer be read ({error.strerror}); load the data again."
            ) from None
        return replace(sample, digest=" ".join(hashes))

    return tuple(map(again, track(samples, "Hashing the images")))


def _check_mask(entry: Listed, image: Facts, mask: Facts) -> None:
    if mask.problem:
        raise WorkbenchError(
            f"The mask of {entry.name!r} can't be used ({mask.problem}); replace or remove it."
        )
    if abs(mask.width / mask.height * image.height / image.width - 1) > 0.05:
        raise WorkbenchError(
            f"The mask of {entry.name!r} is {mask.width}×{mask.height} but the image is "
            f"{image.width}×{image.height}; save the mask in the image's proportions."
        )


def _facts(paths: list[Path], source: Path) -> dict[Path, Facts]:
    index = cache_folder() / f"{digest(INDEX_VERSION, str(source))}.parquet"
    remembered = {}
    with suppress(OSError, ValueError, TypeError):  # a missing or damaged index is rebuilt
        table = pd.read_parquet(io.BytesIO(index.read_bytes()))
        remembered = {row[0]: Facts(*row) for row in table.itertuples(index=False)}
    stamps = {path: _stamp(path) for path in paths}
    new = [(path, stamp) for path, stamp in stamps.items() if stamp not in remembered]
    with ThreadPoolExecutor(4) as pool:
        for start in track(range(0, len(new), 64), "Checking the images"):
            for found in pool.map(lambda pair: _read(*pair), new[start : start + 64]):
                remembered[found.stamp] = found
    facts = {path: remembered[stamp] for path, stamp in stamps.items()}
    if new:
        # A file that failed is tried again next time: it may only have been locked.
        readable = [found for found in facts.values() if not found.problem]
        with suppress(OSError):
            write_atomically(index, pd.DataFrame(readable, columns=Facts._fields).to_parquet())
    return facts


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ascii(path)
    return f"{path!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read(path: Path, stamp: str) -> Facts:
    try:
        with path.open("rb") as file, open_image(file) as image:
            width, height = image.size
            image.draft("RGB", (8 * SKETCH_SIDE, 8 * SKETCH_SIDE))
            stored = image.size
            viewed = as_viewed(image)
            file.seek(0)
            content = hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return Facts(stamp, problem="the file is missing")
    except UnidentifiedImageError:
        return Facts(stamp, problem="not an image that Pillow can read")
    except Image.DecompressionBombError:
        return Facts(stamp, problem="over the limit of 178 megapixels")
    except Exception as error:  # each of Pillow's decoders fails in its own way
        return Facts(stamp, problem=getattr(error, "strerror", None) or first_line(error))
    if viewed.size != stored:
        width, height = height, width
    return Facts(stamp, content, width, height, sketch(viewed))
