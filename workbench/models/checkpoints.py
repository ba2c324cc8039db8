"""Reading a checkpoint file as data. Nothing in it is ever executed."""

import argparse
import json
import pathlib
import pickle
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import safe_open
from torch import Tensor
from torch.torch_version import TorchVersion

from workbench.errors import WorkbenchError, invalid
from workbench.files import PathLike
from workbench.models.model import FORMAT_VERSION, METADATA_KEY, Spec, weights_digest

SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".tar", ".bin")
SETTINGS_KEYS = ("hyper_parameters", "meta", "config", "args")
CLASS_KEYS = (
    "class_to_idx", "idx_to_class", "id2label", "label2id", "classes", "CLASSES", "class_names",
)  # fmt: skip


@dataclass(frozen=True)
class Checkpoint:
    name: str
    tensors: dict[str, Tensor]
    """Every tensor in the file, under its dotted path."""
    spec: Spec | None = None
    """Present in files that the workbench wrote."""
    classes: list[str] | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)
    architecture: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those three as timm's train.py stored them."""


def read_checkpoint(file: PathLike) -> Checkpoint:
    path = Path(file).expanduser()
    if not path.is_file():
        raise WorkbenchError(f"There is no checkpoint file {str(path)!r}; check the path.")
    try:
        return (
            _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_torch(path)
        )
    except WorkbenchError:
        raise
    except Exception as error:  # a damaged archive or pickle fails in many ways
        if isinstance(error, pickle.UnpicklingError) and (
            code := re.search(r"GLOBAL (\S+)", str(error))
        ):
            raise WorkbenchError(
                f"{path.name!r} holds Python code or objects ({code[1]}), which are never run; "
                "save only the weights, with torch.save(model.state_dict(), path)."
            ) from None
        cause = (
            "TorchScript is code" if "TorchScript" in str(error) else "damaged, or another format"
        )
        raise WorkbenchError(
            f"{path.name!r} can't be read as a checkpoint ({cause}); save it again with "
            "torch.save(model.state_dict(), path) or as safetensors."
        ) from error


def _read_safetensors(path: Path) -> Checkpoint:
    with safe_open(path, "pt") as file:
        # Copied, because Windows can't replace a file that a tensor is mapped from.
        tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        stored = (file.metadata() or {}).get(METADATA_KEY)
    if stored is None:
        return Checkpoint(path.name, tensors)
    if json.loads(stored).get("format_version", 0) > FORMAT_VERSION:
        raise WorkbenchError(f"{path.name!r} was saved by a newer workbench; upgrade to open it.")
    try:
        spec = Spec.model_validate_json(stored)
    except ValidationError as error:
        raise invalid(f"The description in {path.name!r}", error) from None
    if spec.weights_sha256 != weights_digest(tensors):
        raise WorkbenchError(
            f"The weights in {path.name!r} have been damaged; copy the file again."
        )
    return Checkpoint(path.name, tensors, spec)


def _read_torch(path: Path) -> Checkpoint:
    with torch.serialization.safe_globals(_plain_data_types()):
        content = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(content, Mapping) or not (tensors := dict(_tensors(content))):
        raise WorkbenchError(
            f"{path.name!r} holds no weights; save them with torch.save(model.state_dict(), path)."
        )
    return Checkpoint(path.name, tensors, None, _stored_classes(content), *_timm_settings(content))


def _plain_data_types() -> list[Any]:
    """What training scripts store beside the weights: arguments, scores and paths."""
    scalar, array = np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]
    allowed: list[Any] = [argparse.Namespace, np.dtype, np.ndarray, range, TorchVersion]
    allowed += {type(np.dtype(code)) for code in "?bBhiIlLqefdU"}
    for package in ("numpy.core", "numpy._core"):
        allowed += [
            (scalar, f"{package}.multiarray.scalar"),
            (array, f"{package}.multiarray._reconstruct"),
        ]
    for package in ("pathlib", "pathlib._local"):
        allowed += [
            (pathlib.PurePosixPath, f"{package}.PosixPath"),
            (pathlib.PureWindowsPath, f"{package}.WindowsPath"),
        ]
    for package in (
        "lightning.fabric.utilities.data",
        "lightning_fabric.utilities.data",
        "pytorch_lightning.utilities.parsing",
    ):
        allowed += [(dict, f"{package}.AttributeDict")]
    return allowed


def _tensors(content: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for key, value in content.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _tensors(value, f"{prefix}{key}.")


def _stored_classes(content: Mapping[Any, Any]) -> list[str] | None:
    for holder in (content, *map(content.get, SETTINGS_KEYS)):
        settings = vars(holder) if isinstance(holder, argparse.Namespace) else holder
        for names in map(settings.get, CLASS_KEYS) if isinstance(settings, Mapping) else ():
            if isinstance(names, Mapping):
                names = _in_index_order(names)
            if isinstance(names, list | tuple | np.ndarray):
                return [str(name) for name in names]
    return None


def _in_index_order(names: Mapping[Any, Any]) -> list[Any] | None:
    """From {name: index} or {index: name}; JSON turns an index that is a key into text."""
    if all(isinstance(index, int | np.integer) for index in names.values()):
        return sorted(names, key=names.__getitem__)
    if all(str(index).isdecimal() for index in names):
        return [names[index] for index in sorted(names, key=int)]
    return None


def _timm_settings(content: Mapping[Any, Any]) -> tuple[dict[str, Any], str | None, dict[str, Any]]:
    """The preprocessing, architecture and arguments on the command line of timm's train.py."""
    arguments = content.get("args")
    if "arch" not in content or not isinstance(arguments, argparse.Namespace):
        return {}, None, {}
    given = {key: value for key, value in vars(arguments).items() if value}
    settings: dict[str, Any] = {
        key: given[key] for key in ("mean", "std", "crop_pct", "interpolation") if key in given
    }
    if "input_size" in given:
        settings["size"] = tuple(given["input_size"][1:])
    elif "img_size" in given:
        settings["size"] = given["img_size"]
    pooling = {"global_pool": given["gp"]} if "gp" in given else {}
    return settings, given.get("model"), pooling | dict(given.get("model_kwargs", {}))
