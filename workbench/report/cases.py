"""Single pictures: which are shown, their heatmaps, and a sentence on each."""

from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from workbench.data.preprocessing import thumbnail
from workbench.data.samples import Picture
from workbench.figures import overlays
from workbench.formulas.maps import overlap
from workbench.measure import heatmaps, single
from workbench.measure.evidence import Evidence
from workbench.report.scores import ROLES

SIDE = 320
KINDS = (
    "Only the student is wrong",
    "Both are wrong",
    "Only the teacher is wrong",
    "Both are right, with unlike heatmaps",
    "Both are right",
)
TURNS = (0, 4, 1, 0, 3, 2)
"""The order in which the kinds give their next picture."""
ALIKE, UNLIKE = 0.6, 0.3
PLACES = (
    "at the top left", "at the top", "at the top right",
    "on the left", "in the middle", "on the right",
    "at the bottom left", "at the bottom", "at the bottom right",
)  # fmt: skip


def kinds_of(answers: pd.DataFrame, likeness: np.ndarray) -> np.ndarray:
    """Each image's place in KINDS."""
    theirs, ours = (answers[role] == answers["label"] for role in ROLES)
    return np.select([theirs & ~ours, ~ours, ~theirs, likeness < UNLIKE], [0, 1, 2, 3], 4)


def drawn(kinds: np.ndarray, order: np.ndarray, count: int) -> list[int]:
    """The kinds take turns, each going through its images in the seeded order."""
    queues = [iter(order[kinds[order] == kind].tolist()) for kind in range(len(KINDS))]
    turns = chain.from_iterable(zip_longest(*(queues[kind] for kind in TURNS)))
    return sorted(islice((row for row in turns if row is not None), count), key=kinds.__getitem__)


@dataclass(frozen=True)
class Opinion:
    """One model's view of a picture."""

    answers: list[tuple[str, float]]
    """The likeliest classes, with their probabilities."""
    heatmap: Markup | None = None
    place: str | None = None
    """Where its evidence lies; None if it has none."""


@dataclass(frozen=True)
class Case:
    name: str
    key: str
    label: str | None
    photo: Markup | None
    opinions: dict[str, Opinion]
    likeness: float = np.nan

    @property
    def likeness_in_words(self) -> str:
        if self.likeness >= ALIKE:
            return "much alike"
        return "only somewhat alike" if self.likeness >= UNLIKE else "unlike"


def explained(
    pair: Evidence,
    picture: Picture,
    name: str,
    key: str,
    label: str | None,
    photos: bool,
    maps: bool,
) -> Case:
    """Each model's map is for its own answer."""
    photo = thumbnail(picture, SIDE)
    ground = photo if photos else Image.new("RGB", photo.size, "grey")
    shown, models = Markup(overlays.address(photo)) if photos else None, list(pair.models)
    if not maps:
        bare = (
            Opinion(_likeliest(pair, single.probabilities(pair, one, picture))) for one in models
        )
        return Case(name, key, label, shown, dict(zip(ROLES, bare, strict=True)))

    found, opinions = [single.explained(pair, one, picture, "gradcam") for one in models], {}
    for role, one in zip(ROLES, found, strict=True):
        heated = overlays.heat(ground, one.on_the_whole(photo.size[::-1]), 0.7 if photos else 1)
        answers = _likeliest(pair, one.probabilities)
        opinions[role] = Opinion(answers, Markup(overlays.address(heated)), _place(one.heatmap))
    shared = overlap(*(one.box[None] for one in found)).clip(0, 1)
    placed = (heatmaps.Placed(one.heatmap[None], one.box[None], shared) for one in found)
    return Case(name, key, label, shown, opinions, heatmaps.compare(*placed)["spearman"][0])


def _likeliest(pair: Evidence, chances: np.ndarray) -> list[tuple[str, float]]:
    order = np.argsort(-chances, kind="stable")[:3]
    return [(pair.classes[one], float(chances[one])) for one in order]


def _place(heatmap: np.ndarray) -> str | None:
    """The hottest ninth of what the model saw, if that has half as much again as its share."""
    if not heatmap.any():
        return None
    ninths = np.kron(heatmap, np.ones((3, 3))).reshape(3, len(heatmap), 3, -1).mean((1, 3))
    if ninths.max() <= 1.5 * ninths.mean():
        return "spread out"
    return f"strongest {PLACES[ninths.argmax()]}"
