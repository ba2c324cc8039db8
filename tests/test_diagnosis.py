"""The diagnosis as a whole, on the demo and its prebuilt cases."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.demo.cases import NUMBERED
from workbench.demo.scenes import Scene
from workbench.diagnose import experiments
from workbench.diagnose.checks import CAUSES
from workbench.models.classifier import Classifier

FIXED_ON_A_COPY = {"class-order", "preprocessing", "stale-batchnorm", "rare-classes"}


def causes(diagnosis):
    return [finding.cause for finding in diagnosis.findings]


@pytest.fixture
def brief_runs(monkeypatch):
    """Each run that tests a fix is real, but takes two steps and is judged on 100 images."""
    whole = experiments.trained

    def trained(patient, recipe, data=None, student=None):
        data = data or patient.evidence.data
        few = replace(data, train=data.train[::4][:64], val=data.val[::10], test=())
        return whole(patient, recipe.but(epochs=1), few, student)

    monkeypatch.setattr(experiments, "trained", trained)


@pytest.mark.parametrize("cause", CAUSES)
def test_each_case_is_diagnosed_drawn_and_its_fix_tried(cause, brief_runs):
    study = wb.demo(case=cause)
    diagnosis = study.diagnose()
    first = diagnosis.findings[0]
    assert (first.cause, first.symptom_of) == (cause, None)
    assert not re.search(r"\bnan\b|None", repr(diagnosis))
    figures = first.evidence.figures.dropna()
    assert (figures["low"] <= figures["value"]).all() and (
        figures["value"] <= figures["high"]
    ).all()
    assert study.plot.evidence(first).data
    assert study.plot.worst_images(first).html.count("<img") == len(first.evidence.images) > 0

    result = first.test()
    assert first.tested is result
    assert result.summary in study.plot.remedy(first).html.replace("&#39;", "'")
    if cause in FIXED_ON_A_COPY:
        assert result.verdict == "confirmed"
        fixed = study.with_student(result.model)
        assert fixed.gap().value < study.gap().value - 0.1
        assert cause == "rare-classes" or not fixed.diagnose().findings
    elif result.runs:
        scores = [run.hits("val").mean() for run in result.runs]
        ours, others = scores[0][["student", "control"]], scores[-1].drop("teacher")
        assert np.isclose(np.subtract.outer(ours.values, others.values), result.gain.value).any()
        assert result.model.classes == tuple(study.classes)


def test_a_healthy_pair_gets_nothing_found_and_is_told_what_was_not_checked():
    diagnosis = wb.demo(case="healthy").diagnose()
    assert diagnosis.findings == []
    assert "Nothing found." in repr(diagnosis)
    assert "history=" in diagnosis.unchecked["temperature"]
    assert "two teachers" in diagnosis.unchecked["teacher-conflict"]


def test_a_numbered_case_gives_nothing_away():
    assert sorted(NUMBERED) == sorted([*CAUSES, "healthy"])
    shown = {
        repr((one := wb.demo(case=number)).notes["student"]) + repr(one) for number in (1, 2, 3)
    }
    assert not any(cause in text for text in shown for cause in CAUSES)
    assert np.array_equal(
        wb.demo(case=3).logits("student"), wb.demo(case=NUMBERED[2]).logits("student")
    )
    for case, message in ((0, "from 1 to 21"), ("short-cut", "Did you mean 'shortcut'")):
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.demo(case=case)


def test_the_demos_shortcut_is_found_without_masks_and_outlined(monkeypatch):
    monkeypatch.setattr(Scene, "mask", lambda _: 1 / 0)
    first, second = wb.demo().diagnose().findings
    assert (first.cause, first.severity, first.explains) == ("shortcut", "serious", 1)
    assert (second.cause, second.symptom_of) == ("overfitting", "shortcut")
    for exhibit in first.evidence.exhibits:
        left, top, right, bottom = (round(64 * side) for side in exhibit.box)
        patch = np.asarray(exhibit.sample.source.picture())[top:bottom, left:right]
        assert (patch == 255).all(2).sum() >= 10  # the tag's white border


def test_findings_come_while_the_rest_are_checked_and_a_second_time_runs_no_network(monkeypatch):
    steps = list(wb.demo(case="preprocessing").diagnose_stepwise())
    assert causes(steps[0]) == ["preprocessing"] and len(steps[0].pending) == len(CAUSES)
    assert steps[-1].pending == ()
    study, raw, images = wb.demo(case="preprocessing"), Classifier.raw, []
    monkeypatch.setattr(Classifier, "raw", lambda self, x: images.append(len(x)) or raw(self, x))
    assert repr(study.diagnose()) == repr(steps[-1])
    assert max(images) <= 6  # the probes that identify a network and its layers


def test_the_command_prints_findings_and_json_keeps_its_tables(command):
    Path("log.csv").write_text("epoch,loss\n1,2.3\n2,1.1\n3,nan\n", encoding="utf-8")
    text = command("diagnose", "--history", "log.csv")
    assert "1. shortcut (serious" in text and "2. unstable-loss" in text and "Purity" not in text
    stored = json.loads(command("diagnose", "--json"), parse_constant=pytest.fail)
    assert stored["format_version"] == 1
    assert stored.keys() >= {"suggested_temperature", "measures", "unavailable", "notes", "skipped"}
    first = stored["findings"][0]
    assert first["evidence"]["figures"]["student follows the patch"]["low"] > 0.5
    assert len(first["evidence"]["images"]) == 6
    assert "Purity" in command("diagnose", "--measures")


def test_the_manual_has_a_row_for_each_cause():
    page = (Path(__file__).parents[1] / "docs" / "diagnosis.md").read_text(encoding="utf-8")
    assert [cause for cause in CAUSES if f"| `{cause}` |" not in page] == []
