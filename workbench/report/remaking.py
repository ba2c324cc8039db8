"""Setting a report up again from its brief, and what of it can't be made again here."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.data.pins import key_of
from workbench.diagnose.examination import REMAINDERS
from workbench.errors import WorkbenchError
from workbench.files import PathLike
from workbench.measure.evidence import Evidence
from workbench.measure.single import Subject
from workbench.names import STUDENT
from workbench.report.audit import Audit
from workbench.report.brief import Brief
from workbench.report.page import Page
from workbench.report.provenance import given_weights
from workbench.report.writing import has_history, subject_of

if TYPE_CHECKING:
    from workbench.study import Study


def remade(
    study: "Study", written: Page, exported: PathLike | None, image: Subject | None
) -> Audit:
    file, brief, picture = written.file, written.brief, None
    if exported and not brief.exported:
        raise WorkbenchError(f"{file.name!r} covers no exported file, so it vouches for none.")
    if brief.kind == "decision":
        (chosen,) = brief.chosen
        if chosen.is_new and image is not None:
            given, picture = subject_of(study, image)
            brief = brief.model_copy(
                update={"chosen": [chosen.model_copy(update={"key": given.key})]}
            )
        elif chosen.is_new or chosen.key not in map(key_of, study.data.val):
            advice = "it with --image, or image= in Python" if chosen.is_new else "the same data"
            raise WorkbenchError(
                f"The picture in {file.name!r} is not among the study's; give {advice}."
            )
    beside = (folder / Path(brief.exported or "").name for folder in (file.parent, Path.cwd()))
    onnx = Path(exported).expanduser() if exported else next(filter(Path.is_file, beside), None)
    renamed = copy.copy(study)
    renamed.evidence = _with_its_teachers(study.evidence, brief)
    return Audit(renamed, brief.teacher, brief, onnx, picture)


def _with_its_teachers(evidence: Evidence, brief: Brief) -> Evidence:
    """Known by their weights, and under the report's names. Others are left out."""
    spare = {name: given_weights(evidence.model(name).model) for name in evidence.teachers}
    models = {}
    for name, weights in brief.teachers.items():
        fitting = [own for own in spare if spare[own] == weights]
        if not fitting and name == brief.teacher:
            fitting = list(spare) or evidence.teachers  # its hash will then be seen to differ
        if fitting:
            spare.pop(own := name if name in fitting else fitting[0], None)
            models[name] = copy.copy(evidence.model(own))
            models[name].name = name
    return evidence.but(models | {STUDENT: evidence.model(STUDENT)})


def lacking(audit: Audit) -> dict[str, str]:
    """By how their names begin, the facts that need more than is here, and what."""
    brief, causes = audit.brief, list[str]()
    found = {"checkpoint ": "the checkpoint files, which are others here; their weights were."}
    if brief.has_history and not has_history(audit.study):
        causes += [*REMAINDERS, *audit.diagnosis.unchecked]
    if len(audit.study.teachers) < len(brief.teachers):
        causes += ["teacher-conflict", "weak-teacher"]
    for cause in causes:
        found[f"finding {cause},"] = f"the finding {cause}, for lack of a teacher or --history."
    if len(audit.runs) < len(brief.runs):
        found["run "] = "the runs, whose folders are not all in --runs."
    if brief.exported and not audit.exported:
        found["export "] = f"the exported file {brief.exported!r}; give it with --exported."
    return found
