"""What a diagnosis costs beside the measuring pass: python -m benchmarks.diagnosis

With --fixes, it tests the first finding's fix in each of the demo's cases instead.
"""

import tempfile
import time
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import typer

import workbench as wb
from benchmarks.machine import describe_machine, empty_cache
from benchmarks.studies import study_called
from tests.toys import SHARED
from workbench.diagnose.checks import CAUSES
from workbench.progress import reporting_to


def close_pair() -> wb.Study:
    """A costly case: a student that costs half as much as its teacher, and is given BGR."""
    teacher = wb.load_model("resnet50.a1_in1k", size=128)
    study = wb.Study(SHARED / "flowers", teacher, wb.load_model("resnet18.a1_in1k", size=128))
    fitted = study.evidence.model("student").model
    swapped = fitted.preprocessing.model_copy(update={"channels": "bgr"})
    return study.with_student(fitted.revised(preprocessing=swapped))


def costs(runs: Path) -> None:
    print(
        "| study | first finding | pass (s) | gradients (s) | checks (s) | "
        "(pass + checks) ÷ pass | again (s) |"
    )
    print("| --- " * 7 + "|")
    studies = {name: partial(study_called, name, runs) for name in ("demo", "flowers", "beans")}
    for name, make in (studies | {"close pair": close_pair}).items():
        with empty_cache():
            study, times = make(), [time.perf_counter()]
            for step in (study.purity, study.gradient_variance, study.diagnose, study.diagnose):
                result = step()
                times.append(time.perf_counter())
        survey, gradients, checks, again = (b - a for a, b in pairwise(times))
        first = result.findings[0].cause if result.findings else "nothing"
        print(
            f"| {name} | {first} | {survey:.1f} | {gradients:.1f} | {checks:.1f} | "
            f"{1 + checks / survey:.1f} | {again:.1f} |",
            flush=True,
        )


def verdicts(runs: Path) -> None:
    print("| case | verdict | gain in points (95% interval) |\n| --- | --- | --- |")
    for cause in CAUSES:
        result = wb.demo(runs, case=cause).diagnose().findings[0].test()
        gain = result.gain
        figures = (
            gain and f"{100 * gain.value:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
        )
        print(
            f"| `{cause}` | {result.verdict} | {figures or ''} |".replace(" -", " −").replace(
                "(-", "(−"
            ),
            flush=True,
        )


def main(fixes: bool = False) -> None:
    print(f"{describe_machine()}\n")
    import_module("scipy.stats")  # imports are no part of the cost
    with tempfile.TemporaryDirectory() as runs, reporting_to(lambda task, share: None):
        (verdicts if fixes else costs)(Path(runs))


if __name__ == "__main__":
    typer.run(main)
