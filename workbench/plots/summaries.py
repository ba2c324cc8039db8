"""The headline figures at the top of a panel."""

import pandas as pd

from workbench.distill.run import Run
from workbench.figures.cards import Card, Tile, card, decimal, percent
from workbench.formulas.intervals import Estimate


def headline(overview: pd.DataFrame, teacher: str, gap: Estimate) -> Card:
    theirs, ours = overview.loc[teacher], overview.loc["student"]
    interval = f"95% interval {decimal(100 * gap.low, 1)} to {decimal(100 * gap.high, 1)}"
    tiles = [
        Tile(percent(theirs.accuracy), "Teacher's accuracy", teacher, "teacher"),
        Tile(
            percent(ours.accuracy),
            "Student's accuracy",
            f"agrees on {percent(ours.agreement, 0)} of images",
            "student",
        ),
        Tile(f"{decimal(100 * gap.value, 1)} points", "The student trails by", interval),
    ]
    if theirs.multiply_adds:
        size = "of the teacher's arithmetic"
        tiles.append(
            Tile(percent(ours.multiply_adds / theirs.multiply_adds), "The student costs", size)
        )
    return card("tiles", tiles=tiles)


def heatmap_headline(yardsticks: pd.DataFrame, agreement: pd.DataFrame) -> Card:
    student, elsewhere = yardsticks.loc["student"], yardsticks.iloc[-1]
    others = yardsticks.iloc[1:-1]
    empty = f"{percent(student['empty'])} left out as empty"
    tiles = [Tile(decimal(student.spearman), "Student agrees with teacher", empty, "student")]
    unrelated = f"unrelated images: {decimal(elsewhere.spearman)}"
    if len(others):
        tiles.append(
            Tile(
                decimal(others["spearman"].mean()),
                "Other teachers agree with it",
                unrelated,
                "teacher",
            )
        )
    else:
        tiles.append(
            Tile(decimal(elsewhere.spearman), "Unrelated images agree", "the level of chance")
        )
    if "mask_area" in agreement:
        means = agreement.mean()
        chance = f"{percent(means['mask_area'], 0)} by chance"
        tiles += [
            Tile(
                percent(means[f"{role}_in_mask"], 0),
                f"{role.title()}'s heat on the object",
                chance,
                role,
            )
            for role in ("student", "teacher")
        ]
    return card("tiles", tiles=tiles)


def run_result(run: Run) -> Card:
    results = run.results
    judged = results.columns[-1]
    roles = {
        "student before": "",
        "control (labels only)": "",
        "distilled student": "student",
        "teacher": "teacher",
    }
    tiles = [
        Tile(
            percent(results.loc[name, judged]),
            name.capitalize(),
            f"test; validation {percent(results.loc[name, 'validation'])}"
            if judged == "test"
            else "validation",
            role,
        )
        for name, role in roles.items()
    ]
    return card("tiles", tiles=tiles)
