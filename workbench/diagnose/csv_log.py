"""A CSV log from the user's own training script."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.data.tables import read_table
from workbench.diagnose.log import Log
from workbench.errors import WorkbenchError, listing

MOST_BYTES = 100 * 1024**2
WORDS = {
    "hint": {"hint", "hints", "feat", "feature", "features", "at", "attention", "fitnet", "mse"},
    "soft": {"soft", "kd", "kl", "distill", "distil", "distillation", "div", "dkd"},
    "task": {"task", "ce", "cls", "hard", "xent", "cross", "crossentropy", "classification"},
}
NAMES = {
    "step": {"step", "steps", "global step", "iter", "iteration", "batch"},
    "epoch": {"epoch", "epochs"},
    "temperature": {"t", "temp", "temperature", "tau"},
}
IGNORED = {
    "val", "valid", "validation", "eval", "test", "teacher", "acc", "accuracy", "lr",
    "grad", "time",
}  # fmt: skip
FILLERS = {"train", "training", "loss", "total", "step", "epoch", "avg", "mean", "batch"}
WEIGHTS = {"weight", "w", "lambda", "coef", "alpha", "beta", "gamma"}
EXACT = 0.05
"""Weights fitted to the total are believed if they reproduce it to within this share."""


def read_log(file: Path) -> Log:
    if file.stat().st_size > MOST_BYTES:
        raise WorkbenchError(f"{file.name!r} is over 100 MB; keep every tenth row of it.")
    cells = read_table(file, _is_header, "a column such as 'loss', 'ce_loss' or 'hint_loss'")
    cells = cells[(cells.map(str.lower) != list(cells.columns)).any(axis=1)]  # repeated headers
    roles = _roles(file, list(cells.columns))
    table = _numbers(file, cells[list(roles)]).rename(columns=roles).dropna(how="all")
    table = _in_order(file, table)
    hints = [role for name, role in roles.items() if _role(name) == "hint"]
    terms = [name for name in ("task", "soft", *hints) if name in table]
    # A total whose weights move is no measure of progress.
    is_steady = not terms or (table.filter(like=" weight").nunique() < 2).all()
    losses = table[[*["total"] * bool("total" in table and is_steady), *terms]].dropna(how="all")
    if losses.empty:
        raise WorkbenchError(f"{file.name!r} has a header but no losses; give the whole log.")
    temperature = table["temperature"].median() if "temperature" in table else np.nan
    return Log(
        f"the log {file.name!r}",
        losses,
        _pulls(table.replace(np.inf, np.nan), terms, hints),
        "weighted loss",
        temperature if 0 < temperature < np.inf else None,
    )


def _role(column: str) -> str | None:
    words = re.findall(r"[a-z]+", column)
    if IGNORED & set(words):
        return None
    plain = " ".join(word for word in words if word not in ("train", "kd", "distill"))
    if role := next((role for role, names in NAMES.items() if plain in names), None):
        return role
    if term := next((role for role, known in WORDS.items() if known & set(words)), None):
        if WEIGHTS & set(words):
            return f"{term} weight"
        is_loss = "loss" in words or set(words) <= FILLERS.union(*WORDS.values(), {"entropy"})
        return term if is_loss else None
    return "total" if {"loss", "total"} & set(words) and set(words) <= FILLERS else None


def _is_header(names: list[str]) -> bool:
    is_split = not any(re.search(r"[,;\t|]", name) for name in names)
    is_title = len(list(filter(None, names))) == 1 and len(names) > 1
    terse = (name for name in names if len(name.split()) < 4)
    return is_split and not is_title and any(_role(one) in ("total", *WORDS) for one in terse)


def _roles(file: Path, columns: list[str]) -> dict[str, str]:
    """By column. Each hint keeps its column's name."""
    # Lightning writes each loss twice, by step and by epoch.
    kept = [one for one in columns if one.removesuffix("_epoch") + "_step" not in columns]
    roles = [(one, one if role == "hint" else role) for one in kept if (role := _role(one))]
    for _, role in roles:
        if len(alike := [column for column, other in roles if other == role]) > 1:
            raise WorkbenchError(
                f"{file.name!r} has the columns {listing(alike)}, which could each be the "
                f"{role!r}; remove or rename all but one."
            )
    return dict(roles)


def _numbers(file: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """A blank is NaN, and a logged NaN is infinite. A comma is decimal where no point is."""
    has_points = any(cells[name].str.contains(".", regex=False).any() for name in cells)
    table = {}
    for name, given in cells.items():
        text = given.str.lower().str.replace(r"^tensor\(([^,)]*).*\)$", r"\1", regex=True)
        text = text.str.replace(r"^[-+]?(nan|inf|infinity)$", "inf", regex=True)
        is_count = _role(str(name)) == "step"
        text = text if has_points or is_count else text.str.replace(",", ".")
        table[name] = pd.to_numeric(text, errors="coerce").astype(float)
        if len(unread := given[table[name].isna() & (given != "")]):
            raise WorkbenchError(
                f"Line {unread.index[0]} of {file.name!r} has {unread.iloc[0]!r} under {name!r}; "
                "write a plain number such as 1234.5, or leave the cell empty."
            )
    return pd.DataFrame(table)


def _in_order(file: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Indexed by step, or else by epoch, or else by row."""
    keys = [name for name in ("epoch", "step") if name in table and table[name].notna().any()]
    places = table[keys].ffill().bfill()
    if keys:
        order = places.sort_values(keys, kind="stable").index
        if not places.duplicated().any():
            table, places = table.loc[order], places.loc[order]
        elif not order.is_monotonic_increasing:
            line = order[1:][order[1:] < order[:-1]].min()
            raise WorkbenchError(
                f"{file.name!r} goes back to an earlier {keys[-1]} (compare line {line}); keep one "
                "run's rows, and count steps from the start of training."
            )
    rising = [name for name in keys[::-1] if places[name].is_monotonic_increasing]
    if rising and (rising[0] == "step" or places["epoch"].is_unique):
        return table.set_axis(pd.Index(places[rising[0]], name=rising[0]))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _pulls(table: pd.DataFrame, terms: list[str], hints: list[str]) -> dict[str, float]:
    """Over the first third of training, since the other terms may fall to nothing later."""
    rows = table.dropna(subset=terms)
    others = [name for name in terms if name not in hints]
    if rows.empty or not (hints and others):
        return dict.fromkeys(hints, np.nan)
    early = (rows[terms] * _weights(rows, terms, hints)).head(-(-len(rows) // 3))
    rest = early[others].sum(axis=1, skipna=False).clip(lower=1e-12)
    return {name: float((early[name] / rest).median()) for name in hints}


def _weights(rows: pd.DataFrame, terms: list[str], hints: list[str]) -> np.ndarray:
    """As logged; else those that add the terms up to the total; with no total, 1."""
    from scipy.optimize import nnls

    if "hint weight" in rows or "total" not in rows:
        columns = [f"{'hint' if name in hints else name} weight" for name in terms]
        return rows.reindex(columns=columns).ffill().bfill().fillna(1.0).to_numpy()
    rows = rows[rows["total"] > 0]
    shares = rows[terms].div(rows["total"], axis=0).to_numpy()
    if len(rows) and np.allclose(shares.sum(1), 1, atol=1e-3):
        return np.ones(len(terms))
    if len(rows) > len(terms):
        weights, residual = nnls(shares, np.ones(len(rows)))
        misfit = residual / len(rows) ** 0.5
        # Terms that move together can trade weight, and then none of them is known.
        scaled = shares[:, shares.any(0)] / np.abs(shares).mean(0)[shares.any(0)]
        doubt = max(misfit, 1e-4) / np.linalg.svd(scaled, compute_uv=False).min(initial=1).clip(
            1e-12
        )
        if misfit < EXACT and doubt < 2 * EXACT:
            return weights
    return np.full(len(terms), np.nan)
