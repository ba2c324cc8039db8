"""A classifier as an ONNX graph that has been shown to answer as PyTorch does."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from workbench.errors import WorkbenchError, first_line
from workbench.export.runtime import INPUT, OUTPUT, Session
from workbench.measure.passes import observe_frozen
from workbench.models.classifier import Classifier
from workbench.models.copies import private_copy
from workbench.models.cost import stored_bytes, unfused_attention
from workbench.progress import track

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 18
TOLERANCE = 1e-3
"""How far a logit may be from PyTorch's, as a share of the largest."""
MOST_BYTES = 2 * 1024**3


class UnexportableError(WorkbenchError):
    """No exporter gives a graph that answers as the network does."""


@dataclass(frozen=True)
class Match:
    """An ONNX model's logits against PyTorch's."""

    images: int
    agreement: float
    difference: float
    """The largest, as a share of the largest logit."""

    @classmethod
    def of(cls, found: np.ndarray, wanted: np.ndarray) -> "Match":
        agreement = float((found.argmax(1) == wanted.argmax(1)).mean())
        scale = max(float(np.abs(wanted).max()), 1e-6)
        return cls(len(found), agreement, float(np.abs(found - wanted).max()) / scale)


class _Alone(nn.Module):
    """Inputs in, one logit for each of the study's classes out."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.network = private_copy(classifier.network).to("cpu")
        self.network.to(memory_format=torch.contiguous_format)
        self._classifier = classifier

    def forward(self, images: Tensor) -> Tensor:
        raw = self._classifier.raw_in(self.network(images.clone()), images.shape[0])
        return self._classifier.as_logits(raw)


def _traced(module: nn.Module, example: Tensor) -> "ModelProto":
    import onnx

    file = io.BytesIO()
    torch.onnx.export(
        module,
        (example,),
        file,  # type: ignore[arg-type]
        dynamo=False,
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
        opset_version=OPSET,
    )
    return onnx.load_from_string(file.getvalue())


def _captured(module: nn.Module, example: Tensor) -> "ModelProto":
    program = torch.onnx.export(
        module,
        (example,),
        dynamo=True,
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


EXPORTERS = (_traced, _captured)
"""Tracing is 5 to 30 times quicker. torch.export knows more operators, and is to replace it."""


@contextmanager
def quietly() -> Iterator[None]:
    """The exporters warn of much that could go wrong; the comparison tells whether it did."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def checked_graph(
    classifier: Classifier, inputs: Sequence[np.ndarray]
) -> tuple["ModelProto", Match, np.ndarray]:
    """With PyTorch's logits on `inputs`, batches of real images. It never answers otherwise."""
    if stored_bytes(classifier) >= MOST_BYTES:
        raise UnexportableError(f"{classifier.name} is over the 2 GB that one ONNX file can hold.")
    wanted = np.concatenate(
        [
            observe_frozen(classifier, torch.from_numpy(batch)).logits.cpu().numpy()
            for batch in track(inputs, f"Exporting {classifier.name}")
        ]
    )
    # A GPU's convolutions keep ten bits.
    tolerance = TOLERANCE if classifier.device.type == "cpu" else 10 * TOLERANCE
    failures = []
    for exporter in EXPORTERS:
        try:
            with quietly(), unfused_attention(), torch.no_grad():
                model = exporter(_Alone(classifier).eval(), classifier.probes[:2].clone())
            session = Session(model.SerializeToString())
            match = Match.of(np.concatenate([session(batch) for batch in inputs]), wanted)
        except Exception as error:  # a network can be out of an exporter's reach in many ways
            failures.append(first_line(error.__cause__ or error)[:200])
            continue
        if match.difference <= tolerance:
            return model, match, wanted
        failures.append(
            f"in ONNX Runtime its logits are off by up to {match.difference:.1%}, and "
            f"{match.agreement:.0%} of {match.images} answers are PyTorch's"
        )
    raise UnexportableError(
        f"{classifier.name} can't be exported faithfully ({failures[0]}); "
        "take any randomness, NumPy call or branch on a tensor's values out of its forward."
    )
