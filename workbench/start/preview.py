"""What a study would be given: the class counts, and some images as each model will see them."""

from collections import Counter
from collections.abc import Mapping

import pandas as pd
import torch

from workbench.data.preprocessing import Preprocessing, displayable
from workbench.data.samples import Data, Picture, Pixels
from workbench.data.splits import stratified_sample
from workbench.figures.cards import Card, card
from workbench.figures.overlays import address
from workbench.measure.alignment import settled
from workbench.models.model import Model

IMAGES = 5
MOST_CLASSES = 12


def class_counts(data: Data) -> Card:
    counts = {
        split: Counter(sample.label for sample in part) for split, part in data.parts().items()
    }
    table = pd.DataFrame(
        {split: [found[name] for name in data.classes] for split, found in counts.items()},
        data.classes,
    )
    if len(table) > MOST_CLASSES:
        ranked = table.sum(axis=1).sort_values(ascending=False, kind="stable").index
        table = table.loc[[*ranked[: MOST_CLASSES // 2], *ranked[-MOST_CLASSES // 2 :]]]
    return card("class_counts", table=table, total=len(data.classes))


def inputs(data: Data, models: Mapping[str, Model]) -> Card:
    labelled = [sample for sample in data.samples() if sample.label is not None]
    samples = stratified_sample(labelled, IMAGES, 0)
    pictures = [sample.source.picture() for sample in samples]
    rows = []
    for name, given in models.items():
        model = settled(name, given, data)
        detail = " ".join([*model.notes, str(model.preprocessing)])
        rows.append((name, detail, _as_seen(pictures, model.preprocessing)))
    return card("inputs", labels=[sample.label for sample in samples], rows=rows)


def _as_seen(pictures: list[Picture], preprocessing: Preprocessing) -> list[str]:
    """The very tensors, with only the normalisation and channel order undone."""
    mean, std = (
        torch.tensor(values)[:, None, None] for values in (preprocessing.mean, preprocessing.std)
    )
    batch = preprocessing(pictures) * std + mean
    batch = batch.flip(1) if preprocessing.channels == "bgr" else batch
    return [address(displayable(Pixels(values, normalised=False))) for values in batch]
