"""The speed targets, against the peers and the limit: python -m benchmarks.speed [PART]..."""

import warnings
from typing import Annotated

import typer

from benchmarks.machine import describe_machine
from benchmarks.speed import measuring, memory, touching, training, waiting
from workbench.progress import reporting_to

PARTS = {
    "cold": measuring.cold,
    "gradcam": measuring.gradcam,
    "variance": measuring.variance,
    "runs": training.runs,
    "reopening": waiting.reopening,
    "touching": touching.touching,
    "first-heatmaps": waiting.first_heatmaps,
    "memory": memory.memory,
}


def main(parts: Annotated[list[str] | None, typer.Argument()] = None, repeats: int = 3) -> None:
    warnings.simplefilter("ignore")
    print(f"{describe_machine()}\n\n| work | measured | target | |\n| --- | --- | --- | --- |")
    with reporting_to(lambda task, share: None):
        for part in parts or PARTS:
            for row in PARTS[part](repeats):
                print(row, flush=True)


if __name__ == "__main__":
    typer.run(main)
