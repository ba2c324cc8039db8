"""What all the panels of a study have in common: the choices that link them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench.distill.recipe import Recipe
from workbench.distill.run import Run

if TYPE_CHECKING:
    from workbench.study import Study

ORIGINAL = "original"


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
        self.teacher = study.teachers[0]
        self.selection: Selection | None = None
        self.run: Run | None = None
        self.run_study = study
        """The study that `run` started from."""
        self.listeners: list[Callable[[set[str]], None]] = []
        self.lock = threading.RLock()
        """Held while drawing: callbacks, cells and the run's watcher may be three threads."""
        self._recipes: dict[str, Recipe] = {}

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

    def change(self, **choices: Any) -> None:
        with self.lock:
            if choices.keys() & {"student", "teacher"}:
                choices["selection"] = None  # it was made from the other model's answers
            vars(self).update(choices)
            self.announce(set(choices))

    def revise(self, **settings: Any) -> None:
        with self.lock:
            self._recipes[self.teacher] = self.recipe.but(**settings)
            self.announce(set(settings))

    def announce(self, changed: set[str]) -> None:
        with self.lock:
            for listener in list(self.listeners):
                listener(changed)
