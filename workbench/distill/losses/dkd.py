"""Decoupled distillation (Zhao et al., 2022): weigh the wrong classes apart from the right one."""

import torch
from torch import Tensor

from workbench.formulas.distributions import kl_divergence

TRUE_CLASS_WEIGHT, OTHER_CLASSES_WEIGHT = 1.0, 8.0


def dkd(student: Tensor, teacher: Tensor, classes: Tensor) -> Tensor:
    (our_sides, our_others), (their_sides, their_others) = (
        _decoupled(log_p, classes[:, None]) for log_p in (student, teacher)
    )
    true_class = kl_divergence(their_sides, our_sides)
    others = kl_divergence(their_others, our_others)
    return TRUE_CLASS_WEIGHT * true_class + OTHER_CLASSES_WEIGHT * others


def _decoupled(log_p: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """The true class against the rest, and the rest among themselves."""
    places = torch.arange(log_p.shape[1] - 1, device=log_p.device)
    others = log_p.gather(1, places + (places >= classes))
    rest = others.logsumexp(1, keepdim=True)
    return torch.cat([log_p.gather(1, classes), rest], 1), others - rest
