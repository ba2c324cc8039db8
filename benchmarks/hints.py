"""Suggested hint layers against an exhaustive sweep: python -m benchmarks.hints RUNS [STUDY…]

The sweep tries an attention hint between 4×4 stage outputs, with two seeds. The suggestion ranks
those pairs and tries the best three with a third seed, so that it shares no luck with the sweep.
The ranking was designed on seeds 0 and 1, so the check uses others.
Runs that have finished in the folder RUNS are not trained again.
"""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import workbench as wb
from benchmarks.studies import NAMES, study_called, trained
from workbench.distill.hint_search import HintTrials, trial_recipes
from workbench.figures.cards import decimal

TRIAL_EPOCHS = {"demo": 8, "flowers": 4, "beans": 4}


def four_stages(study: wb.Study, model: str) -> list[str]:
    paths = study.layers(model).query("height * width > 1").index
    first = max(0, min(math.ceil(len(paths) / 4), len(paths) - 4))
    return list(dict.fromkeys(paths[np.linspace(first, len(paths) - 1, 4).round().astype(int)]))


def compared(name: str, runs: Path) -> dict[str, str]:
    study = study_called(name, runs)
    ranked = study.rank_hints(
        None, *(four_stages(study, one) for one in (study.teachers[0], "student"))
    )
    full = study.suggested_recipe().but(epochs=2 * TRIAL_EPOCHS[name])
    recipes = trial_recipes(full, ranked.index)
    sweep = trained(study, recipes, seeds=[3, 4])
    trials = HintTrials(trained(study, recipes[:4], seeds=[5]).groups)

    plain, *hinted = (np.array([100 * run.accuracy for run in group]) for group in sweep.groups)
    accuracy = pd.Series(np.mean(hinted, 1), ranked.index)
    study.evidence.sample_size = 128
    gradients = pd.DataFrame([study.hint_gradients(one) for one in recipes[1:]], ranked.index)
    signals = {
        "the ranking": ranked["score"],
        "depth": (2 * ranked["student_depth"] + ranked["teacher_depth"].fillna(1)) / 3,
        "CKA": ranked["cka"],
        "channel ratio": ranked["channel_ratio"],
        "low gradient variance": -gradients["variance"],
        "cosine with the task": gradients["cosine_with_task"],
    }

    def pair(layers: tuple[str, str]) -> str:
        return f"`{layers[0]}` → `{layers[1]}`, {accuracy[layers]:.1f}%"

    def seconds(runs: list[wb.Run]) -> float:
        return sum(run.history["seconds"].iloc[-1] for run in runs)

    return {
        "no hint": f"{plain.mean():.1f}%",
        "best pair of the sweep": pair(accuracy.idxmax()),
        "ranked first": pair(ranked.index[0]),
        "winner of the three trials": pair(trials.gains.index[0]),
        "seed noise (points)": f"{np.sqrt(np.var(hinted, 1, ddof=1).mean()):.1f}",
        "spread of the pairs (points)": f"{accuracy.std():.1f}",
        "a trial (s)": f"{np.median([seconds([run]) for run in sweep.runs]):.0f}",
        "trials' time ÷ sweep's": f"{seconds(trials.runs) / seconds(sweep.runs):.0%}",
        **{
            f"Spearman: {signal}": decimal(values.corr(accuracy, method="spearman"))
            for signal, values in signals.items()
        },
    }


def main(runs: Path, studies: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    table = pd.DataFrame({name: compared(name, runs) for name in studies or NAMES})
    print(f"| | {' | '.join(table)} |\n| --- |{' --- |' * table.shape[1]}")
    for row in table.itertuples():
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    typer.run(main)
