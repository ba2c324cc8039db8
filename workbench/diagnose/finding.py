"""What a check reports. It holds tables; `study.plot` draws them."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

import pandas as pd

from workbench.data.samples import Sample
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.errors import WorkbenchError
from workbench.formulas.intervals import Estimate
from workbench.models.classifier import Classifier
from workbench.models.model import Model

Severity = Literal["serious", "moderate", "note"]
Verdict = Literal["confirmed", "not confirmed", "inconclusive"]
Figures = Mapping[str, Estimate | float]
Box = Sequence[float]

MOST_IMAGES = 6
LINE = 100


class LackingError(WorkbenchError):
    """A check or a test can't be made. The message says what it needs."""


@dataclass(frozen=True)
class Exhibit:
    """An image that shows the fault."""

    sample: Sample
    remark: str
    box: Box | None = None
    """The part of the photo to outline."""


@dataclass(frozen=True, repr=False)
class Grounds:
    """The evidence for a finding."""

    figures: pd.DataFrame
    """By name: value, the 95% interval's low and high, and unit. Points are fractions too."""
    exhibits: tuple[Exhibit, ...] = ()
    curves: pd.DataFrame | None = None
    """Losses by step, for a finding about the history."""

    @property
    def images(self) -> pd.DataFrame:
        """The worst images."""
        rows = [(one.sample.name, one.sample.label, one.remark) for one in self.exhibits]
        return pd.DataFrame(rows, columns=["path", "label", "remark"])

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {spoken(row)}" for name, row in self.figures.iterrows())


def grounds(
    shares: Figures | None = None,
    points: Figures | None = None,
    numbers: Figures | None = None,
    exhibits: Sequence[Exhibit] = (),
    curves: pd.DataFrame | None = None,
) -> Grounds:
    rows = {
        name: (asdict(one) if isinstance(one, Estimate) else {"value": float(one)}) | {"unit": unit}
        for unit, figures in (("share", shares), ("points", points), ("number", numbers))
        for name, one in (figures or {}).items()
    }
    table = pd.DataFrame(list(rows.values()), list(rows), ["value", "low", "high", "unit"])
    return Grounds(table.rename_axis("figure"), tuple(exhibits[:MOST_IMAGES]), curves)


def spoken(figure: pd.Series) -> str:
    """A row of `Grounds.figures`, as "12.0% (9.1 to 15.6)"."""
    scale, form, suffix = {
        "share": (100, ".1f", "%"), "points": (100, "+.1f", " points"), "number": (1, ".3g", ""),
    }[figure["unit"]]  # fmt: skip
    value, low, high = (
        f"{number:,.0f}" if abs(number) >= 1000 else f"{number:{form}}"
        for number in scale * figure[["value", "low", "high"]].astype(float)
    )
    interval = "" if pd.isna(figure["low"]) else f" ({low} to {high})"
    return f"{value}{suffix}{interval}"


@dataclass(frozen=True, repr=False)
class FixTest:
    """What came of trying a remedy."""

    verdict: Verdict
    summary: str
    gain: Estimate | None = None
    model: Model | None = None
    """The copy that had the remedy."""
    runs: tuple[Run, ...] = ()
    is_of_teacher: bool = False
    """Whether that copy is a teacher's, as when the teacher's preprocessing was wrong."""

    def __repr__(self) -> str:
        return f"{self.verdict.capitalize()}. {self.summary}"


@dataclass(eq=False, repr=False, kw_only=True)
class Finding:
    cause: str
    severity: Severity
    summary: str
    evidence: Grounds
    remedy: str
    experiment: Callable[[], FixTest]
    cost: Estimate | None = None
    """The student's accuracy that it may account for; None where only a run can tell."""
    explains: float | None = None
    """That as a share of the gap to the teacher, at most 1; None without a clear gap."""
    is_on_validation: bool = True
    """False for a cost on a further domain, which is no part of the gap."""
    needs: str | None = None
    """What the remedy needs from the user."""
    rival: str | None = None
    """Another cause that fits the same evidence."""
    symptom_of: str | None = None
    """The cause, listed above it, from which it may follow."""
    recipe: Recipe | None = None
    """The remedy, where that is a run."""
    repaired: Classifier | None = None
    """A copy without the fault, on which the later checks are made."""
    tested: FixTest | None = field(default=None, init=False)

    def test(self) -> FixTest:
        """Try the remedy on a copy, or in a short run beside its control, and wait for it."""
        try:
            self.tested = self.experiment()
        except LackingError as error:
            self.tested = FixTest("inconclusive", f"It can't be tried here. It needs {error}.")
        return self.tested

    @property
    def reach(self) -> str:
        """How much it matters, in words."""
        if self.symptom_of:
            return f"may follow from {self.symptom_of}"
        if self.cost is None:
            return "its effect on the gap is unmeasured"
        share = "" if self.explains is None else f", {self.explains:.0%} of the gap"
        share = share.replace("100%", "all")
        return f"may cost {100 * self.cost.value:.0f} points{share}"

    def __repr__(self) -> str:
        lines = [
            self.summary,
            *(f"- {line}" for line in repr(self.evidence).splitlines()),
            f"Remedy: {self.remedy}",
            *([f"It needs: {self.needs}"] if self.needs else []),
            *([f"Tested: {self.tested!r}"] if self.tested else []),
        ]
        body = (
            textwrap.fill(line, LINE, initial_indent="   ", subsequent_indent="   ")
            for line in lines
        )
        return "\n".join([f"{self.cause} ({self.severity}; {self.reach})", *body])


def severity_of(cost: Estimate) -> Severity | None:
    """For a fault that can be pointed at. None if the loss may be chance, or is too small."""
    if cost.low <= 0 or cost.value < 0.03:
        return None
    return "serious" if cost.value >= 0.1 and cost.low >= 0.05 else "moderate"


def severity_of_remainder(gap: Estimate) -> Severity | None:
    """For a gap with no such fault behind it. Any student may trail by a few points."""
    if gap.low < 0.03:
        return None
    return "serious" if gap.value >= 0.15 and gap.low >= 0.1 else "moderate"
