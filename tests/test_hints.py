"""Hints on real networks, built in and custom."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import workbench as wb
from tests import oracles
from tests.test_architectures import loaded
from tests.toys import Net, everything, hinted, labels_of, model, study_of, weights
from workbench.distill.hints import HINT_METHODS
from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.readings import Pass, Tap

BUILT_IN = list(HINT_METHODS)


def gradient_norm(loss, network):
    gradients = torch.autograd.grad(
        loss, list(network.parameters()), retain_graph=True, materialize_grads=True
    )
    return nn.utils.get_total_norm(gradients).item()


@pytest.mark.parametrize("method", BUILT_IN)
def test_a_hint_alone_moves_the_student_toward_the_teacher(study, method):
    """Its loss falls, the student's own weights move, and nothing after the layer is touched."""
    recipe = hinted(
        method,
        "first",
        "second",
        soft_weight=0,
        task_weight=0,
        weight_decay=0,
        epochs=12,
        learning_rate=0.02,
    )
    run = study.distill(recipe)
    loss = run.steps[recipe.hints[0].title]
    assert loss.tail(8).mean() < 0.9 * loss.head(4).mean()
    before = study.evidence.model("student").network.state_dict()
    moved = {
        name: not torch.equal(weights(run)[f"{name}.weight"], before[f"{name}.weight"])
        for name in ("first.0", "head")
    }
    assert moved == {"first.0": True, "head": method == "gradcam"}  # its channel weights learn too


@pytest.mark.parametrize("method", BUILT_IN)
def test_a_hint_of_weight_one_pulls_as_hard_as_the_other_terms(study, networks, method):
    inputs, labels, student = study.inputs("student", everything(study)), labels_of(study), Net(4)
    recipe, student.train().dropout.p = hinted(method, "first", "second"), 0
    both, rest = (
        wb.RecipeLoss(recipe.but(hint_weight=weight), networks["big"], student, inputs, labels)(
            inputs, labels
        )
        for weight in (1, 0)
    )
    assert gradient_norm(both - rest, student) == pytest.approx(
        gradient_norm(rest, student), rel=2e-3
    )


@pytest.mark.parametrize("family", ["ViT", "MobileNetV3", "Swin", "ConvNeXt"])
def test_every_hints_gradient_reaches_real_students(family, few):
    study = wb.Study(few, {"teacher": loaded("ViT with registers")}, loaded(family), sample_size=24)
    layers = {"teacher_layer": "blocks.7", "student_layer": study.layers("student").index[1]}
    hints = [wb.Hint(**layers, method=method) for method in BUILT_IN]
    hints.append(wb.Hint(**layers, method="fitnet", pooled=True))
    for hint in hints:
        table = study.gradient_variance(loss="hint", recipe=wb.Recipe(hints=[hint]))
        assert table["variance"].iloc[:3].max() > 0 or hint.method == "window", hint.title
        assert (table["images_per_gradient"] == (3 if hint.method == "cka" else 1)).all()
    steps = study.distill(wb.Recipe(hints=hints, epochs=1, batch_size=6)).steps
    assert np.isfinite(steps.to_numpy(float)).all()


def test_cka_is_refused_on_batches_of_two_where_it_has_no_gradient(few):
    study = study_of(few, model(Net(4)), sample_size=16)
    with pytest.raises(wb.WorkbenchError, match="needs six or more and has 4"):
        study.gradient_variance(loss="hint", recipe=hinted("cka"))
    with pytest.raises(wb.WorkbenchError, match="batch_size must be 3 or more"):
        hinted("cka", batch_size=2)
    with pytest.raises(wb.WorkbenchError, match="first batch of 3 or more"):
        wb.RecipeLoss(hinted("cka"), Net(), Net(), torch.rand(2, 3, 32, 32), torch.arange(2))


def test_the_gradcam_that_teaches_is_the_one_that_is_shown(study):
    for name in ("big", "student"):
        classifier, rows = study.evidence.model(name), everything(study)
        tap = Tap(name, classifier.anatomy["second"], "gradcam")
        maps = Pass(classifier, study.inputs(name, rows), [tap]).read(tap, labels_of(study))
        np.testing.assert_allclose(
            maps[:, 0].detach(), study.heatmaps(name, rows, layer="second"), atol=1e-6
        )


def test_pooling_takes_the_class_token_or_else_the_mean(few):
    study = wb.Study(few, {"teacher": loaded("ViT")}, model(Net()))
    for name, path, pool in (
        ("teacher", "blocks.1", lambda x: x[:, 0]),
        ("student", "second", lambda x: x.mean((2, 3))),
    ):
        classifier, inputs = study.evidence.model(name), study.inputs(name, [0, 1])
        tap = Tap(name, classifier.anatomy[path], "pooled")
        expected = pool(oracles.output_of(classifier.network, path, inputs))
        torch.testing.assert_close(
            Pass(classifier, inputs, [tap]).read(tap, None)[:, :, 0, 0], expected
        )


def test_a_self_hint_needs_no_teacher_and_does_not_move_its_source(study):
    hint = wb.Hint(teacher="student", teacher_layer="second", student_layer="third")
    recipe = wb.Recipe(hints=[hint], soft_weight=0, task_weight=0, epochs=10, learning_rate=0.02)
    steps = study.distill(recipe).steps
    assert "soft" not in steps
    assert steps[hint.title].tail(4).mean() < 0.8 * steps[hint.title].head(4).mean()

    inputs, student = study.inputs("student", everything(study)), Net(4)
    loss = wb.RecipeLoss(recipe, Net(), student, inputs, labels_of(study)).eval()
    loss(inputs, labels_of(study)).backward()
    source = student.second(student.first(inputs))
    a, b = (
        nn.functional.normalize(one.square().mean(1).flatten(1))
        for one in (student.third(source), source.detach())
    )
    (expected,) = torch.autograd.grad(
        loss.objective.scales[0] * (a - b).square().sum(1).mean(), student.first[0].weight
    )
    torch.testing.assert_close(student.first[0].weight.grad, expected, rtol=1e-3, atol=1e-5)


def test_an_empty_mask_stops_the_run_and_names_the_hint(study):
    hint = wb.Hint(
        teacher_layer="third", student_layer="third", method="masked", options={"percentile": 100}
    )
    run = study.start(wb.Recipe(hints=[hint], epochs=3))
    with pytest.raises(
        wb.WorkbenchError, match=r"masked third → third .* mask is empty.*'gradcam'"
    ):
        run.wait()
    assert run.accuracy == run.history["accuracy"].iloc[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"teacher": "student", "teacher_layer": "third"}, "shallower"),
        ({"teacher": "other"}, "add it to teachers="),
        ({"method": "masked", "options": {"level": 1}}, "check its options"),
    ],
)
def test_impossible_hints_are_refused(study, settings, message):
    hint = wb.Hint(**{"teacher_layer": "first", "student_layer": "second"} | settings)
    with pytest.raises(wb.WorkbenchError, match=message):
        study.start(wb.Recipe(hints=[hint]))


def test_custom_methods_train_follow_redefinition_and_their_runs_open_without_them(
    study, unregistered
):
    for factor in (1, 2):

        @wb.register_loss("mine")
        def scaled_kd(student, teacher, classes, factor=factor):
            return factor * (teacher.exp() * (teacher - student)).sum(1)

        variance = study.gradient_variance(loss="soft", recipe=wb.Recipe(soft_loss="mine"))[
            "variance"
        ]
        built_in = study.gradient_variance(loss="soft", recipe=wb.Recipe())["variance"]
        np.testing.assert_allclose(variance, factor**2 * built_in, rtol=1e-3)

    @wb.register_hint("squares", projected=True)
    def squares(student, teacher):
        return (student - teacher).square().mean()

    run = study.distill(hinted("squares", soft_loss="mine", soft_weight=0.45, epochs=1))
    same = study.distill(hinted("fitnet", epochs=1))
    np.testing.assert_allclose(run.steps["total"], same.steps["total"], rtol=5e-3)

    del SOFT_LOSSES["mine"], HINT_METHODS["squares"]
    assert wb.load_run(run.path).recipe.hints[0].title == "squares third → third"
    assert "control" in repr(wb.load_run(run.path))


def test_a_custom_method_that_misbehaves_is_named(shapes, unregistered):
    with pytest.raises(wb.WorkbenchError, match="not built in"):
        wb.register_hint("fitnet")
    wb.register_hint("unreduced")(lambda student, teacher: student - teacher)
    with pytest.raises(wb.WorkbenchError, match="'unreduced' returned the shape"):
        study_of(shapes, model(Net())).distill(hinted("unreduced"))


def test_a_hint_that_teaches_nothing_is_refused_or_reported(shapes, unregistered):
    wb.register_hint("none")(lambda student, teacher: 0 * student.sum())
    with pytest.raises(wb.WorkbenchError, match="under 4 cells"):
        study_of(shapes, model(Net(), size=12)).start(hinted("window"))
    assert "0 at every step" in repr(
        study_of(shapes, model(Net(), size=13)).distill(hinted("none", epochs=1))
    )


def test_an_edited_module_of_methods_is_what_trains(study, unregistered, monkeypatch):
    monkeypatch.syspath_prepend(".")
    code = "import workbench as wb\n@wb.register_loss('edited')\n"
    code += "def loss(q, p, _): return q.sum(1) * 0 + {}"
    for value in (1, 200):
        Path("edited.py").write_text(code.format(value), encoding="utf-8")
        importlib.reload(importlib.import_module("edited"))
        run = study.distill(wb.Recipe(soft_loss="edited", temperature=1, epochs=1))
        assert run.steps["soft"][0] == value
    assert ["loss edited #" in name for name in study.compare().index] == [True, True]


def test_pairs_rank_by_depth_for_a_weak_student_and_by_cka_for_a_level_one(shapes, networks):
    teacher = model(networks["big"])
    weak = study_of(shapes, model(Net(4)), teacher)
    assert weak.gap().value > 0.3
    assert weak.rank_hints().index[:2].tolist() == [("third", "third"), ("second", "third")]
    why = weak.rank_hints()["why"].xs("third", level="student_layer")
    assert why.str.split().str[-2].tolist() == ["deepest", "middle", "early"]

    level = study_of(shapes, teacher, teacher)
    ranked = level.rank_hints()
    np.testing.assert_allclose(ranked["score"], level.layer_similarity().stack()[ranked.index])
    assert set(ranked.index[:3]) == {(layer, layer) for layer in ("first", "second", "third")}
    assert ranked["why"].iloc[0].startswith("CKA is 1.00. This student has little to gain")

    assert level.rank_hints(afresh=True).index.equals(weak.rank_hints().index)
    trials = level.try_hints(wb.Recipe(afresh=True, epochs=1), pairs=2)
    assert set(trials.index) == {("third", "third"), ("second", "third")}


def test_a_dead_layer_ranks_last_and_says_why(shapes):
    network = Net()
    nn.init.constant_(network.third[1].bias, -1e3)
    last = study_of(shapes, model(network), model(network)).rank_hints().iloc[-1]
    assert (last["score"], np.isnan(last["cka"])) == (0, True)
    assert "the same for every image" in last["why"]
