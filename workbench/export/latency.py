"""How long one image takes in ONNX Runtime on this machine: the model alone, and from its file."""

import io
from collections.abc import Callable, Sequence
from itertools import cycle
from time import perf_counter
from typing import TypeVar

import numpy as np

from workbench.data.decoding import ImageFile, as_viewed, open_image
from workbench.data.preprocessing import Preprocessing, displayable
from workbench.data.samples import Sample
from workbench.export.runtime import Session

Item = TypeVar("Item")

LATENCIES = ("median_ms", "p95_ms", "file_median_ms", "file_p95_ms")
WARM_UP = 3
FEWEST, MOST, SECONDS = 40, 400, 0.4
"""It times the fewest, and goes on until the most or the seconds are reached."""


def latencies(
    session: Session, preprocessing: Preprocessing, samples: Sequence[Sample]
) -> dict[str, float]:
    def prepared(file: bytes) -> np.ndarray:
        with open_image(io.BytesIO(file)) as image:
            return preprocessing([as_viewed(image)]).numpy()

    files = [_file_of(sample) for sample in samples]
    alone = _percentiles(session, [prepared(file) for file in files])
    whole = _percentiles(lambda file: session(prepared(file)).argmax(), files)
    return dict(zip(LATENCIES, alone + whole, strict=True))


def _file_of(sample: Sample) -> bytes:
    """A picture that never was a file, such as a dataset's, is timed as a JPEG."""
    if isinstance(sample.source, ImageFile):
        return sample.source.path.read_bytes()
    file = io.BytesIO()
    displayable(sample.source.picture()).save(file, "JPEG", quality=90)
    return file.getvalue()


def _percentiles(work: Callable[[Item], object], items: Sequence[Item]) -> list[float]:
    seconds: list[float] = []
    for item in cycle(items):
        start = perf_counter()
        work(item)
        seconds.append(perf_counter() - start)
        timed = seconds[WARM_UP:]
        if len(timed) >= FEWEST and (len(timed) >= MOST or sum(timed) >= SECONDS):
            break
    return (1000 * np.percentile(timed, [50, 95])).tolist()
