"""A plain training loop, such as a user might have written, with the faults that plants ask for."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from workbench.data.samples import Data
from workbench.demo.plants import Schooling
from workbench.demo.spoiling import some
from workbench.models.classifier import crashes_channels_last
from workbench.models.model import Model

BATCH = 32


def train(
    model: Model, data: Data, schooling: Schooling, steps: int, rate: float, teacher: Model | None
) -> None:
    network, draw = model.network, torch.Generator().manual_seed(schooling.seed)
    count = max(len(data.classes), round(schooling.images * len(data.train)))
    samples = some(data.train, count, schooling.seed)
    pictures = [sample.source.picture() for sample in samples]
    inputs = model.preprocessing(pictures)
    labels = _merged(torch.from_numpy(data.label_indices(samples)), data, schooling.merged)
    if teacher:
        with torch.no_grad():
            parts = teacher.preprocessing(pictures).split(BATCH)
            labels = torch.cat([teacher.network.eval()(part) for part in parts]).softmax(1)
    is_unsafe = any(map(crashes_channels_last, network.modules()))
    layout = torch.contiguous_format if is_unsafe else torch.channels_last
    network.to(memory_format=layout).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    # Too few steps are a run that was cut short, and not a short schedule that ran to its end.
    taken = max(3, round(steps * schooling.steps))
    planned = steps if schooling.role == "student" and schooling.steps < 0.5 else taken
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, planned, pct_start=0.15)
    for step in range(taken):
        if schooling.killed and step == taken // 2:
            _kill(network, schooling.killed, draw)
        rows = torch.randperm(len(inputs), generator=draw)[:BATCH]
        batch = _augmented(inputs[rows], draw) if schooling.augment else inputs[rows]
        logits = network(batch.contiguous(memory_format=layout))
        optimiser.zero_grad()
        loss = functional.cross_entropy(logits, labels[rows], label_smoothing=schooling.smoothing)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step()
        schedule.step()
    network.eval()


def _merged(labels: torch.Tensor, data: Data, share: float) -> torch.Tensor:
    answers = torch.arange(len(data.classes))
    lost = int(np.ceil(share * len(answers)))
    answers[:lost] = answers[lost:].repeat(lost + 1)[:lost]
    return answers[labels]


def _augmented(batch: torch.Tensor, draw: torch.Generator) -> torch.Tensor:
    side, reach = batch.shape[-1], batch.shape[-1] // 16
    top, left = torch.randint(2 * reach + 1, (2,), generator=draw).tolist()
    batch = functional.pad(batch, [reach] * 4, "replicate")[..., top:, left:][..., :side, :side]
    return torch.cat([batch[: len(batch) // 2].flip(-1), batch[len(batch) // 2 :]])


@torch.no_grad()
def _kill(network: nn.Module, share: float, draw: torch.Generator) -> None:
    """Biases thrown far below zero, as by one bad step, in the later half of the network."""
    modules = list(network.named_modules())
    before_activation = [
        module
        for (path, module), (_, following) in pairwise(modules)
        if path.endswith("fc1")
        or (isinstance(module, nn.BatchNorm2d) and _has_activation(module, following))
    ]
    for module in before_activation[len(before_activation) // 2 :]:
        units = torch.randperm(len(module.bias), generator=draw)
        module.bias[units[: round(share * len(units))]] = -100


def _has_activation(norm: nn.Module, following: nn.Module) -> bool:
    if hasattr(norm, "act"):  # timm's BatchNormAct2d
        return not isinstance(norm.act, nn.Identity)
    return isinstance(following, nn.ReLU | nn.Identity)
