"""The data and networks that faults are planted in, and the training of each network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import timm
import torch
from torch import nn

import workbench as wb
from benchmarks.clinic.training import train
from tests.toys import SHARED
from workbench.data.samples import Data
from workbench.data.splits import stratified_order, with_validation
from workbench.demo import networks
from workbench.demo.bundle import demo_data
from workbench.demo.plants import Schooling, Setup
from workbench.demo.school import School
from workbench.distill.run import wait_for
from workbench.distill.suggestion import completed
from workbench.models.heads import resize_head
from workbench.models.model import Model

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
TRAINING_PHOTOS = 600


@dataclass
class Trainer(School):
    as_csv: bool = True
    """Whether a run's history is handed over as a script's log, or as the run's folder."""

    def course(self, schooling: Schooling) -> tuple[int, float]:
        """The usual number of steps, and the peak learning rate."""
        return (1400, 1e-2) if schooling.role == "teacher" else (1500, 1e-2)

    def train(self, file: Path, schooling: Schooling, data: Data, teacher: Model | None) -> None:
        torch.manual_seed(schooling.seed)
        model = self.starting(schooling)
        train(model, data, schooling, *self.course(schooling), teacher)
        model.save(file)

    def starting(self, schooling: Schooling) -> Model:
        return self.untrained(schooling)

    def distill(self, file: Path, study: wb.Study, setup: Setup) -> None:
        changes = dict(setup.recipe)
        recipe = completed(study.evidence, study.suggested_recipe().but(epochs=2, seed=self.seed))
        rate = recipe.learning_rate * changes.pop("rate_factor", 1)
        run = study.start(recipe.but(learning_rate=rate, **changes))
        wait_for([run])
        _as_a_scripts_log(run).to_csv(file.with_suffix(".csv"), index=False, float_format="%.5g")
        run.student.save(file.with_suffix(".draft"))
        run.path.rename(file.with_suffix(".run"))
        file.with_suffix(".draft").rename(file)

    def history(self, file: Path) -> Path:
        return file.with_suffix(".csv" if self.as_csv else ".run")


def _as_a_scripts_log(run: wb.Run) -> pd.DataFrame:
    """Terms before weighting, and their total: what training scripts commonly write."""
    names = {"total": "loss", "task": "ce_loss", "soft": "kd_loss", "temperature": "temperature"}
    names |= {hint.title: "hint_loss" for hint in run.recipe.hints}
    return run.steps[["step", *names]].rename(columns=names)


@dataclass
class Scenes(Trainer):
    """The demo's scenes with other networks."""

    teacher: Callable[[], nn.Module] = networks.resnet
    student: Callable[[float], nn.Module] = networks.student

    def untrained(self, schooling: Schooling) -> Model:
        network = self.teacher() if schooling.role == "teacher" else self.student(schooling.width)
        return replace(super().untrained(schooling), network=network)


def residual_student(width: float) -> nn.Module:
    first, second, last = (round(width * channels) for channels in (16, 24, 48))
    stages = networks.convolution(3, first, 2), networks.Residual(first, second, 2)
    return networks.classifier(*stages, networks.Residual(second, last, 2), width=last)


def deep_student(width: float) -> nn.Module:
    widths = [3, *(round(width * channels) for channels in (16, 32, 32, 48, 64))]
    stages = map(networks.convolution, widths, widths[1:], (2, 2, 2, 1, 2))
    return networks.classifier(*stages, width=widths[-1])


@dataclass
class Photos(Trainer):
    """timm's ImageNet networks, fine-tuned. A narrow student is the demo's, from scratch."""

    teacher: tuple[str, int] = ("", 0)
    student: tuple[str, int] = ("", 0)

    def course(self, schooling: Schooling) -> tuple[int, float]:
        return (600, 1e-2) if schooling.width < 1 else COURSES[getattr(self, schooling.role)[0]]

    def untrained(self, schooling: Schooling, pretrained: bool = False) -> Model:
        (name, size), count = getattr(self, schooling.role), len(self.data.classes)
        settings = IMAGENET
        if schooling.width < 1:
            network = networks.student(1.5 * schooling.width)
            resize_head(network, "head", count)
        elif name.startswith("vit"):
            network = timm.create_model(name, pretrained, num_classes=count, img_size=size)
            settings = {"mean": 0.5, "std": 0.5}
        else:
            network = timm.create_model(name, pretrained, num_classes=count)
        framing = {"size": size, "crop_pct": 1.0, "interpolation": "bilinear"}
        model = wb.load_model(network, classes=self.data.classes, **framing, **settings)
        return model.revised(head="trained")

    def starting(self, schooling: Schooling) -> Model:
        model = self.untrained(schooling, pretrained=True)
        if schooling.width == 1:  # timm's own start for a small head gives huge logits
            nn.init.zeros_(model.network.get_classifier().weight)
        return model


def photos(name: str, seed: int, class_count: int | None = None) -> Data:
    """A fifth to validate on, and 600 of the rest to train on, with copies kept together."""
    loaded = wb.load_data(SHARED / name)
    classes = loaded.classes[::-1][:class_count][::-1]
    kept = tuple(sample for sample in loaded.samples() if sample.label in classes)
    whole = replace(loaded, classes=classes, train=(), test=(), unsplit=kept)
    split = with_validation(whole, models_are_trained=False, seed=seed)
    train = tuple(split.train[row] for row in stratified_order(split.train, seed))
    return replace(split, train=train[:TRAINING_PHOTOS], notes=())


MOBILENET, RESNET = "mobilenetv3_small_100.lamb_in1k", "resnet18.a1_in1k"
CONVNEXT, EFFICIENTNET = "convnext_atto.d2_in1k", "efficientnet_b0.ra_in1k"
VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
COURSES = {
    MOBILENET: (180, 1e-3),
    RESNET: (80, 2e-3),
    CONVNEXT: (100, 4e-4),
    EFFICIENTNET: (100, 1.5e-3),
    VIT: (100, 2e-4),
}


SCENES = {
    "scenes-residual": (1, False, networks.vgg, residual_student),
    "scenes-deep": (5, True, networks.vgg, deep_student),
    "scenes-deep-runs": (9, True, networks.vgg, deep_student),
}
"""Seed, whether histories are CSV logs, teacher and student."""
PHOTOS = {
    "flowers-mobilenet": (("flowers", None), 0, False, (CONVNEXT, 112), (MOBILENET, 112)),
    "three-flowers-resnet": (("flowers", 3), 1, True, (MOBILENET, 128), (RESNET, 96)),
    "beans-vit": (("beans", None), 2, False, (CONVNEXT, 112), (VIT, 96)),
    "beans-efficientnet": (("beans", None), 3, True, (VIT, 128), (EFFICIENTNET, 96)),
    "flowers-convnext": (("flowers", None), 4, True, (EFFICIENTNET, 112), (CONVNEXT, 96)),
    "flowers-vit": (("flowers", None), 6, True, (CONVNEXT, 112), (VIT, 96)),
    "beans-convnext": (("beans", None), 7, False, (VIT, 112), (CONVNEXT, 96)),
    "beans-mobilenet": (("beans", None), 8, False, (CONVNEXT, 96), (MOBILENET, 128)),
}
"""The photos and how many of their classes; then as above, each network with its size."""


def school(name: str, root: Path) -> Trainer:
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    if name == "scenes":
        return Trainer(demo_data(honest=True), folder)
    if name in SCENES:
        return Scenes(demo_data(honest=True), folder, *SCENES[name])
    (source, class_count), seed, *rest = PHOTOS[name]
    return Photos(photos(source, seed, class_count), folder, seed, *rest)
