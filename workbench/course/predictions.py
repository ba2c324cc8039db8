"""A guess that is made before a cell runs, and then held against what that cell measured."""

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from workbench.errors import unknown
from workbench.figures.cards import Card, card
from workbench.panels.display import Displayable
from workbench.panels.views import Text, stack, styles


class Prediction(Displayable):
    """Displaying it asks the question. `options` are texts, or texts with the number of each."""

    def __init__(self, question: str, options: Sequence[str] | Mapping[str, float]) -> None:
        self.question, self.options = question, options
        self.guess: str | None = None

    def assemble(self) -> widgets.Widget:
        self._buttons = widgets.ToggleButtons(options=list(self.options), value=self.guess)
        self._buttons.observe(lambda change: setattr(self, "guess", change.new), "value")
        box = stack(Text("title", f"Predict: {self.question}"), self._buttons, kind="wb-ask")
        return widgets.VBox([styles(), box], _dom_classes=["wb"])

    def reveal(self, outcome: Any) -> Card:
        """Given the option that came true, or a number near one. The guess is then final."""
        if isinstance(numbers := self.options, Mapping):
            outcome = min(numbers, key=lambda option: abs(numbers[option] - outcome))
        if outcome not in self.options:
            raise unknown("option", outcome, self.options)
        if self.widget is not None and self.guess is not None:
            self._buttons.disabled = True
        if self.guess is None:
            return reply(None, f"Measured: {outcome}.", "You made no prediction.")
        if self.guess == outcome:
            return reply(True, f"Measured: {outcome}.", "Just as you predicted.")
        return reply(False, f"Measured: {outcome}.", f"You predicted: {self.guess}.")

    def __repr__(self) -> str:
        return f"{self.question} ({', '.join(self.options)})"


def reply(is_right: bool | None, headline: str, detail: str) -> Card:
    return card("reply", is_right=is_right, headline=headline, detail=detail)
