"""Copies of a classifier with one thing changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from workbench.cache import Arrays
from workbench.data.samples import Sample
from workbench.errors import WorkbenchError
from workbench.measure.evidence import Evidence
from workbench.measure.head_fitting import head_paths
from workbench.models.classifier import Classifier
from workbench.models.copies import private_copy
from workbench.models.heads import linear_layers

STATISTICS_BATCH = 32


def _copy(classifier: Classifier, values: Mapping[str, np.ndarray | torch.Tensor]) -> Classifier:
    """With these parameters or buffers replaced."""
    network = private_copy(classifier.network)
    network.load_state_dict({key: torch.as_tensor(one) for key, one in values.items()}, False)
    return Classifier(classifier.name, replace(classifier.model, network=network))


def batch_norms(network: nn.Module) -> dict[str, _BatchNorm]:
    return {
        path: module
        for path, module in network.named_modules()
        if isinstance(module, _BatchNorm) and module.running_mean is not None
    }


def with_fresh_statistics(
    evidence: Evidence, classifier: Classifier, samples: Sequence[Sample]
) -> Classifier:
    """Batch norm's means and variances, estimated again on `samples`. No label is used."""

    def estimate() -> Arrays:
        scratch = _copy(classifier, {})
        norms = batch_norms(scratch.network)
        for norm in norms.values():
            norm.reset_running_stats()
            norm.train().momentum = None
        parts = np.array_split(np.arange(len(samples)), max(1, len(samples) // STATISTICS_BATCH))
        with torch.no_grad():
            for part in parts:
                scratch(classifier.preprocessing([evidence.pictures(samples[i]) for i in part]))
        return {
            f"{path}.{name}": getattr(norm, name).cpu().numpy()
            for path, norm in norms.items()
            if norm.num_batches_tracked  # an auxiliary head's never ran
            for name in ("running_mean", "running_var")
        }

    with evidence.lock:
        return _copy(classifier, evidence.measure("statistics", classifier, samples, estimate))


def with_offsets(classifier: Classifier, offsets: np.ndarray) -> Classifier | None:
    """Each class's logit raised by so much; None unless it ends in a linear layer with a bias."""
    try:
        biases = {
            path: linear_layers(classifier.network)[path].bias for path in head_paths(classifier)
        }
    except WorkbenchError:
        return None
    outputs, changed = list(classifier.model.spec.outputs or range(len(offsets))), {}
    for path, bias in biases.items():
        if bias is None:
            return None
        values = changed[f"{path}.bias"] = bias.detach().cpu().numpy().copy()
        if len(values) == 1:  # one output is the difference of two logits
            values += (offsets[1] - offsets[0]) * (outputs[1] - outputs[0])
        else:
            values[outputs] += offsets
    return _copy(classifier, changed)


def revived(classifier: Classifier, dead: Mapping[str, np.ndarray]) -> Classifier:
    """By module path, these units get a living unit's scale and no bias, to be trained again."""
    changed = {}
    for path, units in dead.items():
        for name, parameter in classifier.network.get_submodule(path).named_parameters(
            recurse=False
        ):
            values = parameter.detach().cpu().clone()
            if name == "bias":
                values[units] = 0
            elif values.ndim == 1:
                values[units] = 1.0 if units.all() else values[~units].abs().median()
            elif not units.all():
                noise = torch.randn(values[units].shape, generator=torch.Generator().manual_seed(0))
                values[units] = noise * values[~units].square().mean().sqrt()
            changed[f"{path}.{name}"] = values
    return _copy(classifier, changed)
