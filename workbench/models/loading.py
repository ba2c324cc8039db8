"""`load_model`: a name or a module, with or without a checkpoint."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from torch import nn

from workbench.data.loading import class_names
from workbench.data.preprocessing import Preprocessing
from workbench.data.transforms import Transform, Transformed, describe
from workbench.errors import WorkbenchError, invalid
from workbench.files import PathLike, file_digest
from workbench.models.architectures import Built, adopt, build, origin_of
from workbench.models.checkpoints import SUFFIXES, Checkpoint, read_checkpoint
from workbench.models.copies import private_copy
from workbench.models.model import Model, Origin, Spec
from workbench.models.weights import load_weights
from workbench.names import STUDENT, unique_names

ESSENTIAL = frozenset({"size", "mean", "std"})

ModelSource = Model | str | PathLike | nn.Module


def load_model(
    source: str | PathLike | nn.Module,
    *,
    checkpoint: PathLike | None = None,
    weights: str | None = None,
    classes: Sequence[str] | None = None,
    size: int | tuple[int, int] | None = None,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    crop_pct: float | None = None,
    crop_mode: str | None = None,
    interpolation: str | None = None,
    channels: str | None = None,
    fill: tuple[int, int, int] | None = None,
    transform: Transform | None = None,
    expected_accuracy: float | None = None,
    pretrained: bool = True,
    fit_head: bool = False,
    arguments: Mapping[str, Any] | None = None,
) -> Model:
    """A timm name, `torchvision/NAME`, an `nn.Module`, or a safetensors file that a run saved.

    Args:
        checkpoint: a file of weights. Without one, a name means its published weights.
        weights: which entry of the checkpoint to take, where it holds several.
        classes: the name of each output, in order.
        size, mean, std, crop_pct, crop_mode, interpolation, channels, fill: the preprocessing
            that the model is evaluated with; see `Preprocessing`.
        transform: the same as a function from a Pillow image to a tensor.
        expected_accuracy: the validation accuracy that you know, which a study checks first.
        pretrained: False builds a named architecture with random weights.
        fit_head: replace the head by one fitted on the study's training images.
        arguments: passed on to `timm.create_model` or torchvision's builder.
    """
    settings = {
        "size": size, "mean": mean, "std": std, "crop_pct": crop_pct, "crop_mode": crop_mode,
        "interpolation": interpolation, "channels": channels, "fill": fill, "transform": transform,
    }  # fmt: skip
    stated = {key: value for key, value in settings.items() if value is not None}
    if transform is not None and len(stated) > 1:
        raise WorkbenchError(
            "transform= is the whole preprocessing; give it or the settings, not both."
        )
    if expected_accuracy is not None and not 0 <= expected_accuracy <= 1:
        raise WorkbenchError("expected_accuracy= is a fraction; write 0.92 for 92%.")
    if isinstance(source, str | os.PathLike) and str(source).endswith(".safetensors"):
        if checkpoint is not None:
            raise WorkbenchError(f"{str(source)!r} holds weights already; leave out checkpoint=.")
        checkpoint = source
    file = None if checkpoint is None else read_checkpoint(checkpoint)
    stored = file.spec if file else None
    if transform is not None:
        stated = dict(describe(transform))
    elif file:
        stated = (stored.preprocessing.model_dump() if stored else file.preprocessing) | stated

    built = _built(source, file, stated, arguments or {}, pretrained)
    network, notes = built.network, []
    if file:
        network = private_copy(network) if isinstance(source, nn.Module) else network
        notes.append(load_weights(network, built.origin.name, file, weights, fit_head))
    is_published = file is None and not isinstance(source, nn.Module)
    is_untrained = is_published or not (pretrained or file)
    head = "pretrained" if built.has_pretrained_head else "random" if is_untrained else "trained"
    if is_untrained:
        notes.append("Published weights." if pretrained else "Random weights.")
    if classes is None:
        classes = (stored.classes if stored else file.classes if file else None) or built.classes

    defaults = (
        dict(describe(built.preprocessing["transform"]))
        if "transform" in built.preprocessing
        else built.preprocessing
    )
    unstated = ESSENTIAL - set(stated)
    spec = Spec.model_validate(
        {
            "origin": built.origin,
            "preprocessing": _preprocessing(network, defaults, stated),
            "head": "random" if fit_head else stored.head if stored else head,
            "classes": None if classes is None else class_names(classes),
            "outputs": stored.outputs if stored else None,
        }
    )
    return Model(
        network,
        spec,
        tuple(notes),
        assumed=frozenset() if is_published else unstated & set(defaults),
        unknown=unstated - set(defaults),
        expected_accuracy=expected_accuracy,
        file=(Path(checkpoint).name, file_digest(Path(checkpoint))) if checkpoint else None,
    )


def as_model(source: ModelSource) -> Model:
    return source if isinstance(source, Model) else load_model(source)


def named_teachers(teachers: Any) -> dict[str, Model]:
    """One teacher, a list or a dict, as models by name."""
    if isinstance(teachers, Mapping):
        named = {str(name): as_model(source) for name, source in teachers.items()}
    else:
        models = [
            as_model(one)
            for one in (teachers if isinstance(teachers, list | tuple) else [teachers])
        ]
        named = dict(zip(unique_names(model.name for model in models), models, strict=True))
    if not named or STUDENT in named:
        raise WorkbenchError(
            "A study needs a teacher, and none may be called 'student'; give or rename one."
        )
    return named


def _built(
    source: Any,
    file: Checkpoint | None,
    stated: dict[str, Any],
    arguments: Mapping[str, Any],
    pretrained: bool,
) -> Built:
    if not isinstance(source, str | os.PathLike):
        if arguments:
            raise WorkbenchError("arguments= builds a model by name; a module is already built.")
        return adopt(source, needs_preprocessing=not set(stated) >= ESSENTIAL)
    name = str(source)
    if name.endswith(SUFFIXES):
        if not (file and file.spec and file.spec.origin.library != "object"):
            raise WorkbenchError(
                f"{name!r} holds weights but no architecture; give that too, as in "
                'load_model("resnet18", checkpoint=path) or load_model(module, checkpoint=path).'
            )
        origin = _self_contained(file.spec.origin, file)
    else:
        origin = _as_trained(origin_of(name, arguments), file)
    size = (
        _preprocessing(nn.Identity(), {}, {"size": stated["size"]}).size
        if "size" in stated
        else None
    )
    built = build(origin, pretrained and file is None, size)
    if origin.library == "timm" and _is_grey(built.network, file, stated):
        grey = origin.model_copy(update={"arguments": origin.arguments | {"in_chans": 1}})
        return build(grey, pretrained and file is None, size)
    return built


def _self_contained(origin: Origin, file: Checkpoint) -> Origin:
    """A file must not make timm fetch or open anything else."""
    if ":" in origin.name or any(
        "pretrained" in key or "checkpoint" in key for key in origin.arguments
    ):
        raise WorkbenchError(
            f"{file.name!r} points to another source; give it as the checkpoint= of a module."
        )
    return origin


def _as_trained(origin: Origin, file: Checkpoint | None) -> Origin:
    """With the settings that leave no trace in the weights, and so would go wrong unnoticed."""
    if file is None:
        return origin
    if origin.library == "torchvision":
        if (
            origin.name in ("googlenet", "inception_v3")
            and "transform_input" not in origin.arguments
        ):
            raise WorkbenchError(
                f"{origin.name} rescales its input only if it began from published weights; say "
                "which with arguments={'transform_input': True} or False."
            )
        return origin
    if file.architecture is None or ":" in file.architecture + origin.name:
        return origin
    if file.architecture.split(".")[0] != origin.name.split(".")[0]:
        raise WorkbenchError(
            f"{file.name!r} was trained as {file.architecture}, not {origin.name}; give that name."
        )
    stored = _self_contained(origin_of(file.architecture, file.arguments), file)
    name = origin.name if "." in origin.name else stored.name
    return origin_of(name, stored.arguments | origin.arguments)


def _first_convolution(network: nn.Module) -> tuple[str, int]:
    """Its path, and how many channels it takes."""
    found = (
        (path, m.in_channels) for path, m in network.named_modules() if isinstance(m, nn.Conv2d)
    )
    return next(found, ("", 3))


def _is_grey(network: nn.Module, file: Checkpoint | None, stated: dict[str, Any]) -> bool:
    path, depth = _first_convolution(network)
    if file is None or depth == 1:
        return depth != 1 and stated.get("channels") == "grey"
    stems = (value for key, value in file.tensors.items() if f".{key}".endswith(f".{path}.weight"))
    return any(stem.shape[1:2] == (1,) for stem in stems)


def _preprocessing(
    network: nn.Module, defaults: dict[str, Any], stated: dict[str, Any]
) -> Preprocessing:
    settings: dict[str, Any] = {"size": 224} | defaults | stated
    if "transform" in stated or ("transform" in defaults and not stated):
        return Transformed(**settings)
    settings = {key: value for key, value in settings.items() if key in Preprocessing.model_fields}
    if _first_convolution(network)[1] == 1:
        settings.setdefault("channels", "grey")
    if settings.get("channels") == "grey":
        settings |= {
            key: np.mean(defaults[key]) for key in {"mean", "std"} & set(defaults) - set(stated)
        }
    try:
        return Preprocessing.model_validate(settings)
    except ValidationError as error:
        raise invalid("The preprocessing", error) from None
