"""Whether a model's heatmaps mean anything, measured on a few images for its own answers."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from workbench.cache import Arrays
from workbench.formulas.intervals import resampled
from workbench.formulas.maps import spearman
from workbench.measure import heatmaps
from workbench.measure.attribution import family, maps_of
from workbench.measure.evidence import Evidence
from workbench.measure.passes import class_weights, observe_frozen
from workbench.models.classifier import Classifier
from workbench.models.forgetting import with_random_weights
from workbench.progress import track

IMAGES = 32
SHARES = np.linspace(0, 1, 9)
"""Of the pixels, the hottest first."""
BLIND = 0.5
"""A map that stays this similar with random weights shows the picture, and not the model."""


def _sample(evidence: Evidence, name: str, method: str) -> tuple[np.ndarray, ...]:
    """The rows, the model's answers, and their maps."""
    rows = evidence.order[:IMAGES]
    answers = evidence.predicted(name)[rows]
    return rows, answers, heatmaps.heatmaps(evidence, name, rows, None, answers, method)


def _curves(classifier: Classifier, inputs: Tensor, logits: np.ndarray, maps: np.ndarray) -> Arrays:
    """Images × shares: the answer's probability as pixels turn to the mean colour (deletion), or
    return to a blurred picture (insertion)."""
    size, answers = inputs.shape[2:], logits.argmax(1)
    heat = functional.interpolate(torch.tensor(maps)[:, None].float(), size, mode="bilinear")
    # Cold areas are taken in a random order, and not from the top down.
    draw = torch.Generator().manual_seed(0)
    ties = functional.interpolate(
        torch.rand(len(maps), 1, 8, 8, generator=draw), size, mode="bilinear"
    )
    order = (
        torch.where(heat > 0, heat, -ties).flatten(1).argsort(dim=1, descending=True, stable=True)
    )
    rank = order.argsort(1).view_as(heat)
    blurred = functional.interpolate(
        functional.adaptive_avg_pool2d(inputs, 4), size, mode="bilinear"
    )

    def chances(images: Tensor) -> Tensor:
        found = observe_frozen(classifier, images).logits.softmax(1).cpu()
        return found.expand(len(answers), -1)[np.arange(len(answers)), answers]

    whole = torch.from_numpy(logits).softmax(1).amax(1)
    deletion, insertion = [whole], [chances(blurred)]
    for share in track(SHARES[1:-1].tolist(), f"Checking the heatmaps of {classifier.name}"):
        is_hot = rank < share * size.numel()
        deletion.append(chances(inputs * ~is_hot))
        insertion.append(chances(inputs.where(is_hot, blurred)))
    return {
        "deletion": torch.stack([*deletion, chances(torch.zeros_like(inputs[:1]))], 1).numpy(),
        "insertion": torch.stack([*insertion, whole], 1).numpy(),
    }


def _measured(evidence: Evidence, name: str, method: str) -> tuple[Arrays, Arrays]:
    """The curves of the method's maps, and of random maps on the same grid."""
    rows, _, maps = _sample(evidence, name, method)
    logits = evidence.logits(name)[rows]
    noise = np.random.default_rng(evidence.seed).random(maps.shape)

    def of(key: object, values: np.ndarray) -> Arrays:
        return evidence.remember(
            "deletion and insertion",
            [name],
            key,
            lambda: _curves(evidence.model(name), evidence.inputs(name, rows), logits, values),
        )

    return of(method, maps), of(maps.shape, noise)


def curves(evidence: Evidence, name: str, method: str) -> pd.DataFrame:
    own, random = _measured(evidence, name, method)
    columns = {kind: values.mean(0) for kind, values in own.items()}
    columns |= {f"{kind}_random": values.mean(0) for kind, values in random.items()}
    return pd.DataFrame(columns, pd.Index(SHARES, name="share"))


def _with_random_weights(evidence: Evidence, name: str, method: str) -> np.ndarray:
    rows, answers, _ = _sample(evidence, name, method)

    def measure() -> Arrays:
        blank = Classifier(
            name, with_random_weights(name, evidence.model(name).model, evidence.seed)
        )
        weights, layer = class_weights(blank, torch.tensor(answers)), evidence.layer(name, None)
        return maps_of(
            blank, lambda part: evidence.inputs(name, rows[part]), weights, layer, method
        )

    return evidence.remember("random weights' maps", [name], family(method), measure)[method]


def _row(evidence: Evidence, name: str, method: str) -> dict[str, object]:
    from scipy.integrate import trapezoid

    rows, _, maps = _sample(evidence, name, method)
    own, random = (
        {kind: trapezoid(values, SHARES) for kind, values in one.items()}
        for one in _measured(evidence, name, method)
    )
    lead = resampled(own["insertion"] - own["deletion"] - random["insertion"] + random["deletion"])
    # A map that goes blank with random weights has lost all of its similarity.
    similarity = np.nan_to_num(spearman(maps, _with_random_weights(evidence, name, method)))
    masked = heatmaps.mask_shares(evidence, name, rows, maps).dropna().mean()
    verdict = "passes" if lead.low > 0 else "no better than random"
    return {
        "verdict": verdict if similarity.mean() < BLIND else "ignores the weights",
        **{kind: float(values.mean()) for kind, values in own.items()},
        **{f"{kind}_random": float(values.mean()) for kind, values in random.items()},
        **dict(zip(("lead", "lead_low", "lead_high"), asdict(lead).values(), strict=True)),
        "similarity_when_randomised": float(similarity.mean()),
        "in_mask": masked["inside"],
        "mask_area": masked["chance"],
        "height": maps.shape[1],
        "width": maps.shape[2],
        "images": len(rows),
    }


def checks(evidence: Evidence, names: Sequence[str], methods: Sequence[str]) -> pd.DataFrame:
    pairs = pd.MultiIndex.from_product([names, methods], names=["model", "method"])
    return pd.DataFrame([_row(evidence, name, method) for name, method in pairs], pairs)
