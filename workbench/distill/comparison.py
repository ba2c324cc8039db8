"""Runs side by side, each recipe pooled over its seeds."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.distill.folder import Record
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.errors import listing
from workbench.formulas.intervals import paired_difference
from workbench.names import STUDENT

COLUMNS = (
    "verdict", "gain", "gain_low", "gain_high", "seed_spread", "judged_on", "accuracy",
    "control_accuracy", "start_accuracy", "test_accuracy", "control_test_accuracy", "seeds", "runs",
)  # fmt: skip


def by_recipe(runs: Sequence[Run]) -> list[list[Run]]:
    """Finished runs that differ only in their seed go together; of repeats, the newest counts."""
    groups: dict[str, dict[int, Run]] = {}
    for run in runs:
        record = run.folder.record()
        seed, alone = record.recipe["seed"], record.state != "finished" and run.path
        subjects = (record.models, record.methods, record.data_digest)
        group = groups.setdefault(repr((record.recipe | {"seed": 0}, subjects, alone)), {})
        if seed not in group or group[seed].folder.record().created < record.created:
            group[seed] = run
    return [list(group.values()) for group in groups.values()]


def compare(groups: Sequence[Sequence[Run]]) -> pd.DataFrame:
    """A row for each group of seeds, named by what sets its recipe apart."""
    names = pd.Index(labels(groups), name="recipe")
    return pd.DataFrame([_summary(group) for group in groups], names, COLUMNS)


def labels(groups: Sequence[Sequence[Run]]) -> list[str]:
    """The settings in which the recipes differ; if in none, their temperature and hints."""
    recipes, ignore_seed = (
        [group[0].recipe for group in groups],
        any(len(one) > 1 for one in groups),
    )
    varied = [
        name
        for name in Recipe.model_fields
        if any(getattr(one, name) != getattr(recipes[0], name) for one in recipes)
        and not (ignore_seed and name == "seed")
    ]
    described = [
        ", ".join(
            filter(None, (_described(one, name) for name in varied or ("temperature", "hints")))
        )
        or "the defaults"
        for one in recipes
    ]
    for place, differences in enumerate(
        _other_differences([group[0].folder.record() for group in groups])
    ):
        described[place] = ", ".join([described[place], *differences])
    return [
        f"{label} ({count + 1})" if (count := described[:place].count(label)) else label
        for place, label in enumerate(described)
    ]


def _other_differences(records: Sequence[Record]) -> list[list[str]]:
    """For each run, the models and custom methods that another run knows by the same name."""
    hashes = [record.models | record.methods for record in records]
    return [
        [
            f"{f'from {record.student}' if name == STUDENT else name} #{value[:4]}"
            for name, value in own.items()
            if any(other.get(name, value) != value for other in hashes)
        ]
        for record, own in zip(records, hashes, strict=True)
    ]


def _described(recipe: Recipe, name: str) -> str:
    value = getattr(recipe, name)
    if name == "hints":
        weighted = (
            hint.title + (f" ×{hint.weight:g}" if hint.weight != 1 else "") for hint in value
        )
        return " + ".join(weighted) or "no hint"
    if name == "teachers":
        return " + ".join(value)
    if name == "temperature":
        return f"T {value:g}"
    if name != "seed" and value == Recipe.model_fields[name].default:
        return ""
    title = name.replace("_", " ")
    if name == "attack":
        return f"attack {255 * value:.3g}/255"
    if isinstance(value, tuple):
        return f"{title} {listing(value, 3)}"
    return title if value is True else f"no {title}" if value is False else f"{title} {value}"


def _summary(group: Sequence[Run]) -> dict[str, Any]:
    """A gain is clear if its interval over images leaves out 0, and every seed agrees."""
    names = {"runs": [run.path.name for run in group]}
    scored = [
        run for run in group if run.has_results and (len(group) == 1 or run.state == "finished")
    ]
    if not scored:
        return {"verdict": group[0].state, "seeds": 0, **names}
    split = scored[0].judged_on
    hits = {one: [run.hits(one).astype(float) for run in scored] for one in {"val", split}}
    mean = {one: sum(tables[1:], tables[0]) / len(tables) for one, tables in hits.items()}
    gain = paired_difference(mean[split]["student"].to_numpy(), mean[split]["control"].to_numpy())
    gains = np.array([(table["student"] - table["control"]).mean() for table in hits[split]])
    verdict = "no clear difference"
    if gain.low > 0 and gains.min() > 0:
        verdict = "beat its control"
    elif gain.high < 0 and gains.max() < 0:
        verdict = "lost to its control"
    # A seed that diverged counts against the recipe, though it has no score.
    states = Counter(run.state for run in group if run.state != "finished")
    unfinished = [
        state if len(group) == 1 else f"{count} of {len(group)} seeds {state}"
        for state, count in states.items()
    ]
    return {
        "verdict": "; ".join([*unfinished, verdict]),
        "gain": gain.value,
        "gain_low": gain.low,
        "gain_high": gain.high,
        "seed_spread": gains.std(ddof=1) if len(gains) > 1 else np.nan,
        "judged_on": split,
        "accuracy": mean["val"]["student"].mean(),
        "control_accuracy": mean["val"]["control"].mean(),
        "start_accuracy": mean["val"]["start"].mean(),
        "test_accuracy": mean["test"]["student"].mean() if "test" in mean else np.nan,
        "control_test_accuracy": mean["test"]["control"].mean() if "test" in mean else np.nan,
        "seeds": len(scored),
        **names,
    }
