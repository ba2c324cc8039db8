"""Making the checks in order, and ranking what they find."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from workbench.diagnose.checks import CAUSES, CHECKS, SET_UP, Result
from workbench.diagnose.csv_log import read_log
from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.finding import Finding, LackingError
from workbench.diagnose.log import Log, log_of_run, run_that_made
from workbench.diagnose.patient import FEWEST_IMAGES, Patient
from workbench.distill.run import Run, load_run
from workbench.errors import WorkbenchError, first_line
from workbench.files import PathLike
from workbench.formulas.intervals import Estimate
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

History = Run | PathLike | None

REMAINDERS = ("capacity", "undertrained", "overfitting")
"""What is left of a gap when nothing more particular accounts for it."""
SYMPTOM_OF = {cause: check.symptom_of for check in CHECKS for cause in check.causes}


def located(history: History) -> Run | Path | None:
    if history is None or isinstance(history, Run):
        return history
    if not isinstance(history, str | Path):
        raise WorkbenchError(
            f"A {type(history).__name__} is not a history; give a run, its folder, or a CSV file."
        )
    path = Path(history).expanduser().resolve()
    if not path.exists():
        raise WorkbenchError(f"There is no run or log {str(path)!r}; check the path.")
    return load_run(path) if path.is_dir() else path


def _log(evidence: Evidence, runs: Path, history: Run | Path | None) -> Log | None:
    source = history or run_that_made(evidence, runs)
    if source is None:
        return None
    return log_of_run(source) if isinstance(source, Run) else read_log(source)


def stepwise(
    evidence: Evidence, teacher: str, runs: Path, history: Run | Path | None
) -> Iterator[Diagnosis]:
    patient = Patient.of(evidence, teacher, runs, _log(evidence, runs, history))
    if len(evidence.samples) < FEWEST_IMAGES:
        needs = f"{FEWEST_IMAGES} or more validation images"
        yield Diagnosis(evidence, teacher, [], dict.fromkeys(CAUSES, needs))
        return
    found: list[Finding] = []
    unchecked: dict[str, str] = {}
    pending = list(CAUSES)

    def so_far(done: Sequence[str] = ()) -> Diagnosis:
        pending[:] = [cause for cause in pending if cause not in done]
        return Diagnosis(evidence, teacher, ranked(found, gap), dict(unchecked), tuple(pending))

    def attempt(causes: Sequence[str], check: Callable[[], Result]) -> list[Finding]:
        try:
            result = check() or []
        except LackingError as error:
            unchecked.update(dict.fromkeys(causes, str(error)))
            return []
        except Exception as error:  # an odd network must not cost the other findings
            logging.getLogger("workbench").exception("The check for %s failed", causes[0])
            unchecked.update(dict.fromkeys(causes, f"this put right: {first_line(error)}"))
            return []
        found.extend(new := [result] if isinstance(result, Finding) else list(result))
        return new

    gap = patient.gap
    for name in (STUDENT, teacher):
        # One repair can uncover another fault, such as swapped classes behind wrong inputs.
        queue, passed = list(SET_UP), list[str]()
        while queue:
            cause = queue.pop(0)
            is_worthwhile = cause == "class-order" or _is_ailing(patient, name)
            new = attempt([cause], partial(SET_UP[cause], patient, name)) if is_worthwhile else []
            if not (new and new[0].repaired):
                passed.append(cause)
                continue
            patient, queue, passed = patient.repaired(new[0].repaired), passed + queue, []
            if name == teacher:
                new[0].cost = None  # it is the teacher's loss, and no part of the gap
            yield so_far()
    yield so_far(list(SET_UP))
    for check in CHECKS:
        attempt(check.causes, partial(check.run, patient))
        yield so_far(check.causes)


def _is_ailing(patient: Patient, name: str) -> bool:
    """Interventions cost passes, so a model that does well and doesn't trail is spared them."""
    trails = patient.gap.value > 0 if name == STUDENT else patient.gap.high < 0
    return trails or 1 - patient.val[name].correct.mean() > patient.tolerable_error


def ranked(found: Sequence[Finding], gap: Estimate) -> list[Finding]:
    """By severity, then by cost; and each symptom after every cause."""

    def level(finding: Finding) -> int:
        return ("note", "moderate", "serious").index(finding.severity)

    def importance(finding: Finding) -> tuple[bool, int, float]:
        weight = finding.cost.value if finding.cost else 0.1 * level(finding)
        weight /= 2 if finding.cause in REMAINDERS else 1
        return finding.symptom_of is not None, -level(finding), -weight

    order = sorted(found, key=importance)
    for finding in found:
        # A measured fault of its own kind yields only to a cause that is as grave.
        least = level(finding) if finding.cost and finding.cause not in REMAINDERS else 1
        sources = (one for one in order if one.cause in SYMPTOM_OF.get(finding.cause, ()))
        finding.symptom_of = next((one.cause for one in sources if level(one) >= least), None)
        if finding.cost and finding.is_on_validation and gap.low > 0:
            finding.explains = min(1.0, finding.cost.value / gap.value)
    return sorted(found, key=importance)
