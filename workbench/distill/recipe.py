"""Everything that decides a run, validated once."""

from pathlib import Path
from typing import Any, Literal, Self

import tomli_w
from pydantic import Field, field_validator, model_validator

from workbench.distill.hints import HINT_METHODS
from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.settings import Settings
from workbench.errors import unknown
from workbench.files import PathLike, read_toml, write_new
from workbench.names import STUDENT

FORMAT_VERSION = 1
FEWEST_COMPARED = 3
"""For a loss that compares images: any two, once centred, correlate perfectly."""


class Hint(Settings):
    """Pull one layer of the student toward one layer of a teacher, both named by module path."""

    teacher_layer: str
    student_layer: str
    method: str = "attention"
    weight: float = Field(default=1.0, gt=0)
    """At 1, it pulls as hard at the start as the soft-label and task losses together."""
    teacher: str | None = None
    """By default the recipe's first. "student" makes a self-hint, from a shallower layer."""
    pooled: bool = False
    """Compare one vector per image: the class token, or else the mean over the grid."""
    options: dict[str, float] = Field(default={})
    """The method's own, such as {"sigmoid": 0.7} for "masked"."""

    @model_validator(mode="after")
    def _suits_its_method(self) -> Self:
        if self.method not in HINT_METHODS:
            raise unknown("hint method", self.method, HINT_METHODS)
        if self.pooled and HINT_METHODS[self.method].compares_positions:
            raise ValueError(f"{self.method!r} compares positions, so it can't be pooled")
        return self

    @property
    def title(self) -> str:
        method = f"pooled {self.method}" if self.pooled else self.method
        source = f"{self.teacher}:{self.teacher_layer}" if self.teacher else self.teacher_layer
        return f"{method} {source} → {self.student_layer}"

    @property
    def is_spatial(self) -> bool:
        return HINT_METHODS[self.method].shares_grid and not self.pooled


class Recipe(Settings):
    """Loss = soft_weight · soft labels + hint_weight · hints + task_weight · labels."""

    teachers: tuple[str, ...] = ()
    """By default, the study's first."""
    mixing: Literal["mean", "consensus"] = "mean"
    consensus_strength: float = Field(default=30.0, ge=0)
    specialty: tuple[str, ...] = ()
    """The first teacher alone teaches where it answers one of these classes, and nowhere else."""
    teacher_views: int = Field(default=1, ge=1, le=20)
    """Average the soft labels over this many views, of which the student's is one."""

    soft_loss: str = "kd"
    soft_classes: tuple[str, ...] = ()
    """Soft labels compare only these classes with each other; by default all."""
    standardise: bool = False
    temperature: float = Field(default=4.0, gt=0)
    temperature_schedule: Literal["constant", "staged", "per-sample"] = "constant"
    hints: tuple[Hint, ...] = ()

    soft_weight: float = Field(default=0.9, ge=0)
    hint_weight: float = Field(default=1.0, ge=0)
    task_weight: float = Field(default=0.1, ge=0)
    weight_schedule: Literal["constant", "confidence", "feedback", "four-stage"] = "constant"

    afresh: bool = False
    """Start from random weights, not from the student's."""
    frozen_norms: bool = False
    """Batch norm keeps its statistics, for training images that are only a part of the task."""
    epochs: int = Field(default=5, ge=1)
    batch_size: int = Field(default=32, ge=2)
    learning_rate: float | None = Field(default=None, gt=0)
    """AdamW's peak rate; by default, chosen from the student's size and its gap to the teachers."""
    weight_decay: float = Field(default=0.01, ge=0)
    clip_norm: float | None = Field(default=None, gt=0)
    kl_early_stop: bool = False
    plateau_rule: bool = False

    smallest_crop: float = Field(default=0.8, ge=0.05, le=1)
    """Views are random crops of between this share of the picture and all of it."""
    flip: bool = True
    mixup: float = Field(default=0.0, ge=0)
    """The α of the Beta distribution that mixes pairs of images; 0 is off."""
    attack: float = Field(default=0.0, ge=0, le=0.25)
    """FGSM against the student moves each pixel of every view by this share of white; 0 is off."""
    diverse_batches: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)

    @field_validator("teachers", "hints", "specialty", "soft_classes", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str | Hint) else given

    @model_validator(mode="after")
    def _composes(self) -> Self:
        if self.soft_loss not in SOFT_LOSSES:
            raise unknown("soft-label loss", self.soft_loss, SOFT_LOSSES)
        spatial = next((hint.title for hint in self.hints if hint.is_spatial), None)
        faults = {
            "every loss has weight 0, so nothing would be learnt": not (
                self.uses_soft_labels or self.task_weight or (self.hint_weight and self.hints)
            ),
            "a hint is listed twice; list it once, with a higher weight": (
                len({hint.title for hint in self.hints}) < len(self.hints)
            ),
            "a teacher is listed twice": len(set(self.teachers)) < len(self.teachers),
            f"MixUp lays two pictures over each other, so it can't go with the spatial hint "
            f"{spatial}; pool the hint, use 'cka', or set mixup=0": self.mixup and spatial,
            "random weights have no statistics to keep, so afresh can't go with frozen_norms": (
                self.afresh and self.frozen_norms
            ),
            "a specialty needs a second teacher for the other images": (
                self.specialty and len(self.teachers) < 2
            ),
            "soft labels compare classes, so soft_classes needs two or more": (
                len(set(self.soft_classes)) == 1
            ),
            "an attack is made on the student's view alone, so teacher_views must be 1": (
                self.attack and self.teacher_views > 1
            ),
            "the plateau rule watches the hint loss, so it needs a hint": (
                self.plateau_rule and not self.hints
            ),
            "the KL early stop acts only while soft labels have weight": (
                self.kl_early_stop and not self.uses_soft_labels
            ),
            "diverse batches hold three classes, so batch_size must be 3 or more": (
                self.diverse_batches and self.batch_size < 3
            ),
            f"{self.batch_loss!r} compares images, so batch_size must be 3 or more": (
                self.batch_loss and self.batch_size < FEWEST_COMPARED
            ),
        }
        if fault := next((fault for fault, applies in faults.items() if applies), None):
            raise ValueError(fault)
        return self

    @property
    def uses_soft_labels(self) -> bool:
        return self.soft_weight > 0 or self.weight_schedule != "constant"

    @property
    def uses_teachers(self) -> bool:
        return self.uses_soft_labels or any(hint.teacher != STUDENT for hint in self.hints)

    @property
    def batch_loss(self) -> str | None:
        """The first of its losses that compares the images of a batch with each other."""
        if self.uses_soft_labels and not SOFT_LOSSES[self.soft_loss].per_image:
            return self.soft_loss
        methods = (hint.method for hint in self.hints)
        return next((name for name in methods if not HINT_METHODS[name].per_image), None)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """From a TOML file."""
        stored = read_toml(Path(path).expanduser(), FORMAT_VERSION)
        return cls(**{key: value for key, value in stored.items() if key != "format_version"})

    def to_toml(self) -> str:
        """With the defaults written out, so that the file means the same if they change."""
        settings = self.model_dump(exclude_none=True)
        return tomli_w.dumps({"format_version": FORMAT_VERSION} | settings)

    def save(self, path: PathLike) -> None:
        """As a TOML file. A different file of that name is never replaced."""
        write_new(Path(path).expanduser(), self.to_toml().encode())

    @classmethod
    def as_stored(cls, settings: dict[str, Any]) -> Self:
        """A run's recipe, unchecked, since its custom methods may not be registered here."""
        hints = tuple(Hint.model_construct(**hint) for hint in settings["hints"])
        lists = {key: tuple(value) for key, value in settings.items() if isinstance(value, list)}
        settings = settings | lists | {"hints": hints}
        return cls.model_construct(**settings)
