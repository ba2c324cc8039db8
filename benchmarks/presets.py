"""Each preset against its control, over three seeds: python -m benchmarks.presets RUNS [STUDY…]

Runs that have finished in the folder RUNS are not trained again.
"""

from pathlib import Path
from typing import Annotated

import typer

import workbench as wb
from benchmarks.studies import NAMES, study_called, trained
from workbench.figures.cards import percent, points


def main(runs: Path, studies: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    for name in studies or NAMES:
        study = study_called(name, runs)
        recipes = [study.suggested_recipe(preset=preset) for preset in wb.PRESETS]
        sweep = trained(study, recipes, seeds=[0, 1, 2])
        results = sweep.runs[0].results.iloc[:, -1]
        print(
            f"\n{name}, {recipes[0].epochs} epochs, judged on {results.name}: teacher "
            f"{results['teacher']:.1%}, student before {results['student before']:.1%}.\n\n"
            "| preset | distilled | control | gain (95% interval) | over seeds | verdict |\n"
            "| --- | --- | --- | --- | --- | --- |"
        )
        for preset, row in zip(wb.PRESETS, sweep.table.itertuples(), strict=True):
            on_test = row.judged_on == "test"
            control = row.control_test_accuracy if on_test else row.control_accuracy
            print(
                f"| `{preset}` | {percent(control + row.gain)} | {percent(control)} | "
                f"{points(row.gain)} ({points(row.gain_low)} to {points(row.gain_high)}) | "
                f"± {100 * row.seed_spread:.1f} | {row.verdict} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
