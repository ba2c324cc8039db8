"""From what the user asks for to a report on disk."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.data.pins import Pins, key_of
from workbench.data.preprocessing import displayable
from workbench.data.samples import Picture
from workbench.data.tables import save_csv
from workbench.diagnose.log import run_that_made
from workbench.distill import comparison
from workbench.errors import WorkbenchError, listing
from workbench.export.shipping import contradictions
from workbench.files import PathLike, file_digest, write_for_user
from workbench.measure import single
from workbench.measure.single import Subject
from workbench.models.model import Model
from workbench.names import STUDENT
from workbench.report import limits as acceptance
from workbench.report import page, provenance
from workbench.report.audit import Audit
from workbench.report.brief import Brief, Chosen
from workbench.report.privacy import without_paths

if TYPE_CHECKING:
    from workbench.study import Study

MOST_CASES, MOST_RECIPES, LONGEST_TITLE, LONGEST_NOTE = 200, 12, 80, 300


@dataclass(frozen=True, repr=False)
class Report:
    path: Path
    verdict: str
    """Against the limits: "pass", "fail" or "no limits set"."""
    sha256: str
    tables: dict[str, pd.DataFrame]
    """In full, where the page shows only the worst rows."""

    def save_tables(self, folder: PathLike) -> list[Path]:
        """A CSV file for each, named after the report. Empty ones too, so that none is stale."""
        start = Path(folder) / self.path.stem
        return [save_csv(table, f"{start}-{name}.csv") for name, table in self.tables.items()]

    def __repr__(self) -> str:
        outcome = {"pass": " It meets every limit.", "fail": " It FAILS its limits."}
        size = self.path.stat().st_size / 1e6
        return (
            f"Wrote {self.path.name} ({size:.1f} MB).{outcome.get(self.verdict, '')}\n"
            f"SHA-256 {self.sha256}"
        )


def has_history(study: "Study") -> bool:
    return bool(study.history or run_that_made(study.evidence, study.runs))


def _brief(study: "Study", teacher: str, title: str | None, **settings: Any) -> Brief:
    if title and len(title) > LONGEST_TITLE:
        raise WorkbenchError(f"A title holds {LONGEST_TITLE} characters at most; shorten it.")
    evidence = study.evidence
    return Brief(
        title=title and without_paths(title),
        teacher=without_paths(teacher),
        teachers={
            without_paths(name): provenance.given_weights(evidence.model(name).model)
            for name in study.teachers
        },
        seed=evidence.seed,
        sample_size=evidence.sample_size,
        **settings,
    )


def _written(audit: Audit, file: Path) -> Report:
    content = audit.rendered()[0].encode()
    write_for_user(file, content)
    tables = audit.tables.items() if audit.brief.kind == "audit" else ()
    private = {
        name: table.assign(path=table["path"].map(without_paths)) if "path" in table else table
        for name, table in tables
    }
    return Report(file, audit.verdict, hashlib.sha256(content).hexdigest(), private)


def audit_report(
    study: "Study",
    path: PathLike,
    teacher: str,
    limits: Mapping[str, float | str],
    title: str | None,
    photos: bool,
    cases: int,
    exported: PathLike | None,
) -> Report:
    file, student, data = page.target(path, "audit"), study.evidence.model(STUDENT), study.data
    if not isinstance(cases, Integral) or not 1 <= cases <= MOST_CASES:
        raise WorkbenchError(f"cases= is {cases!r}; give a whole number from 1 to {MOST_CASES}.")
    if "min_group_accuracy" in limits and not any(one.group for one in data.test or data.val):
        raise WorkbenchError(
            "min_group_accuracy needs groups; add a group column to the manifest, or leave it out."
        )
    onnx = _export_of(student.model, exported, file.parent)
    chosen = [
        Chosen(
            key=key_of(data.val[row]),
            name=without_paths(data.val[row].name),
            note=without_paths(pin.note),
            is_about_another=pin.student != student.identity,
        )
        for row, pin in Pins(study.runs).among(data.val).items()
    ]
    brief = _brief(
        study,
        teacher,
        title,
        kind="audit",
        photos=photos,
        chosen=chosen,
        limits=acceptance.checked(limits),
        cases=int(cases),
        runs=_shown_runs(study),
        exported=onnx and onnx.name,
        has_history=has_history(study),
        images=provenance.listed_images(data),
    )
    return _written(Audit(study, teacher, brief, onnx), file)


def _export_of(student: Model, given: PathLike | None, folder: Path) -> Path | None:
    if given is None:
        return provenance.find_export(student, [folder, Path.cwd()])
    if not (file := Path(given).expanduser()).is_file():
        raise WorkbenchError(f"There is no exported file {str(file)!r}; check the path.")
    if differing := contradictions(file, student):
        raise WorkbenchError(
            f"{file.name!r} is another model's export, by its {listing(differing)}; export this "
            "student again."
        )
    return file


def _shown_runs(study: "Study") -> list[str]:
    """Those of the newest recipes, and the one that made the student."""
    groups = comparison.by_recipe([run for run in study.stored_runs() if run.has_results])
    maker = run_that_made(study.evidence, study.runs)
    shown = [run for group in groups[-MOST_RECIPES:] for run in group] + [maker] * bool(maker)
    return sorted({run.path.name for run in shown if run})


def subject_of(study: "Study", image: Subject) -> tuple[Chosen, Picture | None]:
    """With its picture, unless it is a row of the study's."""
    picture = single.opened(study.evidence, image)
    if isinstance(image, Integral):
        sample = study.data.val[int(image)]
        return Chosen(key=key_of(sample), name=without_paths(sample.name)), None
    if isinstance(image, str | os.PathLike):
        name, key = Path(image).name, file_digest(Path(image))
    else:
        content = image if isinstance(image, bytes) else np.asarray(displayable(picture)).tobytes()
        name, key = "a picture that was handed in", hashlib.sha256(content).hexdigest()
    return Chosen(key=key, name=without_paths(name), is_new=True), picture


def decision_form(
    study: "Study",
    path: PathLike,
    image: Subject,
    teacher: str,
    note: str,
    title: str | None,
    photos: bool,
) -> Report:
    file, (chosen, picture) = page.target(path, "decision"), subject_of(study, image)
    if len(note := " ".join(note.split())) > LONGEST_NOTE:
        raise WorkbenchError(f"The page holds a note of {LONGEST_NOTE} characters; shorten it.")
    chosen.note = without_paths(note)
    brief = _brief(study, teacher, title, kind="decision", photos=photos, chosen=[chosen])
    return _written(Audit(study, teacher, brief, picture=picture), file)
