"""Several recipes, each with several seeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from workbench.distill import launching
from workbench.distill.comparison import compare
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run, wait_for
from workbench.distill.suggestion import completed
from workbench.errors import WorkbenchError
from workbench.measure.evidence import Evidence

MOST_RUNS = 256


@dataclass(frozen=True)
class Sweep:
    groups: list[list[Run]]
    """For each recipe, its run with each seed."""

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group]

    @property
    def table(self) -> pd.DataFrame:
        """A row per recipe, as far as its runs have come."""
        return compare(self.groups)

    @property
    def is_running(self) -> bool:
        return any(run.state == "running" for run in self.runs)

    def stop(self) -> None:
        for run in self.runs[::-1]:
            run.stop()

    def wait(self) -> Self:
        """Block until every run has ended. Interrupting stops them."""
        wait_for(self.runs)
        return self


def with_seeds(
    recipes: Recipe | Iterable[Recipe], seeds: Iterable[int] | None
) -> list[list[Recipe]]:
    given = [recipes] if isinstance(recipes, Recipe) else list(recipes)
    if isinstance(seeds, int) or not all(isinstance(recipe, Recipe) for recipe in given):
        raise WorkbenchError("A sweep takes a list of wb.Recipe, and seeds= a list such as [0, 1].")
    chosen = None if seeds is None else list(dict.fromkeys(seeds))
    if not 0 < (count := len(given) * (1 if chosen is None else len(chosen))) <= MOST_RUNS:
        raise WorkbenchError(f"The sweep has {count:,} runs; give it from 1 to {MOST_RUNS}.")
    return [recipe.varied(seed=chosen or [recipe.seed]) for recipe in given]


def start(evidence: Evidence, groups: list[list[Recipe]], runs: Path) -> Sweep:
    ready = [repr(completed(evidence, group[0])) for group in groups]
    if len(set(ready)) < len(ready):
        raise WorkbenchError(
            "Two of the sweep's recipes come to the same thing; leave one out. (Four-stage "
            "training always has a hint: given none, it takes a masked one.)"
        )
    started = iter(launching.start(evidence, [one for group in groups for one in group], runs))
    return Sweep([[next(started) for _ in group] for group in groups])
