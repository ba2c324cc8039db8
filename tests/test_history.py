"""A student's history: the workbench's runs, and CSV logs as scripts write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.toys import hinted
from workbench.diagnose.checks.unstable_loss import _upsets
from workbench.diagnose.csv_log import read_log

HABITS = {"temperature", "hint-dominates", "hint-inactive", "unstable-loss"}


def table(hint_weight=1.0, rows=60):
    draw, fall = np.random.default_rng(0), np.linspace(1, 0.3, rows)
    ce, kd, hint = (scale * fall * draw.lognormal(0, 0.1, rows) for scale in (2, 3, 5))
    total = 0.1 * ce + 0.9 * kd + hint_weight * hint
    columns = {"loss": total, "ce_loss": ce, "kd_loss": kd, "hint_loss": hint, "temperature": 4}
    return pd.DataFrame({"step": np.arange(rows) + 1, **columns})


def written(content):
    text = content if isinstance(content, str) else content.to_csv(index=False)
    Path("log.csv").write_text(text, encoding="utf-8", newline="")
    return Path("log.csv")


def habits(study, history=None):
    return {one.cause for one in study.diagnose(history=history).findings} & HABITS


@pytest.mark.parametrize("weight", [0.003, 1, 40])
def test_the_hints_weight_is_recovered_from_the_total(weight):
    log = table(weight)
    wanted = (weight * log["hint_loss"] / (0.1 * log["ce_loss"] + 0.9 * log["kd_loss"]))[
        :20
    ].median()
    assert read_log(written(log)).pulls == {"hint_loss": pytest.approx(wanted)}
    stated = log.drop(columns="loss").assign(hint_weight=weight, ce_weight=0.1, kd_weight=0.9)
    assert read_log(written(stated)).pulls == {"hint_loss": pytest.approx(wanted)}


@pytest.mark.parametrize(
    ("log", "found"),
    [
        (table(), set()),
        (table().assign(feature_dim=512, teacher_ce=0.2, kd_alpha=0.9).drop(columns="loss"), set()),
        (table()[["step", "hint_loss"]], set()),
        (table().astype(object).assign(hint_loss=["nan"] * 5 + [*table()["hint_loss"][5:]]), set()),
        (table().assign(hint_loss=table()["kd_loss"], loss=3 * table()["kd_loss"]), set()),
        (table().assign(loss=np.random.default_rng(0).exponential(0.06, 60))[["loss"]], set()),
        (table()[["loss"]].assign(ce_loss=[0.05] + [1.1] * 59), {"unstable-loss"}),
        (table(40), {"hint-dominates"}),
        (table(1e-4), {"hint-inactive"}),
        (table().drop(columns="loss").assign(hint_loss=2.0), {"hint-inactive"}),
        (table().assign(temperature=200), {"temperature"}),
        (table()[["step", "loss"]].replace({table()["loss"][30]: 90.0}), {"unstable-loss"}),
        ("epoch,Train Loss,val_loss\n1,2.0,1\n2,1.0,1\n3,NaN,1\n", {"unstable-loss"}),
    ],
)
def test_what_a_log_shows(study, log, found):
    assert habits(study, written(log)) == found


def test_a_thin_log_is_told_what_to_add(study):
    unchecked = study.diagnose(history=written("loss\n3\n2\n")).unchecked
    assert unchecked.keys() == HABITS
    assert "'temperature' column" in unchecked["temperature"]
    unexplained = table().assign(loss=np.arange(60) % 7 + 1.0)
    assert "hint_weight" in study.diagnose(history=written(unexplained)).unchecked["hint-dominates"]


FORMS = {
    "spreadsheet": lambda log: (
        "\ufeffTraining loss;;\r\n\r\n"
        + log.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    ),
    "tabs and an index": lambda log: log.to_csv(sep="\t"),
    "other names": lambda log: log.set_axis(
        ["global_step", "train/loss", "Loss CE", "loss_kl", "hint_loss", "T"], axis=1
    ).assign(lr=0.1, val_loss="x"),
    "tensors": lambda log: log.assign(
        loss=[f"tensor({one}, grad_fn=<AddBackward0>)" for one in log["loss"]]
    ),
    "newest first": lambda log: log[::-1],
    "appended": lambda log: log[:30].to_csv(index=False) + log[30:].to_csv(index=False),
    "lightning": lambda log: (
        pd.concat([log, pd.DataFrame({"step": [30], "loss_epoch": [1.0]})])
        .rename(columns={"loss": "loss_step"})
        .sort_values("step", kind="stable")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_really_saved_reads_as_the_clean_one(form):
    clean = read_log(written(table()))
    other = read_log(written(FORMS[form](table())))
    pd.testing.assert_frame_equal(other.losses, clean.losses)
    assert (other.pulls, other.temperature) == (pytest.approx(clean.pulls), 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no header with a column such as 'loss'"),
        ("step,loss\n", "no losses"),
        ("step,loss\n1,0.5\n2,high\n", "Line 3 .* has 'high' under 'loss'"),
        ('step,loss\n1,0.5\n2,"1,234"\n', "Line 3 .* '1,234'"),
        ("loss,train_loss\n1,2\n", "'loss', 'train_loss', which could each be"),
        ("step,loss\n1,3\n2,2\n1,3\n2,1\n", "goes back to an earlier step"),
    ],
)
def test_an_unclear_log_is_refused(study, text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        study.diagnose(history=written(text))


def test_a_missing_history_is_refused(study):
    with pytest.raises(wb.WorkbenchError, match="no run or log"):
        study.diagnose(history="nowhere.csv")
    with pytest.raises(wb.WorkbenchError, match="DataFrame is not a history"):
        study.diagnose(history=table())


@given(st.integers(6, 3000), st.floats(0, 0.3), st.floats(0.001, 1), st.floats(1e-3, 1e3))
def test_a_falling_noisy_loss_is_never_unstable(rows, noise, end, unit):
    batches = np.random.default_rng(rows).lognormal(0, noise if rows > 50 else noise / 2, rows)
    climbs, spikes = _upsets(pd.Series(unit * np.geomspace(1, end, rows) * batches))
    assert climbs.max() < 3 and spikes.max() < 3


def test_a_runs_student_brings_its_history_along(study):
    run = study.distill(hinted(epochs=2, hint_weight=100))
    assert habits(study) == set()
    assert habits(study.with_student(run.student)) == {"hint-dominates"}
    assert habits(study, run) == habits(study, run.path) == {"hint-dominates"}


def test_a_run_that_diverged_is_unstable_and_a_staged_one_is_not(study):
    diverged = study.start(wb.Recipe(epochs=2, learning_rate=1e30))
    with pytest.raises(wb.WorkbenchError, match="finite"):
        diverged.wait()
    assert habits(study, diverged) == {"unstable-loss"}
    assert habits(study, study.distill(study.suggested_recipe(preset="four-stage"))) == set()
