"""A classifier as it was before any training."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from workbench.models.classifier import Classifier
from workbench.models.model import Model, copy_of_weights


def with_random_weights(name: str, model: Model, seed: int) -> Model:
    fresh = Classifier(name, model)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        _forget(fresh.network.cpu())
    return replace(model, network=fresh.network)


def _forget(network: nn.Module) -> None:
    """Each module's own initialisation. A parameter that has none, such as a position embedding,
    is drawn from a normal distribution with the mean and spread that it had."""
    before: dict[str, Tensor] = copy_of_weights(network)
    for module in network.modules():
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if callable(reset):
            reset()
    for name, parameter in network.named_parameters():
        if torch.equal(parameter, before[name]):
            parameter.normal_(parameter.mean().item(), parameter.std(correction=0).item())
