"""The part of `Study` that chooses hints and trains."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from workbench.distill import (
    comparison,
    estimate,
    hint_search,
    launching,
    suggestion,
    sweeps,
)
from workbench.distill.hint_search import HintTrials, Pairs
from workbench.distill.presets import DEFAULT
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run, load_run, located, stored_runs
from workbench.distill.sweeps import Sweep
from workbench.files import PathLike
from workbench.measure.similarity import LayerChoice
from workbench.names import STUDENT
from workbench.study.measuring import Measuring


class Training(Measuring):
    _recipe: Recipe | None = None

    @property
    def recipe(self) -> Recipe:
        """What is trained unless another is given: the suggested one, or that of `with_recipe`."""
        return self.suggested_recipe() if self._recipe is None else self._recipe

    # Choosing hints

    def rank_hints(
        self,
        teacher: str | None = None,
        teacher_layers: LayerChoice = "stages",
        student_layers: LayerChoice = "stages",
        afresh: bool = False,
    ) -> pd.DataFrame:
        """Pairs of layers, the most promising first: shapes, CKA, channel ratio, depths, why."""
        return hint_search.pair_table(
            self.evidence, self.evidence.teacher(teacher), teacher_layers, student_layers, afresh
        )

    def hint_gradients(self, recipe: Recipe) -> pd.Series:
        """The variance of its hints' gradient, and that gradient's cosine with the task's."""
        return hint_search.pair_gradients(self.evidence, recipe)

    def start_hint_trials(
        self, recipe: Recipe | None = None, pairs: Pairs = 3, seeds: Iterable[int] | None = None
    ) -> HintTrials:
        """Queue half-length runs with no hint and with each of `pairs`, or of so many best."""
        return hint_search.start_trials(
            self.evidence, recipe or self.recipe, pairs, seeds, self.runs
        )

    def try_hints(
        self, recipe: Recipe | None = None, pairs: Pairs = 3, seeds: Iterable[int] | None = None
    ) -> pd.DataFrame:
        """The same, but wait, and give each pair's gain over no hint on validation."""
        return self.start_hint_trials(recipe, pairs, seeds).wait().gains

    # Training

    def suggested_recipe(self, teacher: str | None = None, preset: str = DEFAULT) -> Recipe:
        """One of `wb.PRESETS`, with the temperature, layers and epochs that suit this study."""
        return suggestion.suggested_recipe(self.evidence, self.evidence.teacher(teacher), preset)

    def start(self, recipe: Recipe | None = None) -> Run:
        """Begin to train a copy of the student, beside its control, and return at once."""
        chosen = self.recipe if recipe is None else recipe
        return launching.start(self.evidence, [chosen], self.runs)[0]

    def distill(self, recipe: Recipe | None = None) -> Run:
        """The same as `start`, but wait for the end."""
        return self.start(recipe).wait()

    def start_sweep(self, recipes: Iterable[Recipe], seeds: Iterable[int] | None = None) -> Sweep:
        """Queue a run for each recipe and seed, and return at once."""
        return sweeps.start(self.evidence, sweeps.with_seeds(recipes, seeds), self.runs)

    def sweep(self, recipes: Iterable[Recipe], seeds: Iterable[int] | None = None) -> pd.DataFrame:
        """Train them all, and give a row per recipe, pooled over `seeds`."""
        return self.start_sweep(recipes, seeds).wait().table

    def estimate(
        self, recipes: Recipe | Iterable[Recipe], seeds: Iterable[int] | None = None
    ) -> float:
        """Roughly how many seconds a run or a sweep would take here."""
        groups = sweeps.with_seeds(recipes, seeds)
        return estimate.seconds_for(self.evidence, [one for group in groups for one in group])

    def compare(self, runs: Run | Sequence[Run] | None = None) -> pd.DataFrame:
        """A row per recipe, pooled over its seeds; by default of all the stored runs."""
        chosen = [runs] if isinstance(runs, Run) else runs
        return comparison.compare(
            comparison.by_recipe(self.stored_runs() if chosen is None else chosen)
        )

    def resume(self, run: Run | PathLike) -> Run:
        """Go on with an unfinished run from its last whole epoch, and return at once."""
        return launching.resume(self.evidence, run if isinstance(run, Run) else self.load_run(run))

    def stored_runs(self) -> list[Run]:
        """The runs in the folder `runs` that used these images, oldest first."""
        student = self.evidence.model(STUDENT).model
        return stored_runs(self.runs, self.data.digest, student, self.data)

    def load_run(self, folder: PathLike) -> Run:
        """A stored run of this student's architecture, by its path or its name in `runs`."""
        path = located(folder, self.runs)
        return replace(load_run(path, self.evidence.model(STUDENT).model), data=self.data)
