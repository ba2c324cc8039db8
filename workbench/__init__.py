"""A workbench for understanding knowledge distillation in image classifiers.

import workbench as wb

study = wb.demo()
study
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.demo import demo

if TYPE_CHECKING:
    from workbench import uses
    from workbench.data.loading import load_data
    from workbench.data.tables import save_csv
    from workbench.distill.custom import register_hint, register_loss
    from workbench.distill.hints import HintLoss
    from workbench.distill.module import RecipeLoss
    from workbench.distill.presets import PRESETS
    from workbench.distill.recipe import Hint, Recipe
    from workbench.distill.run import Run, load_run
    from workbench.errors import WorkbenchError
    from workbench.export.hardware import Hardware
    from workbench.models.loading import load_model
    from workbench.start.panel import new_study
    from workbench.study import Study
    from workbench.study_file import load_study

__all__ = [
    "PRESETS",
    "Hardware",
    "Hint",
    "HintLoss",
    "Recipe",
    "RecipeLoss",
    "Run",
    "Study",
    "WorkbenchError",
    "demo",
    "load_data",
    "load_model",
    "load_run",
    "load_study",
    "new_study",
    "register_hint",
    "register_loss",
    "save_csv",
    "uses",
]

# Importing torch takes seconds, which `workbench --help` should not pay.
_HOMES = {
    "Hardware": "export.hardware",
    "save_csv": "data.tables",
    "Hint": "distill.recipe",
    "Recipe": "distill.recipe",
    "HintLoss": "distill.hints",
    "PRESETS": "distill.presets",
    "RecipeLoss": "distill.module",
    "Run": "distill.run",
    "Study": "study",
    "WorkbenchError": "errors",
    "load_data": "data.loading",
    "load_model": "models.loading",
    "load_run": "distill.run",
    "load_study": "study_file",
    "new_study": "start.panel",
    "register_hint": "distill.custom",
    "register_loss": "distill.custom",
}


def __getattr__(name: str) -> Any:
    if name == "uses":
        return import_module("workbench.uses")
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
