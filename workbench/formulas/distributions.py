"""Soft labels and the distances between them: in nats, over the last axis, in log space."""

import math

import torch
from torch import Tensor


def log_soft_labels(logits: Tensor, temperature: float = 1.0) -> Tensor:
    return torch.log_softmax(logits / temperature, dim=-1)


def entropy(log_p: Tensor) -> Tensor:
    return -(log_p.exp() * log_p).sum(-1)


def kl_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p‖q). Rounding can leave it a hair below zero, which training must not clip."""
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def js_divergence(log_a: Tensor, log_b: Tensor) -> Tensor:
    log_middle = torch.logaddexp(log_a, log_b) - math.log(2)
    both = kl_divergence(log_a, log_middle) + kl_divergence(log_b, log_middle)
    return (both / 2).clamp(0, math.log(2))


def suggested_temperature(logits: Tensor) -> float:
    """Half the standard deviation of the logits, centred per image; at least 1."""
    centred = logits - logits.mean(-1, keepdim=True)
    return max(1.0, centred.std().item() / 2)
