"""The wiring of the recipe's controls, hint trials, sweeps and the Runs tab."""

import html
import json
import shutil
import time

import ipywidgets
import numpy as np
import pytest
import torch

import workbench as wb
from tests import oracles
from tests.test_panels import banner, click, control, drawn, opened, tab, within
from tests.toys import everything, hinted, labels_of, model, study_of, until
from workbench.panels.views import Cards, Chart


def eventually(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("the panel never caught up")


def text(panel):
    return html.unescape(
        "".join(one.value for one in within(panel.widget, ipywidgets.HTML)) + "".join(drawn(panel))
    )


def test_every_setting_has_a_control_and_the_saved_recipe_holds_them(study):
    dashboard = opened(study, "Distil")
    panel = dashboard.panels["Distil"]
    assert "About " in text(panel)
    changes = {
        "other": True, "mixed by": "consensus", "Consensus strength": 3, "Teacher's views": 5,
        "Soft-label loss": "dkd", "standardise logits": True, "Temperature": 7, "T is": "staged",
        "by": "cka", "soft labels α": 2, "hints β": 3, "true labels γ": 4,
        "Weights are": "feedback",
        "Start from": True, "Epochs": 9, "Batch": 10, "Learning rate (0 chooses one)": 0.02,
        "Weight decay": 0.2, "Clip gradients at (0 is off)": 1, "stop when KL stalls": True,
        "plateau rule": True, "Smallest crop": 0.5, "flip": False, "MixUp α": 0.2,
        "diverse batches": True, "Seed": 6,
    }  # fmt: skip
    for label, value in changes.items():
        control(panel, label).value = value
        assert banner(panel) == "", label
    control(panel, "Save the recipe as").click()
    saved = wb.Recipe.read("recipe.toml")
    assert saved == dashboard.shared.recipe
    unchanged = [name for name, value in saved if value == getattr(wb.Recipe(), name)]
    assert unchanged == ["specialty", "soft_classes", "frozen_norms", "attack"]
    assert control(panel, "Preset").value == "your own"

    control(panel, "by").value = "attention"
    assert "MixUp" in banner(panel)
    assert control(panel, "by").value == "cka"
    control(panel, "Preset").value = "four-stage"
    assert (control(panel, "by").value, control(panel, "Weights are").value) == (
        "masked",
        "four-stage",
    )
    assert (control(panel, "Preset").value, control(panel, "Epochs").value) == ("four-stage", 9)

    # These two don't go with random weights and several views.
    control(panel, "Start from").value = False
    control(panel, "freeze batch norm").value, control(panel, "FGSM attack").value = True, 0.008
    assert (dashboard.recipe.frozen_norms, dashboard.recipe.attack) == (True, 0.008)


def test_self_hints_and_custom_methods_are_offered(study, unregistered):
    dashboard = opened(study, "Distil")
    panel = dashboard.panels["Distil"]
    wb.register_hint("mine")(lambda student, teacher: student.mean())
    wb.register_loss("own")(lambda student, teacher, classes: student.sum(1))
    for label, value in (("by", "mine"), ("Soft-label loss", "own"), ("Hint from", "student")):
        control(panel, label).value = value
    recipe = dashboard.shared.recipe
    assert (recipe.soft_loss, recipe.hints[0].title) == ("own", "mine student:first → third")
    assert banner(panel) == ""
    dashboard.close()


def test_a_pairs_gradients_equal_a_loop_over_images(study, networks):
    inputs, labels = study.inputs("student", everything(study)), labels_of(study)

    def hint(net, image, row):
        a, b = (
            torch.nn.functional.normalize(one.first(image).square().mean(1).flatten(1))
            for one in (net, networks["big"])
        )
        return (a - b.detach()).square().sum()

    def task(net, image, row):
        return torch.nn.functional.cross_entropy(net(image), labels[[row]])

    ours, tasks = (
        torch.cat([found[path] for path in ("first.0", "first.1")], 1)
        for found in (
            oracles.per_image_gradients(networks["student"], inputs, loss) for loss in (hint, task)
        )
    )
    found, variance = study.hint_gradients(hinted("attention", "first", "first")), ours.var(0).sum()
    assert found["cosine_with_task"] == pytest.approx(
        torch.cosine_similarity(ours.mean(0), tasks.mean(0), 0).item(), abs=1e-3
    )
    assert found["noise_to_signal"] == pytest.approx(
        float(variance / (ours.mean(0).square().sum() - variance / 42)), rel=1e-2
    )


def test_suggest_and_try_the_best_paint_measured_gains(study):
    dashboard = opened(study)
    panel = tab(dashboard, "Layers")
    matrix = within(panel.widget, Chart)[0]

    def badges():
        notes = json.loads(matrix.figure)["layout"].get("annotations", [])
        return [(round(note["y"]), round(note["x"]), note["text"][3:-4].strip()) for note in notes]

    click(matrix, x=1, y=0)
    assert (
        "12×16×16" in text(panel) and "<b>0.67</b>" in text(panel) and "cosine" not in text(panel)
    )
    control(panel, "Measure this hint's gradients").click()
    assert "cosine with the task" in text(panel)
    control(panel, "Suggest").click()
    assert badges()[0] == (2, 2, "1")
    assert "Trains 100% of the student's stages on the teacher's deepest features." in text(panel)

    control(panel, "Try the best").click()
    plain, best, *_ = dashboard.shared.trials["original", "big"].wait().runs
    eventually(lambda: len(badges()) == 6)
    assert (2, 2, f"{100 * (best.accuracy - plain.accuracy):+.1f}".replace("-", "−")) in badges()
    assert (plain.recipe.hints, best.recipe.epochs) == ((), 4)
    click(within(panel.widget, Cards)[1], data=1)
    assert [hint.title for hint in dashboard.shared.recipe.hints] == ["attention second → third"]
    assert len(badges()) == 6

    recipe = dashboard.shared.recipe
    for change in (
        {"temperature": 9},
        {"hints": recipe.hints[0].but(method="fitnet")},
    ):
        dashboard.shared.revise(**change)
        assert len(badges()) == 3 and "over no hint" not in text(panel) and banner(panel) == ""
        dashboard.shared.revise(**dict(recipe))
        assert len(badges()) == 6 and "over no hint" in text(panel)
    dashboard.shared.revise(hints=[], mixup=0.2)  # a spatial hint is tried without MixUp
    assert len(badges()) == 6 and banner(panel) == ""


def test_the_suggestion_follows_a_fresh_start(shapes, networks):
    dashboard = opened(study_of(shapes, model(networks["big"]), model(networks["big"])))
    panel = tab(dashboard, "Layers")
    control(panel, "Suggest").click()
    assert "little to gain" in text(panel)
    dashboard.shared.revise(afresh=True)
    assert "little to gain" not in text(panel)
    click(within(panel.widget, Cards)[1], data=1)
    assert [hint.title for hint in dashboard.shared.recipe.hints] == ["attention second → third"]


def test_a_sweep_from_the_runs_tab(study):
    dashboard = opened(study)
    control(tab(dashboard, "Distil"), "Epochs").value = 2
    panel = tab(dashboard, "Runs")
    assert "No runs on these images yet" in text(panel)
    control(panel, "Temperatures").value = "2,5"
    assert "write them like" in banner(panel)
    for label, value in (
        ("Temperatures", "1, 3"),
        ("Hints", "as in the recipe"),
        ("other", True),
        ("Seeds", 2),
    ):
        control(panel, label).value = value
    assert "8 runs, about" in text(panel)
    control(panel, "Start the sweep").click()
    table = dashboard.shared.sweep.wait().table
    eventually(lambda: text(panel).count("<tr data-pick") == 4 == text(panel).count("±"))
    assert table.index.tolist() == ["big, T 1", "big, T 3", "other, T 1", "other, T 3"]
    eventually(lambda: not control(panel, "Start the sweep").disabled)

    click(within(panel.widget, Cards)[0], data=0)
    line, _ = json.loads(within(panel.widget, Chart)[0].figure)["data"]
    runs = [study.load_run(name) for name in table["runs"]["other, T 3"]]
    np.testing.assert_allclose(
        line["y"], 100 * np.mean([run.history["accuracy"] for run in runs], 0)
    )
    control(panel, "Use it in Distil").click()
    assert dashboard.shared.recipe.but(seed=0) == runs[0].recipe


def test_a_new_kernel_finds_and_resumes_a_stopped_run(study):
    run = until(study.start(wb.Recipe(epochs=60)))
    run.stop()
    run.wait()
    panel = opened(study, "Runs").panels["Runs"]
    assert "stopped; " in text(panel)
    control(panel, "Resume").click()
    assert run.wait().state == "finished"
    eventually(lambda: "stopped; " not in text(panel) and "<td>running" not in text(panel))


def test_deleting_the_runs_folder_breaks_nothing(study):
    dashboard = opened(study, "Distil")
    panel = dashboard.panels["Distil"]
    control(panel, "Epochs").value = 1
    for _ in range(2):
        control(panel, "Start").click()
        assert dashboard.shared.run.wait().state == "finished"
        eventually(lambda: panel.result.layout.display is None)
        assert banner(panel) == ""
        with dashboard.shared.lock:
            shutil.rmtree(study.runs)


def test_a_sweep_without_hints_drops_what_needs_one_and_other_teachers_keep_their_settings(study):
    dashboard = opened(study, "Runs")
    hint = wb.Hint(teacher_layer="second", student_layer="third", method="masked", weight=3)
    dashboard.shared.revise(hints=hint, weight_schedule="four-stage", plateau_rule=True, epochs=1)
    panel = dashboard.panels["Runs"]
    control(panel, "other").value = True
    control(panel, "Start the sweep").click()
    assert [run.recipe.hints for run in dashboard.shared.sweep.wait().runs] == [(), (hint,)] * 2
