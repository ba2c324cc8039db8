"""Plants each fault, asks for the diagnosis, and scores it.

    python -m benchmarks.clinic FOLDER [--tuning] [--page docs/clinic.md]

Trained networks and their evidence stay in FOLDER, so only the first time takes hours.
"""

import os
from functools import cache
from pathlib import Path

import typer

from benchmarks.clinic.cases import REPORTED, TUNING
from benchmarks.clinic.schools import school
from benchmarks.clinic.scoring import Result, page
from workbench.progress import reporting_to


def main(
    folder: Path,
    tuning: bool = False,
    page_path: Path | None = typer.Option(None, "--page"),  # noqa: B008
) -> None:
    folder = folder.resolve()
    os.environ["WORKBENCH_CACHE"] = str(folder / "cache")
    opened, results = cache(school), []
    with reporting_to(lambda task, share: None):
        for case in TUNING if tuning else REPORTED:
            planted = opened(case.school, folder)
            study = planted.study(case.faults, case.strong, case.variety, folder / "runs")
            findings = study.diagnose().findings  # it is given the study, and nothing else
            results.append(
                Result(
                    case,
                    [one.cause for one in findings],
                    any(one.severity == "serious" for one in findings),
                    *study.purity()["accuracy"][["teacher", "student"]],
                )
            )
            print(results[-1], flush=True)
    print(text := page(results))
    if page_path:
        page_path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
