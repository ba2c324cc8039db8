"""Running an ONNX model in ONNX Runtime, on the CPU."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Sample
from workbench.data.views import Pictures
from workbench.measure.passes import batches

INPUT, OUTPUT = "images", "logits"
BATCH_SIZE = 8


@cache
def onnxruntime() -> Any:
    """The library, which by default reports to its maker from the moment that it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


class Session:
    def __init__(self, model: bytes, threads: int | None = None, exact: bool = True) -> None:
        """Unless `exact`, int8 sums may overflow on an x86 processor without VNNI."""
        options = onnxruntime().SessionOptions()
        options.intra_op_num_threads = threads or torch.get_num_threads()
        options.log_severity_level = 4  # its errors are raised too
        options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
        # Idle threads would otherwise spin, and slow down whatever prepares the next image.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime().InferenceSession(model, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input: inputs})[0]


def input_batches(
    preprocessing: Preprocessing, samples: Sequence[Sample], pictures: Pictures
) -> Iterator[np.ndarray]:
    """The first image comes alone, so that two sizes of batch are always tried."""
    for part in (samples[:1], *batches(samples[1:], BATCH_SIZE)):
        yield preprocessing(pictures.of(part)).numpy()
