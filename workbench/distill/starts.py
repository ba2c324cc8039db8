"""The weights that a run and its control begin with."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from workbench.distill.batches import Stream
from workbench.models.classifier import Classifier
from workbench.models.model import Model, copy_of_weights
from workbench.names import STUDENT


def starting_model(stream: Stream) -> Model:
    student = stream.materials.frozen(STUDENT).model
    if not stream.recipe.afresh:
        return student
    fresh = Classifier(STUDENT, student)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(stream.recipe.seed)
        _forget(fresh.network.cpu())
    return replace(student, network=fresh.network)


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
