"""Recipes for the common cases. A study fills in the teacher, temperature, layers and epochs."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: dict[str, Any] = field(default_factory=dict)
    hint: str | None = None
    """The method of its one hint."""


DEFAULT = "attention"
PRESETS = {
    "soft-labels": Preset("The teacher's soft labels alone."),
    "attention": Preset("Soft labels, and be active where the teacher is.", hint="attention"),
    "fitnet": Preset("Soft labels, and predict the teacher's features.", hint="fitnet"),
    "decoupled": Preset(
        "More weight on the wrong classes, with logits standardised.",
        {"soft_loss": "dkd", "standardise": True},
    ),
    "rankings": Preset("Match the teacher's rankings, not its confidence.", {"soft_loss": "dist"}),
    "four-stage": Preset(
        "Labels, then a masked hint, then soft labels, then all three.",
        {"weight_schedule": "four-stage"},
        hint="masked",
    ),
}
