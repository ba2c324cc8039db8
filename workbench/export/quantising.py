"""Static int8 quantisation: weights per channel, and activations by their range on real images."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from workbench.errors import WorkbenchError, first_line
from workbench.export.graph import quietly
from workbench.export.runtime import INPUT, onnxruntime

if TYPE_CHECKING:
    from onnx import ModelProto

CALIBRATION_IMAGES = 64


def quantised(model: bytes, calibration: Sequence[np.ndarray]) -> "ModelProto":
    import onnx

    onnxruntime()
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

    feeds = ({INPUT: batch} for batch in calibration)
    try:
        with tempfile.TemporaryDirectory() as folder, quietly():
            source, prepared, result = (Path(folder) / f"{step}.onnx" for step in range(3))
            source.write_bytes(model)
            quant_pre_process(source, prepared, skip_symbolic_shape=True)
            quantize_static(
                prepared,
                result,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                per_channel=True,
                activation_type=QuantType.QUInt8,
            )
            return onnx.load(result)
    except Exception as error:
        raise WorkbenchError(
            f"ONNX Runtime can't quantise this network ({first_line(error)}); ship it as float32."
        ) from error
