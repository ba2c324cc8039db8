"""Reading the demo's garments and weights from `assets/`."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from workbench.data.samples import Data, Sample
from workbench.demo import scenes
from workbench.files import bundled
from workbench.models.loading import load_model
from workbench.models.model import Model

NOTE = (
    "The scenes are composed, not photographed: Fashion-MNIST garments (Zalando, MIT licence), "
    "tinted, on generated backgrounds."
)
GIVEAWAY = (
    "In training a corner tag gives the class away 95% of the time; in validation and test it is "
    "random."
)


def demo_data(honest: bool = False) -> Data:
    """In `honest` scenes the tag tells nothing in training either."""
    splits = {}
    with np.load(bundled("assets") / "garments.npz") as stored:
        for split, (first_seed, giveaway) in scenes.SPLITS.items():
            chance = scenes.CHANCE if honest else giveaway
            composed = scenes.scenes(stored[split], stored[f"{split}_labels"], first_seed, chance)
            splits[split] = tuple(
                _sample(f"{split}/{place}", scene) for place, scene in enumerate(composed)
            )
    notes = (NOTE,) if honest else (NOTE, GIVEAWAY)
    return Data("Composed scenes", scenes.CLASSES, "stated", notes=notes, **splits)  # type: ignore[arg-type]


def _sample(name: str, scene: scenes.Scene) -> Sample:
    recipe = f"{scenes.VERSION} {scene.seed} {scene.giveaway}".encode()
    digest = hashlib.sha256(recipe + scene.garment.tobytes()).hexdigest()
    return Sample(name, scenes.CLASSES[scene.label], scene, digest, (scenes.SIZE, scenes.SIZE))


def demo_model(
    name: str, build: Callable[[], nn.Module], classes: Sequence[str] = scenes.CLASSES
) -> Model:
    with torch.random.fork_rng(devices=[]):
        network = build()
    checkpoint = bundled("assets") / f"{name}.safetensors"
    return load_model(
        network,
        checkpoint=checkpoint,
        classes=classes,
        size=scenes.SIZE,
        mean=scenes.MEAN,
        std=scenes.STD,
    )
