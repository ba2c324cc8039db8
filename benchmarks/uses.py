"""Each further use beside its control, on real photos: python -m benchmarks.uses [NAME]...

The methods were tuned on the demo's scenes; `new` on these photos too.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import typer

import workbench as wb
from benchmarks.machine import describe_machine
from benchmarks.speed.bench import MOBILENET, RESNET18
from tests.toys import SHARED
from workbench.data.copies import related
from workbench.data.samples import Data
from workbench.data.splits import stratified_sample
from workbench.demo.spoiling import altered
from workbench.models.model import Model
from workbench.progress import reporting_to
from workbench.uses.few_labels import with_few_labels
from workbench.uses.new_classes import widened

SIZE, EPOCHS, OLD_CLASSES = 96, 3, 3


def flowers() -> Data:
    data = wb.load_data(SHARED / "flowers")
    order = stratified_sample(data.unsplit, len(data.unsplit), 0)
    return replace(data, unsplit=(), train=order[:1000], val=order[1000:1200], test=order[1200:])


def pair() -> tuple[Model, Model]:
    return wb.load_model(RESNET18, size=SIZE), wb.load_model(MOBILENET, size=SIZE)


def of_old_classes(data: Data) -> Model:
    old = data.classes[:OLD_CLASSES]
    parts = {
        split: tuple(one for one in part if one.label in old)
        for split, part in data.parts().items()
    }
    study = wb.Study(replace(data, classes=old, **parts), *pair())
    return study.evidence.model(study.teachers[0]).model


def domain(data: Data, runs: str) -> wb.uses.Use:
    more, judged = (
        tuple(altered(one, "dusk", 1.2) for one in part) for part in (data.train[500:], data.test)
    )
    study = wb.Study(
        replace(data, train=data.train[:500], domains={"dusk": judged}), *pair(), runs=runs
    )
    return wb.uses.domain_robust(study, "dusk", replace(data, train=more, val=(), test=()))


def robust(data: Data, runs: str) -> wb.uses.Use:
    return wb.uses.robust_student(wb.Study(data, *pair(), runs=runs), 1 / 255)


def private(data: Data, runs: str) -> wb.uses.Use:
    public = replace(data, train=tuple(replace(one, label=None) for one in data.train[700:]))
    copies = related(list(public.samples()), data.train[:700])
    kept = replace(
        data, train=tuple(one for one in data.train[:700] if one not in copies), val=(), test=()
    )
    release = wb.uses.release_labels(
        f"{runs}/release.json", public, pair()[0], private=kept, shards=150, count=50
    )
    return wb.uses.private_labels(release, *pair(), runs=runs)


def new(data: Data, runs: str) -> wb.uses.Use:
    train = tuple(one for one in data.train if one.label in data.classes[OLD_CLASSES:])
    return wb.uses.new_classes(replace(data, train=train), of_old_classes(data), runs=runs)


def few(data: Data, runs: str) -> wb.uses.Use:
    return wb.uses.few_labels(data, *pair(), runs=runs)


def reverse(data: Data, runs: str) -> wb.uses.Use:
    blind = widened(of_old_classes(data), data.classes[OLD_CLASSES:], data)
    student = wb.Study(data, *pair()).evidence.model("student").model
    return wb.uses.reverse(wb.Study(with_few_labels(data, 5), blind, student, runs=runs))


USES: dict[str, Callable[[Data, str], wb.uses.Use]] = {
    one.__name__: one for one in (domain, robust, private, new, few, reverse)
}


def main(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    print(f"{describe_machine()}\n")
    print("| use | judged on | teacher | before | control | distilled | gain (95% interval) |")
    print(f"|{' --- |' * 7}")
    for name in names or USES:
        with tempfile.TemporaryDirectory() as runs, reporting_to(lambda task, share: None):
            use = USES[name](flowers(), runs)
            table = 100 * use.judge(use.distill(epochs=EPOCHS)).table
        for exam, row in table.iterrows():
            scores = " | ".join(f"{one:.1f}%" for one in row["teacher":"student"])
            gain = f"{row['gain']:+.1f} ({row['low']:+.1f} to {row['high']:+.1f})".replace("-", "−")
            print(f"| {name} | {exam} | {scores} | {gain} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
