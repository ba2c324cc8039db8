"""A small network in a frozen teacher, trained until the teacher's features hide the domain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.data.samples import Sample
from workbench.errors import WorkbenchError
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.models.model import Model, Origin
from workbench.models.taps import differentiable, tapped
from workbench.progress import track

BATCH, RATE, CRITIC_WIDTH = 16, 3e-3, 64


class Adapted(nn.Module):
    """A layer, then a gain and a shift for each channel that follow from the image's mean output.

    It goes after the first stage, since by later ones a shift of domain has done its damage.
    """

    def __init__(self, original: nn.Module, layer: Layer) -> None:
        super().__init__()
        self.original, self._layer, width = original, layer, layer.channels
        self.adapter = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2 * width)
        )
        for parameter in self.adapter[2].parameters():
            nn.init.zeros_(parameter)

    def forward(self, *inputs: Any, **options: Any) -> Tensor:
        features = self.original(*inputs, **options)
        settings = self.adapter(self._layer.as_tokens(features).mean(2))
        spread = settings[(..., *[None] * (features.ndim - 2))]
        gain, shift = (
            one.permute(np.argsort(self._layer.axes).tolist()) for one in spread.chunk(2, 1)
        )
        return features * gain.exp() + shift


def reversing_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is turned round (Ganin and Lempitsky, 2015)."""
    return values.detach() - strength * (values - values.detach())


def adapted(
    evidence: Evidence, name: str, hinted: Layer, foreign: Sequence[Sample], steps: int
) -> Model:
    """It keeps the teacher's answers at home, while a critic guesses the domain at `hinted`."""
    original, first = evidence.model(name), evidence.stages(name)[0]
    order = list(original.anatomy.calls)
    if order.index(hinted.path) < order.index(first.path):
        raise WorkbenchError(
            f"{hinted.path!r} comes before the adapter; hint {first.path!r} or a later layer."
        )
    copy, draw = Classifier(name, original.model), np.random.default_rng(evidence.seed)
    with torch.random.fork_rng(devices=[]), differentiable():
        torch.default_generator.manual_seed(evidence.seed)
        wrapped = Adapted(copy.network.get_submodule(first.path), first).to(copy.device).eval()
        critic = nn.Sequential(
            nn.BatchNorm1d(hinted.channels),
            nn.Linear(hinted.channels, CRITIC_WIDTH),
            nn.ReLU(),
            nn.Linear(CRITIC_WIDTH, 1),
        ).to(copy.device)
    copy.network.set_submodule(first.path, wrapped)
    home = [evidence.data.train[row] for row in draw.permutation(len(evidence.data.train))]
    home = home[: BATCH * steps]
    answers = torch.tensor(evidence.logits_on(original, home), device=copy.device).softmax(1)
    is_foreign = (torch.arange(2 * BATCH, device=copy.device) >= BATCH).float()
    # Little momentum, as is usual where two networks work against each other.
    optimiser = torch.optim.Adam(
        [*wrapped.adapter.parameters(), *critic.parameters()], betas=(0.5, 0.99)
    )
    for step in track(range(steps), f"Adapting {name}"):
        rows, others = (draw.integers(len(one), size=BATCH) for one in (home, foreign))
        samples = [home[row] for row in rows] + [foreign[row] for row in others]
        with evidence.lock, differentiable(), tapped(copy.network, [hinted.path]) as outputs:
            logits = copy(copy.preprocessing(evidence.pictures.of(samples)))
            features = hinted.as_tokens(outputs[hinted.path]).mean(2)
            guesses = critic(reversing_gradient(features, min(1, 3 * step / steps)))[:, 0]
            loss = functional.cross_entropy(logits[:BATCH], answers[rows])
            loss += functional.binary_cross_entropy_with_logits(guesses, is_foreign)
            optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    note = (
        f"An adapter after {first.path} was trained here, so that {hinted.path} hides the domain."
    )
    origin = Origin(library="object", name=f"{original.model.name}, adapted")
    return replace(copy.model.revised(note, origin=origin), expected_accuracy=None, file=None)
