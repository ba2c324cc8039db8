"""Soft labels and the distances between them: in nats, over the last axis, in log space."""

import math

import torch
from torch import Tensor


def log_soft_labels(logits: Tensor, temperature: Tensor | float = 1.0) -> Tensor:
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


def standardised(logits: Tensor, spread: Tensor | None = None) -> Tensor:
    """Each image's logits as z-scores (n − 1), or centred and divided by `spread`."""
    spread = logits.std(-1, keepdim=True) if spread is None else spread
    return (logits - logits.mean(-1, keepdim=True)) / (spread + 1e-7)


def consensus_weights(log_p: Tensor, strength: float) -> Tensor:
    """From teachers × images × classes, weights ∝ exp(−strength · mean JS to the others)."""
    if not strength or len(log_p) < 3:
        return log_p.new_full(log_p.shape[:2], 1 / len(log_p))
    distances = torch.stack([js_divergence(one, log_p).sum(0) for one in log_p]) / (len(log_p) - 1)
    return torch.softmax(-strength * distances, 0)


def suggested_temperature(logits: Tensor) -> float:
    """Half the standard deviation of the logits, centred per image; at least 1."""
    centred = logits - logits.mean(-1, keepdim=True)
    return max(1.0, centred.std().item() / 2)
