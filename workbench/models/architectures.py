"""Building networks by name, and what their libraries know about preprocessing."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from workbench.errors import WorkbenchError, first_line, unknown
from workbench.models.model import Origin

IMAGENET = {
    "size": 224,
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "crop_pct": 0.875,
}


@dataclass(frozen=True)
class Built:
    network: nn.Module
    origin: Origin
    preprocessing: dict[str, Any] = field(default_factory=dict)
    classes: list[str] | None = None
    has_pretrained_head: bool = False


def origin_of(name: str, arguments: Mapping[str, Any]) -> Origin:
    if name.startswith("torchvision/"):
        return Origin(library="torchvision", name=name.split("/", 1)[1], arguments=dict(arguments))
    return Origin(library="timm", name=name, arguments=dict(arguments))


def build(origin: Origin, pretrained: bool, size: tuple[int, int] | None) -> Built:
    # Random weights are the same every time, and the user's random numbers are left alone.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        try:
            if origin.library == "timm":
                return _from_timm(origin, pretrained, size)
            return _from_torchvision(origin, pretrained)
        except WorkbenchError:
            raise
        except Exception as error:  # the hub's errors change with its version
            advice = (
                "its weights are downloaded once, so connect to the internet or give checkpoint="
                if pretrained and not isinstance(error, TypeError)
                else "check the arguments"
            )
            raise WorkbenchError(
                f"{origin.name} can't be loaded ({first_line(error).split('. ')[0]}); {advice}."
            ) from error


def _from_timm(origin: Origin, pretrained: bool, size: tuple[int, int] | None) -> Built:
    import timm

    name, arguments = origin.name, dict(origin.arguments)
    if ":" not in name:  # hf-hub: and local-dir: names are not in the registry
        tagged = timm.list_pretrained()
        if not timm.is_model(name) or ("." in name and name not in tagged):
            raise unknown("timm model", name, tagged if "." in name else timm.list_models())
        if pretrained and not timm.is_model_pretrained(name.split(".")[0]):
            raise WorkbenchError(
                f"timm has no weights for {name}; give checkpoint= or pretrained=False."
            )
        published = timm.get_pretrained_cfg(name)
        if size and published and published.fixed_input_size:
            arguments.setdefault("img_size", size[0] if size[0] == size[1] else size)
    network = timm.create_model(name, pretrained=pretrained, **arguments)
    published_count = network.pretrained_cfg.get("num_classes")  # type: ignore[union-attr,operator]
    has_head = pretrained and 0 != network.num_classes == published_count
    if network.num_classes == 0:
        network.reset_classifier(2)  # type: ignore[operator]
        arguments["num_classes"] = 2
    origin = origin.model_copy(update={"arguments": arguments})
    return Built(network, origin, _timm_preprocessing(network), has_pretrained_head=has_head)


def _timm_preprocessing(network: Any) -> dict[str, Any]:
    published = network.pretrained_cfg
    keys = ("mean", "std", "crop_pct", "crop_mode", "interpolation")
    settings = IMAGENET | {key: published[key] for key in keys if published.get(key)}
    built_for = getattr(getattr(network, "patch_embed", None), "img_size", None)
    fixed = published.get("fixed_input_size") and built_for
    return settings | {
        "size": built_for if fixed else published.get("input_size", (3, 224, 224))[1:]
    }


def _from_torchvision(origin: Origin, pretrained: bool) -> Built:
    from torchvision import models

    if origin.name not in (known := models.list_models(module=models)):
        raise unknown("torchvision classifier", origin.name, known)
    weights = models.get_model_weights(origin.name)["DEFAULT"]
    network = models.get_model(
        origin.name, weights=weights if pretrained else None, **origin.arguments
    )
    preset = weights.transforms()
    preprocessing = {
        "size": preset.crop_size[0],
        "mean": preset.mean,
        "std": preset.std,
        "crop_pct": preset.crop_size[0] / (preset.resize_size[0] + 1e-6),
        "interpolation": preset.interpolation.value,
    }
    return Built(network, origin, preprocessing, has_pretrained_head=pretrained)


def adopt(module: Any, needs_preprocessing: bool) -> Built:
    """A live module, with whatever its library says about it."""
    if inspect.isclass(module) or not isinstance(module, nn.Module):
        raise WorkbenchError(
            f"A {type(module).__name__} is not a model; give a timm name or an nn.Module instance."
        )
    network = unwrapped(module)
    if isinstance(network, torch.jit.ScriptModule):
        raise WorkbenchError(
            "A TorchScript model hides its layers; give the nn.Module it came from."
        )
    origin = Origin(library="object", name=type(network).__name__)
    if published := getattr(network, "pretrained_cfg", None):
        origin = Origin(library="object", name=published.get("architecture", origin.name))
        return Built(network, origin, _timm_preprocessing(network))
    library = type(network).__module__.split(".")[0]
    if library == "torchvision":
        size = 299 if origin.name == "Inception3" else getattr(network, "image_size", 224)
        return Built(network, origin, IMAGENET | {"size": size})
    if library == "transformers":
        return _from_transformers(network, origin, needs_preprocessing)
    return Built(network, origin)


def _from_transformers(network: Any, origin: Origin, needs_preprocessing: bool) -> Built:
    labels = [str(label) for _, label in sorted(network.config.id2label.items())]
    named = len(set(labels)) == len(labels) and labels[0] != "LABEL_0"
    preprocessing = {}
    if needs_preprocessing and network.name_or_path:
        from transformers import AutoImageProcessor

        try:
            processor = AutoImageProcessor.from_pretrained(
                network.name_or_path, trust_remote_code=False
            )
        except (OSError, ValueError):
            pass  # saved without its processor: the study will ask for size, mean and std
        else:
            preprocessing = {"transform": processor}
    return Built(network, origin, preprocessing, labels if named else None)


def unwrapped(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module  # type: ignore[arg-type]
