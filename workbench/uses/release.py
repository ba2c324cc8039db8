"""Labels that were released under noise, and the file that is all there is to hand on."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError
from scipy.optimize import linear_sum_assignment

from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.errors import WorkbenchError, first_line, invalid, listing
from workbench.figures.cards import Tile, card
from workbench.files import PathLike
from workbench.formulas import privacy

SENSITIVITY = math.sqrt(2)
"""The furthest that one teacher's soft label can move: from one sure class to another."""


class Stored(BaseModel):
    """Nothing in it but `labels` depends on the private images."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    format_version: Literal[1]
    epsilon: PositiveFloat
    delta: PositiveFloat
    teachers: PositiveInt
    noise: float
    labels: dict[str, dict[str, float]]
    """By the hash of each public picture: the classes whose share is above 0."""


@dataclass(frozen=True, repr=False)
class Release:
    data: Data
    """The public images, with the noised soft labels."""
    epsilon: float
    """In total, over all the labels."""
    delta: float
    teachers: int
    noise: float
    """The standard deviation added to each share of the teachers' mean soft label."""

    @property
    def epsilon_per_label(self) -> float:
        if not self.noise:
            return math.inf
        return privacy.epsilon_for(SENSITIVITY / self.teachers / self.noise, self.delta)

    @property
    def labels(self) -> pd.DataFrame:
        """The labelled public images × classes."""
        labelled = [sample for sample in self.data.train if sample.soft_label]
        rows = [dict(sample.soft_label) for sample in labelled]
        names = pd.Index([sample.name for sample in labelled], name="path")
        return pd.DataFrame(rows, names, list(self.data.classes)).fillna(0.0)

    def _tiles(self) -> list[Tile]:
        return [
            Tile(f"{self.epsilon:.3g}", "ε in total", f"at δ = {self.delta:g}", "student"),
            Tile(f"{self.epsilon_per_label:.2g}", "ε per label", "at the same δ"),
            Tile(f"{len(self.labels):,}", "Labels released", f"by {self.teachers:,} teachers"),
            Tile(f"{self.noise:.2g}", "Gaussian noise", "on each class's share"),
        ]

    def _repr_html_(self) -> str:
        return card("tiles", tiles=self._tiles())._repr_html_()

    def __repr__(self) -> str:
        return "\n".join(f"{one.title}: {one.value}, {one.detail}" for one in self._tiles())


def _read(path: Path) -> Stored:
    try:
        return Stored.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise invalid(f"The release {path.name!r}", error) from None
    except (OSError, ValueError) as error:
        raise WorkbenchError(
            f"{path.name!r} can't be read ({first_line(error)}); check it."
        ) from None


def load_release(path: PathLike, public: Any) -> Release:
    """Open what `release_labels` wrote. It needs the public images, and nothing private."""
    stored, data = _read(Path(path).expanduser()), load_data(public)
    rows = {one.picture_digest: row for row, one in enumerate(data.train) if one.label is None}
    named = {name for shares in stored.labels.values() for name in shares}
    if lacking := len(stored.labels.keys() - rows.keys()):
        raise WorkbenchError(
            f"{lacking:,} of the release's images are not among the unlabelled public ones; give "
            "the very files that it was made for."
        )
    if strangers := sorted(named - set(data.classes)):
        raise WorkbenchError(f"The public data lacks the classes {listing(strangers)}; add them.")
    shares = pd.DataFrame(stored.labels.values(), columns=list(data.classes)).fillna(0.0)
    train = list(data.train)
    for (picture, own), label in zip(
        stored.labels.items(), _likeliest(shares.to_numpy()), strict=True
    ):
        row = rows[picture]
        train[row] = replace(train[row], label=data.classes[label], soft_label=tuple(own.items()))
    note = (
        f"Its labels were released with a total ε of {stored.epsilon:g}, at δ = {stored.delta:g}."
    )
    labelled = replace(data, train=tuple(train), notes=(*data.notes, note))
    return Release(labelled, stored.epsilon, stored.delta, stored.teachers, stored.noise)


def _likeliest(shares: np.ndarray) -> np.ndarray:
    """A head needs an image of each class, so each class first takes the one that suits it best."""
    labels = shares.argmax(1)
    rows, columns = linear_sum_assignment(shares, maximize=True)
    labels[rows] = columns
    return labels
