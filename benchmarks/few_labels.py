"""The default recipe on 1,000 flowers, all or 50 of them labelled: python -m benchmarks.few_labels

The teacher's head is fitted on all 1,000 labels; the student's only on those that a run may see.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import workbench as wb
from benchmarks.machine import describe_machine, empty_cache
from benchmarks.studies import TEACHERS, student
from tests.toys import SHARED
from workbench.data.splits import stratified_order, with_validation


def main() -> None:
    flowers = with_validation(wb.load_data(SHARED / "flowers"), models_are_trained=False, seed=0)
    train = [flowers.train[row] for row in stratified_order(flowers.train, 0)[:1000]]
    teacher = wb.load_model(TEACHERS["flowers"][0], size=128)
    print(
        f"{describe_machine()}\n\n| labels | teacher | before | control | distilled | "
        "estimate (s) | run (s) |\n| --- | --- | --- | --- | --- | --- | --- |"
    )
    for labels in (1000, 50):
        samples = (*train[:labels], *(replace(one, label=None) for one in train[labels:]))
        with tempfile.TemporaryDirectory() as runs, empty_cache():
            study = wb.Study(replace(flowers, train=samples), teacher, student(), runs=Path(runs))
            teacher = study.evidence.model(study.teachers[0]).model
            estimate = study.estimate(study.suggested_recipe())
            began = time.perf_counter()
            run = study.distill()
            seconds = time.perf_counter() - began
            scores = " | ".join(f"{value:.1%}" for value in run.results["validation"])
            print(f"| {labels:,} | {scores} | {estimate:.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
