"""The figures of a diagnosis."""

import plotly.graph_objects as go

from workbench.data.preprocessing import thumbnail
from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.finding import Exhibit, Finding, spoken
from workbench.figures import findings, overlays
from workbench.figures.cards import Card, card
from workbench.measure.evidence import Evidence
from workbench.plots.galleries import SIDE


class FindingPlots:
    _evidence: Evidence

    def findings(self, diagnosis: Diagnosis, chosen: int | None = None) -> Card:
        """The ranked list, and what could not be checked."""
        return card("findings", diagnosis=diagnosis, chosen=chosen)

    def evidence(self, finding: Finding) -> go.Figure:
        """Its shares with their intervals; for a finding about the history, the losses."""
        figures, curves = finding.evidence.figures, finding.evidence.curves
        if curves is not None:
            return findings.losses(curves)
        return findings.shares(figures[figures["unit"] == "share"])

    def remedy(self, finding: Finding) -> Card:
        """The figures that the chart leaves out, the remedy, and the result of any test."""
        figures = finding.evidence.figures
        if finding.evidence.curves is None:
            figures = figures[figures["unit"] != "share"]
        texts = {name: spoken(row) for name, row in figures.iterrows()}
        return card("remedy", finding=finding, figures=texts)

    def worst_images(self, finding: Finding) -> Card:
        return card("exhibits", pictures=exhibits(self._evidence, finding))


def exhibits(evidence: Evidence, finding: Finding) -> list[tuple[Exhibit, str]]:
    """Each with its picture's address."""
    pictures = []
    for one in finding.evidence.exhibits:
        photo = thumbnail(evidence.pictures(one.sample), SIDE)
        pictures.append((one, overlays.address(overlays.outlined(photo, one.box))))
    return pictures
