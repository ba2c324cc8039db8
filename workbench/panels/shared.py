"""What all the panels of a study have in common: the choices that link them."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.distill.hint_search import HintTrials
from workbench.distill.recipe import Hint, Recipe
from workbench.distill.run import Run
from workbench.distill.sweeps import Sweep
from workbench.panels.consultation import Consultation

if TYPE_CHECKING:
    from workbench.study import Study

ORIGINAL = "original"
REDRAW_SECONDS = 1.0


@dataclass(frozen=True)
class Selection:
    title: str
    rows: Sequence[int]
    models: Sequence[str] | None = None
    """Whose answers to show; by default the teacher's and the student's."""


class Shared:
    def __init__(self, study: "Study") -> None:
        self.studies = {ORIGINAL: study}
        """The study of each student, by the name of its run."""
        self.student = ORIGINAL
        given = study._recipe
        self.teacher = (given or study).teachers[0]
        self.selection: Selection | None = None
        self.run: Run | None = None
        self.run_study = study
        """The study that `run` started from."""
        self.sweep: Sweep | None = None
        self.trials: dict[tuple[str, str], HintTrials] = {}
        """By student and teacher."""
        self.tried: dict[tuple[str, str], list[Recipe]] = {}
        """The recipes that each of those was asked to train."""
        self.exports: dict[Path, str] = {}
        """The student in each file that was exported from here."""
        self.listeners: list[Callable[[set[str]], None]] = []
        self.lock = threading.RLock()
        """Held while drawing: callbacks, cells and the run's watcher may be three threads."""
        self._recipes: dict[str, Recipe] = {self.teacher: given} if given else {}
        self._consultations: dict[tuple[str, str], Consultation] = {}

    @property
    def study(self) -> "Study":
        return self.studies[self.student]

    @cached_property
    def image(self) -> int:
        """The chosen image; at first, one that the student gets wrong."""
        evidence = self.study.evidence
        return int(evidence.order[evidence.correct("student")[evidence.order].argmin()])

    @property
    def recipe(self) -> Recipe:
        """Each teacher has its own, since hints name its layers."""
        if self.teacher not in self._recipes:
            self._recipes[self.teacher] = self.study.suggested_recipe(self.teacher)
        return self._recipes[self.teacher]

    @property
    def consultation(self) -> Consultation:
        key = self.student, self.teacher
        if key not in self._consultations:
            self._consultations[key] = Consultation(self.study, self.teacher, self.announce)
        return self._consultations[key]

    def change(self, **choices: Any) -> None:
        with self.lock:
            if choices.keys() & {"student", "teacher"}:
                choices["selection"] = None  # it was made from the other model's answers
            vars(self).update(choices)
            self.announce(set(choices))

    def revise(self, **settings: Any) -> None:
        with self.lock:
            self._recipes[self.teacher] = self.recipe.but(**settings)
            self.announce({*settings, "recipe"})

    def ranked_pairs(self, teacher: str) -> list[tuple[str, str]]:
        """The most promising first, for a run that starts as the recipe does."""
        return self.study.rank_hints(teacher, afresh=self.recipe.afresh).index.tolist()

    def hint_between(self, teacher_layer: str, student_layer: str) -> Hint:
        """By a method that suits the layers and the recipe."""
        pair = self.study.rank_hints(self.teacher, [teacher_layer], [student_layer]).iloc[0]
        pooled = bool(self.recipe.mixup)
        method = "attention" if pair["has_grids"] and not pooled else "fitnet"
        return Hint(
            teacher_layer=teacher_layer, student_layer=student_layer, method=method, pooled=pooled
        )

    def remove_hint(self, place: int) -> None:
        self.revise(hints=self.recipe.hints[:place] + self.recipe.hints[place + 1 :])

    def follow(self, run: Run, study: "Study") -> None:
        """Make it the Distil tab's run."""
        self.change(run=run, run_study=study)
        self.watch([run])

    def watch(self, runs: list[Run]) -> None:
        """Announce "steps" while they train, and "runs" whenever one ends."""

        def poll(going: list[Run]) -> None:
            while going:
                time.sleep(REDRAW_SECONDS)
                ended = {run.path for run in going if not _exist([run]) or run.state != "running"}
                going = [run for run in going if run.path not in ended]
                is_followed = self.run and self.run.path in ended
                self.announce({"steps", *["runs"] * bool(ended), *["run"] * bool(is_followed)})

        self.announce({"runs"})
        threading.Thread(target=poll, args=(runs,), daemon=True).start()

    def announce(self, changed: set[str]) -> None:
        with self.lock:
            changed = changed | self._forget_deleted()
            for listener in list(self.listeners) if changed else ():
                listener(changed)

    def _forget_deleted(self) -> set[str]:
        """Users delete run folders. Gives what that changed."""
        before = (self.run, self.sweep, len(self.trials))
        self.run = self.run if self.run and _exist([self.run]) else None
        self.sweep = self.sweep if self.sweep and _exist(self.sweep.runs) else None
        self.trials = {key: one for key, one in self.trials.items() if _exist(one.runs)}
        return set() if before == (self.run, self.sweep, len(self.trials)) else {"run", "runs"}


def _exist(runs: list[Run]) -> bool:
    return all((run.path / "run.json").exists() for run in runs)
