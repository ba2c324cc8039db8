"""Domain-robust hints: the teacher's features, altered until they no longer tell the domain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.data.loading import load_data
from workbench.data.samples import Sample
from workbench.distill.recipe import Hint
from workbench.errors import WorkbenchError, unknown
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.models.model import Model, Origin
from workbench.models.taps import differentiable, tapped
from workbench.progress import track
from workbench.study import Study
from workbench.uses.use import Exam, Use, held_out

ADAPTED = "adapted"
BATCH, RATE, JUDGE_WIDTH = 16, 3e-3, 64


def domain_robust(
    study: Study,
    domain: str,
    unlabelled: Any,
    hint: Hint | None = None,
    teacher: str | None = None,
    steps: int = 300,
) -> Use:
    """The use's study has the teacher twice: "adapted", which the recipe uses, and as it was.

    Args:
        domain: one of the data's `domains=`, which is only judged on.
        unlabelled: a folder or dataset of other images from that domain, which join training.
        hint: the adapter follows its teacher layer; by default the suggested `fitnet` hint.
        steps: of the adapter's training, each on 16 images of either domain.
    """
    evidence, name = study.evidence, study.evidence.teacher(teacher)
    if domain not in study.data.domains:
        raise unknown(
            "domain called", domain, study.data.domains or ["those of load_data(domains=)"]
        )
    data = load_data(study.data, unlabelled=unlabelled)
    foreign = data.train[len(study.data.train) :]
    if not {one.digest for one in foreign}.isdisjoint(one.digest for one in data.domains[domain]):
        raise WorkbenchError(
            f"Some of the unlabelled images are among those that {domain!r} is judged on; "
            "give others of that domain."
        )
    hints = [hint] if hint else study.suggested_recipe(name, "fitnet").hints
    layer = evidence.layer(name, hints[0].teacher_layer if hints else None)
    teachers = {ADAPTED: adapted(evidence, name, layer, foreign, steps)}
    teachers[name] = evidence.model(name).model
    wider = Study(
        data, teachers, evidence.model("student").model, seed=evidence.seed,
        sample_size=evidence.sample_size, runs=study.runs,
    )  # fmt: skip
    exams = {"the training domain": Exam(held_out(data)), domain: Exam(data.domains[domain])}
    return Use(wider, wider.suggested_recipe(ADAPTED).but(hints=hints), exams)


class Adapted(nn.Module):
    """A layer, and a small network that adds a correction to each of its cells; at first none."""

    def __init__(self, original: nn.Module, layer: Layer) -> None:
        super().__init__()
        self.original, self._axis = original, layer.axes[1]
        last = nn.Linear(layer.channels, layer.channels)
        nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
        self.adapter = nn.Sequential(nn.Linear(layer.channels, layer.channels), nn.ReLU(), last)

    def forward(self, *inputs: Any, **options: Any) -> Tensor:
        features = self.original(*inputs, **options)
        return features + self.adapter(features.movedim(self._axis, -1)).movedim(-1, self._axis)


def reversing_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is turned round (Ganin and Lempitsky, 2015)."""
    return values.detach() - strength * (values - values.detach())


def adapted(
    evidence: Evidence, name: str, layer: Layer, foreign: Sequence[Sample], steps: int
) -> Model:
    """The adapter keeps the teacher's answers at home, and hides the domain from a classifier."""
    original, home = evidence.model(name), evidence.data.train
    if not home:
        raise WorkbenchError("The study has no training images to adapt the teacher on; name them.")
    copy = Classifier(ADAPTED, original.model)
    with torch.random.fork_rng(devices=[]), differentiable():
        torch.default_generator.manual_seed(evidence.seed)
        wrapped = Adapted(copy.network.get_submodule(layer.path), layer).to(copy.device).eval()
        judge = nn.Sequential(
            nn.BatchNorm1d(layer.channels), nn.Linear(layer.channels, JUDGE_WIDTH), nn.ReLU(),
            nn.Linear(JUDGE_WIDTH, 1),
        ).to(copy.device)  # fmt: skip
    copy.network.set_submodule(layer.path, wrapped)
    draw = np.random.default_rng(evidence.seed)
    home = [home[row] for row in draw.permutation(len(home))[: BATCH * steps]]
    answers = torch.tensor(evidence.logits_on(original, home), device=copy.device).softmax(1)
    is_foreign = (torch.arange(2 * BATCH, device=copy.device) >= BATCH).float()
    optimiser = torch.optim.Adam([*wrapped.adapter.parameters(), *judge.parameters()], RATE)
    for step in track(range(steps), f"Adapting {name}"):
        rows, others = (draw.integers(len(one), size=BATCH) for one in (home, foreign))
        samples = [home[row] for row in rows] + [foreign[row] for row in others]
        with differentiable(), tapped(copy.network, [layer.path]) as outputs:
            logits = copy(copy.preprocessing(evidence.pictures.of(samples)))
            features = layer.as_tokens(outputs[layer.path]).mean(2)
            guesses = judge(reversing_gradient(features, step / steps))[:, 0]
            loss = functional.cross_entropy(logits[:BATCH], answers[rows])
            loss += functional.binary_cross_entropy_with_logits(guesses, is_foreign)
            optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    note = f"An adapter after {layer.path} was trained here to hide the domain."
    origin = Origin(library="object", name=f"{original.model.name}, adapted")
    return replace(copy.model.revised(note, origin=origin), expected_accuracy=None, file=None)
