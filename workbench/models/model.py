"""A network together with what is needed to use it, and the file that holds both."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from workbench.data.preprocessing import Preprocessing
from workbench.files import PathLike, write_atomically

FORMAT_VERSION = 1
METADATA_KEY = "workbench"


class Origin(BaseModel):
    """How to build the architecture again. Only the user can supply an `object`."""

    model_config = ConfigDict(frozen=True)

    library: Literal["timm", "torchvision", "object"]
    name: str
    arguments: dict[str, Any] = {}


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    origin: Origin
    preprocessing: Preprocessing
    head: Literal["trained", "pretrained", "random", "fitted"] = "trained"
    """`pretrained` was trained for the publisher's task, `trained` for the user's."""
    classes: tuple[str, ...] | None = None
    outputs: tuple[int, ...] | None = None
    """The network's output for each class, where it is not simply all of them in order."""
    weights_sha256: str | None = None


@dataclass(frozen=True, repr=False)
class Model:
    """What `load_model` returns. A study takes a snapshot of it and leaves it untouched."""

    network: nn.Module
    spec: Spec
    notes: tuple[str, ...] = ()
    """Where its weights came from, and whatever else was decided for the user."""
    assumed: frozenset[str] = frozenset()
    """Preprocessing settings taken from the architecture, which a dataset of tensors overrules."""
    unknown: frozenset[str] = frozenset()
    """Preprocessing settings that only the data can supply."""
    expected_accuracy: float | None = None
    file: tuple[str, str] | None = None
    """The name and SHA-256 of its checkpoint."""
    fitted_here: tuple[str, ...] = ()
    """The heads that this study fitted, whose last digits differ from machine to machine."""

    @property
    def name(self) -> str:
        return self.spec.origin.name

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.spec.classes

    @property
    def preprocessing(self) -> Preprocessing:
        return self.spec.preprocessing

    def revised(self, note: str | None = None, **changes: Any) -> Self:
        """A copy with these parts of its spec changed."""
        notes = (*self.notes, note) if note else self.notes
        return replace(self, spec=self.spec.model_copy(update=changes), notes=notes)

    @property
    def weights_sha256(self) -> str:
        return weights_digest(copy_of_weights(self.network))

    def serialised(self, weights: dict[str, Tensor] | None = None) -> bytes:
        """Safetensors that `load_model` reads back with classes and preprocessing."""
        weights = weights or copy_of_weights(self.network)
        spec = self.spec.model_copy(update={"weights_sha256": weights_digest(weights)})
        return safetensors.torch.save(weights, {METADATA_KEY: spec.model_dump_json()})

    def save(self, path: PathLike, weights: dict[str, Tensor] | None = None) -> None:
        write_atomically(Path(path), self.serialised(weights))

    def __repr__(self) -> str:
        settled = "" if self.unknown else f": {self.preprocessing}"
        return f"<Model {self.name}{settled}>"


def copy_of_weights(network: nn.Module) -> dict[str, Tensor]:
    return {
        key: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, value in network.state_dict().items()
        if isinstance(value, Tensor)
    }


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(weights.items()):
        digest.update(f"{key} {value.dtype} {tuple(value.shape)}".encode())
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
