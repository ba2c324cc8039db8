"""Accuracy against latency, for a study's models and for every run on its images."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import pandas as pd
from pydantic import BaseModel, Field

from workbench.distill import comparison
from workbench.distill.run import Run
from workbench.errors import WorkbenchError, unknown
from workbench.export.costs import timing
from workbench.ledger import Ledger
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.names import STUDENT

COLUMNS = ("kind", "accuracy", "median_ms", "recipe")

_builds: WeakKeyDictionary[Evidence, dict[str, Classifier | None]] = WeakKeyDictionary()
"""For each study, a network for each student that a run began with."""


class Measured(BaseModel):
    """A latency that the user measured on a device. It holds for every model of that build."""

    build: str
    device: str
    milliseconds: float = Field(gt=0)


@dataclass(frozen=True)
class Candidate:
    name: str
    kind: str
    accuracy: float
    classifier: Classifier | None
    """Any of its build; None for a live module that this study doesn't have."""
    recipe: str = ""


def _ledger(folder: Path) -> Ledger[Measured]:
    return Ledger(folder / "latencies.json", Measured)


def _candidates(evidence: Evidence, runs: Sequence[Run]) -> Iterator[Candidate]:
    evidence.surveys(*evidence.models)
    for name, classifier in evidence.models.items():
        kind = STUDENT if name == STUDENT else "teacher"
        yield Candidate(name, kind, float(evidence.correct(name).mean()), classifier)
    student = evidence.model(STUDENT)
    builds = _builds.setdefault(evidence, {student.training_identity: student})
    scored = [run for run in runs if run.has_results]
    for run, recipe in zip(scored, comparison.labels([[run] for run in scored]), strict=True):
        start = run.folder.record().models[STUDENT]
        if start not in builds:
            builds[start] = _rebuilt(run)
        yield Candidate(run.path.name, "run", run.accuracy, builds[start], recipe)


def _rebuilt(run: Run) -> Classifier | None:
    """By the architecture that its file names, or else by this study's student's."""
    for attempt in (replace(run, start=None), run):
        with suppress(WorkbenchError):
            return Classifier(run.path.name, attempt.student)
    return None


def table(evidence: Evidence, runs: Sequence[Run], folder: Path, threads: int) -> pd.DataFrame:
    measured, rows = _ledger(folder).read().values(), {}
    for one in _candidates(evidence, runs):
        rows[one.name] = row = {"kind": one.kind, "accuracy": one.accuracy, "recipe": one.recipe}
        if one.classifier:
            row["median_ms"] = timing(evidence, one.classifier, threads)["median_ms"]
            row |= {
                f"{entry.device} (ms)": entry.milliseconds
                for entry in measured
                if entry.build == one.classifier.build
            }
    found = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    return found.reindex(columns=list(dict.fromkeys([*COLUMNS, *found.columns])))


def devices_in(found: pd.DataFrame) -> dict[str, str]:
    """Each device's column."""
    return {column.removesuffix(" (ms)"): column for column in found.columns[len(COLUMNS) :]}


def note(
    evidence: Evidence,
    runs: Sequence[Run],
    folder: Path,
    model: str,
    device: str,
    milliseconds: float | None,
) -> None:
    known = {one.name: one.classifier for one in _candidates(evidence, runs) if one.classifier}
    if model not in known:
        raise unknown("model or run called", model, known)
    if not (device := device.strip()):
        raise WorkbenchError("The device has no name; give one, such as 'Raspberry Pi 5'.")
    if milliseconds is not None and not 0 < milliseconds < math.inf:
        raise WorkbenchError(f"The latency is {milliseconds}; give milliseconds above zero.")
    build = known[model].build
    entry = milliseconds and Measured(build=build, device=device, milliseconds=milliseconds)
    _ledger(folder).put(f"{build[:16]} {device}", entry or None)
