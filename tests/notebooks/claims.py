"""What each notebook's prose says of its cells. A function takes that notebook's variables."""

import math
from pathlib import Path

import numpy as np
from pytest import approx

import workbench as wb


def start_here(study, run, **_):
    accuracy = study.purity()["accuracy"]
    assert accuracy[study.teachers].between(0.88, 0.93).all()
    assert accuracy["student"] == approx(0.25, abs=0.03)
    assert run.gain().low > 0.2


def diagnosing(findings, result, mended, study, **_):
    assert (findings[0].cause, result.verdict) == ("shortcut", "confirmed")
    assert mended.gap().value < study.gap().value - 0.3


def choosing(gains, chosen, sweep, **_):
    assert (chosen.hints[0].teacher_layer, chosen.hints[0].student_layer) == gains.index[0]
    assert len({run.recipe.temperature for run in sweep.runs}) == 3


def auditing(report, verification, **_):
    assert report.verdict == "pass" and verification.ok
    assert "audited-student.onnx" in report.path.read_text(encoding="utf-8")


def real_photos(study, run, judgement, **_):
    costs = study.overview()["multiply_adds"]
    assert costs.iloc[0] / costs["student"] > 50
    assert run.state == "finished"
    assert judgement.table["teacher"].iloc[0] > 1.5 / len(study.classes)


def soft_labels(study, by_class, doubt, **_):
    for family in ({"coat", "pullover", "shirt"}, {"sandal", "sneaker", "ankle boot"}):
        for name in family - {"shirt"}:
            assert set(by_class.loc[name].nlargest(3).index) == family
    cold, hot = (study.predictions(one, ["resnet"]) for one in (1, 16))
    assert cold["predicted"].equals(hot["predicted"])
    assert cold["confidence"].median() > 0.95
    assert cold["confidence"][4] < 0.8 < 0.999 < cold["confidence"][2]
    assert hot["entropy"].min() > 0.9 * math.log(10)
    assert study.suggested_temperature() == approx(2, abs=0.3)
    assert doubt[False] / doubt[True] == approx(3, abs=0.6)


def heatmaps(study, yardsticks, checks, corners, **_):
    agreement = yardsticks["spearman"]
    assert agreement["student"] == approx(0.4, abs=0.05)
    assert agreement["student"] < agreement["another image"]
    assert agreement[["vgg", "mobilenet"]].mean() == approx(0.7, abs=0.05)
    assert (checks["verdict"] == "passes").all()
    own = checks.loc["student", "gradcam"]
    assert own["in_mask"] < own["mask_area"] < study.heatmap_agreement()["student_in_mask"].mean()
    for image in (1, 4, 6, 0):
        answers = study.classify(image).idxmax()
        assert answers["resnet"] == study.images["label"][image] != answers["student"]
    blanked = {name: study.classify(1, box).idxmax() for name, box in corners.items()}
    assert {one["resnet"] for one in blanked.values()} == {"pullover"}
    assert [name for name in blanked if blanked[name]["student"] == "pullover"] == ["top right"]


def first_distillation(run, clean_run, sweep, **_):
    assert run.gain().low > 0.05
    assert run.gain("start").value - run.gain().value < 0.05
    assert clean_run.gain("start").value == approx(0.4, abs=0.04)
    assert clean_run.verdict.startswith("No clear difference")
    table = sweep.table
    assert table["gain"].idxmin() == "T 1"
    assert table["gain_low"][1:].max() < table["gain"][1:].min()


def hints(study, plain, by_layer, by_method, by_amount, **_):
    similarity = study.layer_similarity()
    assert similarity.stack().idxmax() == ("stage1", "stage2")
    assert similarity.loc["stage4", "stage4"] < 0.4
    assert by_layer.table["accuracy"].is_monotonic_increasing
    methods = by_method.table["accuracy"]
    assert methods.argmax() == 0 and methods.min() > plain.accuracy + 0.03
    one, fourfold, drowned, everywhere = by_amount.table["accuracy"]
    assert drowned < plain.accuracy + 0.03 < one <= everywhere < fourfold + 0.05


def gradients(study, soft_gradients, tiny, run, **_):
    theirs, ours = (
        study.gradient_variance(name).query("has_matrix") for name in ("resnet", "student")
    )
    assert ours["variance"].min() > theirs["variance"].max()
    assert theirs["noise_to_signal"].isna().mean() > 0.5 and set(ours["images"]) == {128}
    assert soft_gradients("resnet")["cosine_with_task"].min() > 0.9
    confused = soft_gradients("confused")
    assert confused["cosine_with_task"].max() < 0.6 and confused["norm_ratio"].min() > 3
    sizes = tiny.overview()["parameters"]
    assert (sizes["student"], sizes["resnet"]) == approx((500, 200_000), rel=0.1)
    assert tiny.by_set().loc["training", "student_accuracy"] < 0.75
    assert abs(run.control.test_accuracy - run.results.loc["student before", "test"]) < 0.03
    assert run.gain().value < -0.01


def teachers(study, alone, together, **_):
    purity = study.purity()
    assert purity.loc["C", "purity"] < 0.75 < 0.8 < purity.loc["D", "purity"]
    assert purity.loc["C", "accuracy"] > 0.8 and purity.loc["D", "accuracy"] < 0.5
    assert -alone.table["accuracy"].diff().iloc[1] == approx(0.3, abs=0.06)
    bins = study.reliability()
    surplus = (bins["accuracy"] - bins["confidence"]).groupby(bins["model"])
    assert surplus.min()["C"] > 0 > surplus.max()["D"]
    cold, hot = (study.divergence(one) for one in (1, 8))
    assert cold.loc["A", "B"] < 0.02 < cold.loc["A", "C"] < 0.3 < cold["D"].drop("D").min()
    assert (hot.to_numpy() <= cold.to_numpy()).all()
    mean, consensus = together.table["gain"]
    assert mean < -0.04 and consensus > mean / 2
    assert not any(run.gain().low > 0 for run in alone.runs + together.runs)


def mysteries(first, second, third, fourth, fifth, fix, **_):
    causes = ("class-order", "overfitting", "shortcut", "logit-scale", "rare-classes")
    for case, cause in zip((first, second, third, fourth, fifth), causes, strict=True):
        assert f"✓ Planted: {cause}." in case.commit(cause).html
        assert case.study.diagnose().findings[0].cause == cause
    assert fix.runs == ()
    for case in (second, third):
        training, validation = case.study.by_set()["student_accuracy"]
        assert training > 0.95 and validation < 0.35
    assert fourth.study.gap().value < 0.05
    counts = np.unique([one.label for one in fifth.study.data.train], return_counts=True)[1]
    assert set(counts) == {9, 300}


def shipping(study, shipped, report, caught, page, forged, **_):
    costs = shipped.overview()["multiply_adds"]
    assert costs["resnet"] / costs["student"] == approx(6, abs=0.5)
    assert study.classify(1)["student"].idxmax() == "sandal"
    assert report.verdict == "fail" and shipped.gap().low > 0.1
    assert shipped.overview().loc["student", "accuracy_low"] > 0.6
    assert forged != page and not caught.ok
    assert shipped.verify("audit.html").ok and Path("student.onnx").is_file()
    narrow, wide = (
        shipped.hardware_breaches(wb.Hardware(channel_multiple=one, costly={})) for one in (8, 32)
    )
    assert len(narrow) < len(wide)


def domains(study, judgement, fair, **_):
    assert study.by_set().loc["dusk", "teacher_accuracy"] < 0.25
    assert judgement.table.loc["dusk", "gain"] == approx(0.5, abs=0.1)
    assert judgement.table.loc["dusk", "teacher"] > 0.8
    assert judgement.table.loc["the training domain", "high"] > 0
    assert fair.table.loc["dusk", "low"] > 0.3


def robustness(judgement, fair, **_):
    clean, attacked = (row for _, row in judgement.table.iterrows())
    assert attacked["gain"] == approx(0.1, abs=0.04) and clean["gain"] > -0.04
    assert attacked["student"] > attacked["teacher"]
    assert fair.table["low"].iloc[1] < 0


def privacy(release, private, unchanged, judgement, ceiling, **_):
    """The noise is not seeded, so these margins are wide."""
    assert len(private.train) == 2000
    assert release.epsilon == 2 > 10 * release.epsilon_per_label
    assert 0.5 < unchanged < 1
    noisy, exact = judgement.table.iloc[0], ceiling.table.iloc[0]
    assert noisy["low"] > 0 and noisy["student"] > exact["student"] - 0.2


def new_classes(run, judgement, **_):
    assert max(run.test_accuracy, run.control.test_accuracy) < 0.45
    among = judgement.table.loc["old classes, if only those may be answered"]
    assert among["control"] < 0.85 and among["student"] > among["start"] - 0.02
    progress = judgement.table["student"] - judgement.table["start"]
    assert progress["new classes"] > 0.03 and 0 < progress["all classes"] < 0.08


def few_labels(use, without, judgement, **_):
    assert sum(one.label is None for one in use.study.data.train) == 1180
    alone, helped = without.table.iloc[0], judgement.table.iloc[0]
    assert alone["teacher"] == helped["teacher"] > 0.8 and alone["student"] < 0.45
    assert helped["student"] > helped["teacher"] - 0.08 and helped["control"] < 0.45


def reverse(study, judgement, **_):
    assert (study.class_gap()["teacher"] == 0).sum() == 5
    inside, outside, _ = (row for _, row in judgement.table.iterrows())
    assert inside["low"] > 0.1 and outside["gain"] > 0
    assert inside["student"] < inside["teacher"]
