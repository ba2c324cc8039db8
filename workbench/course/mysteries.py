"""A case with a planted fault, which is named only once a guess has been made."""

from workbench.course.predictions import reply
from workbench.demo.cases import cause_of, open_case
from workbench.demo.plants import PLANTS
from workbench.errors import unknown
from workbench.figures.cards import Card, card
from workbench.files import PathLike


class Mystery:
    """Displaying it shows the scores, and `study` has all else. `number` is from 1 to 21."""

    def __init__(self, number: int, runs: PathLike = "runs") -> None:
        self._cause, self.study = cause_of(number), open_case(number, runs)
        self._first_guess: str | None = None

    def _repr_html_(self) -> str:
        plot = self.study.plot
        trained = f"The student was trained on {len(self.study.data.train):,} images."
        parts = (plot.overview(), plot.by_set(), card("text", text=trained, kind="guide"))
        return Card("<br>".join(part.html for part in parts))._repr_html_()

    def commit(self, cause: str) -> Card:
        """Name the cause, and see what was planted and what the diagnosis finds."""
        if cause in ("", ...):
            return reply(None, "No answer yet.", f"Choose from: {', '.join(PLANTS)}.")
        if cause not in PLANTS:
            raise unknown("cause", cause, PLANTS)
        self._first_guess = guess = self._first_guess or cause
        verdict = reply(
            guess == self._cause,
            f"Planted: {self._cause}.",
            f"Your first answer was {guess}. Below is what the workbench finds without being told.",
        )
        return Card(verdict.html + self.study.plot.findings(self.study.diagnose()).html)
