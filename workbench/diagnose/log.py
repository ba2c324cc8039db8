"""How a student was trained, in one form for the workbench's runs and for scripts' logs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors

from workbench.distill.recipe import Recipe
from workbench.distill.run import Run, stored_runs
from workbench.errors import WorkbenchError
from workbench.measure.evidence import Evidence
from workbench.models.model import METADATA_KEY, Spec
from workbench.names import STUDENT


@dataclass(frozen=True)
class Log:
    name: str
    losses: pd.DataFrame
    """By step: any of "total", "task" and "soft", and each hint. NaN where none was logged, and
    infinite where the loss was not finite."""
    pulls: dict[str, float]
    """Each hint's strength against the other terms together, early in training; NaN if unknown."""
    basis: str
    """What a pull was measured by."""
    temperature: float | None = None
    recipe: Recipe | None = None


def log_of_run(run: Run) -> Log:
    steps, recipe = run.steps, run.recipe
    if run.state == "running":
        raise WorkbenchError(f"The run {run.path.name} is still going; call run.wait() first.")
    hints = [hint.title for hint in recipe.hints]
    columns = ["total", "task", *["soft"] * recipe.uses_soft_labels, *hints]
    weights = ["soft_weight", "hint_weight", "task_weight", "temperature"]
    steps = steps.reindex(columns=["step", *columns, *weights]).set_index("step").astype(float)
    losses = steps[columns].copy()
    for name in hints:  # a hint has no part in the steps that give it no weight
        losses[name] = losses[name].where(steps["hint_weight"] > 0)
    if recipe.weight_schedule != "constant" or recipe.temperature_schedule == "staged":
        losses = losses.drop(columns="total")  # it jumps by design
    if "stopped being finite" in run.folder.record().message:
        losses.loc[len(losses) + 1] = np.inf
    is_constant = recipe.weight_schedule == "constant"
    weight = recipe.hint_weight if is_constant else steps["hint_weight"].max()
    pulls = {hint.title: weight * hint.weight for hint in recipe.hints}
    temperature = steps["temperature"][steps["soft_weight"] > 0].median()
    return Log(
        f"the run {run.path.name}",
        losses,
        pulls,
        "gradient",
        None if np.isnan(temperature) else temperature,
        recipe,
    )


def run_that_made(evidence: Evidence, runs: Path) -> Run | None:
    """The stored run whose student has the very weights of this one."""
    stored = [run for run in stored_runs(runs, evidence.data.digest) if run.has_results]
    wanted = evidence.model(STUDENT).model.weights_sha256 if stored else None
    for run in stored[::-1]:
        try:
            with safetensors.safe_open(run.folder.weights(STUDENT), "pt") as file:
                spec = Spec.model_validate_json(file.metadata()[METADATA_KEY])
        except (OSError, safetensors.SafetensorError):
            continue  # users delete old runs' weights
        if spec.weights_sha256 == wanted:
            return run
    return None
