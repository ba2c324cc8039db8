"""The study's numbers, each against an independent computation on the user's own modules."""

import copy

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam
from PIL import Image
from scipy import special, stats
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from torch.nn import functional

import workbench as wb
from tests import oracles
from tests.toys import Net, everything, labels_of, model, study_of, write_shapes
from workbench.measure.survey import cka_groups
from workbench.models import classifier


def probabilities(study, name, temperature=1):
    return special.softmax(study.logits(name).astype(float) / temperature, axis=1)


def test_logits_are_the_modules_own_row_for_row(study, networks, shapes):
    for row in (0, 20, 41):
        photo = Image.open(shapes / study.images["path"][row]).crop((4, 0, 36, 32))
        inputs = (torch.tensor(np.array(photo)).permute(2, 0, 1)[None] / 255 - 0.5) / 0.25
        torch.testing.assert_close(study.inputs("big", [row]), inputs)
        np.testing.assert_allclose(
            study.logits("big")[row], networks["big"](inputs)[0].detach(), atol=1e-4
        )
        assert study.images["label"][row] == study.images["path"][row].split("/")[1]


def test_predictions_and_purity(study):
    table = study.predictions(temperature=4).query("model == 'big'")
    soft = probabilities(study, "big", 4)
    np.testing.assert_allclose(table["entropy"], stats.entropy(soft, axis=1))
    np.testing.assert_allclose(table["confidence"], soft.max(1))
    assert table["predicted"].tolist() == [study.classes[index] for index in soft.argmax(1)]
    purity = study.purity().loc["big"]
    assert purity["purity"] == pytest.approx(probabilities(study, "big").max(1).mean())
    assert purity["accuracy"] == (table["predicted"] == table["label"]).mean()
    assert study.entropy_curve().loc[4, "big"] == pytest.approx(table["entropy"].mean())


@pytest.mark.parametrize("temperature", [1, 3])
def test_divergence_between_teachers(study, temperature):
    a, b = (probabilities(study, name, temperature) for name in ("big", "other"))
    js = jensenshannon(a, b, axis=1) ** 2
    np.testing.assert_allclose(study.divergence(temperature), [[0, js.mean()], [js.mean(), 0]])
    assert study.divergence(temperature, "kl").loc["other", "big"] == pytest.approx(
        stats.entropy(b, a, axis=1).mean()
    )
    assert study.conflicts(temperature=temperature).index[0] == js.argmax()


def test_overview_gaps_and_confusion(study, networks):
    labels, theirs, ours = (
        labels_of(study),
        study.logits("big").argmax(1),
        study.logits("student").argmax(1),
    )
    row = study.overview().loc["student"]
    assert row["agreement"] == (theirs == ours).mean()
    assert row["kl"] == pytest.approx(
        stats.entropy(probabilities(study, "big"), probabilities(study, "student"), axis=1).mean()
    )
    assert row["parameters"] == sum(
        parameter.numel() for parameter in networks["student"].parameters()
    )
    assert row["multiply_adds"] == 9 * (3 * 4 * 16**2 + 4 * 8 * 8**2 + 8 * 8 * 8**2) + 8 * 3
    difference = confusion_matrix(labels, ours) - confusion_matrix(labels, theirs)
    np.testing.assert_array_equal(study.confusion_difference(), difference)
    np.testing.assert_allclose(
        study.class_gap().loc[study.classes, "gap"], -difference.diagonal() / 14
    )
    assert study.gap().value == pytest.approx(-difference.trace() / 42)


def test_suggested_temperature_is_half_the_spread_of_centred_logits(study, networks, shapes):
    loud = copy.deepcopy(networks["big"])
    loud.head.weight.data *= 5
    loud.head.bias.data += 100
    study = study_of(shapes, model(networks["student"]), model(loud))
    logits = study.logits("teacher")
    assert study.suggested_temperature() == pytest.approx(
        (logits - logits.mean(1, keepdims=True)).std(ddof=1) / 2, rel=1e-4
    )
    assert study_of(shapes, model(Net())).suggested_temperature() == 1


@pytest.mark.parametrize("layer", ["first", "second.1", "third"])
def test_gradcam_equals_captums(study, networks, layer):
    """second.1 is followed by an in-place ReLU."""
    rows, target = [0, 5, 30], [2, 0, 1]
    network = copy.deepcopy(networks["big"])
    network.second[2].inplace = False
    expected = LayerGradCam(network, network.get_submodule(layer)).attribute(
        study.inputs("big", rows), target, relu_attributions=True
    )
    assert expected.max() > 0
    with torch.inference_mode():
        found = study.heatmaps("big", rows, layer=layer, target=target)
    np.testing.assert_allclose(found, expected[:, 0].detach(), atol=1e-5)


def test_the_measuring_pass_gives_the_true_classes_map_at_the_last_stage(study, networks):
    network = networks["student"]
    inputs = study.inputs("student", everything(study))
    expected = LayerGradCam(network, network.third).attribute(
        inputs, labels_of(study), relu_attributions=True
    )
    np.testing.assert_allclose(
        study.heatmaps("student", everything(study)), expected[:, 0].detach(), atol=1e-5
    )


def test_heatmap_agreement_and_mask_share(study, shapes):
    table, row = study.heatmap_agreement(), int(study.heatmap_agreement()["spearman"].idxmax())
    theirs, ours = (study.heatmaps(name, [row])[0] for name in ("big", "student"))
    assert table["spearman"][row] == pytest.approx(
        stats.spearmanr(theirs.ravel(), ours.ravel()).statistic
    )
    mask = np.array(Image.open(shapes.parent / "masks" / study.images["path"][row]))[:, 4:36] / 255
    cells = mask.reshape(8, 4, 8, 4).mean((1, 3))
    assert table["student_in_mask"][row] == pytest.approx(
        (ours * cells).sum() / ours.sum(), abs=0.005
    )
    assert study.heatmap_yardsticks().index.tolist() == ["student", "other", "another image"]


def test_an_empty_map_is_counted_apart_and_called_so(shapes):
    network = Net()
    network.head.weight.data = -network.head.weight.data.abs()
    study = study_of(shapes, model(network))
    assert study.heatmap_agreement()["student_empty"].all()
    assert study.heatmap_agreement()["spearman"].isna().all()
    assert study.heatmap_yardsticks().loc["student", "empty"] == 1
    assert "no positive evidence" in study.plot.heatmaps([0]).html


def test_cka_equals_a_direct_computation_whatever_the_batch_size(
    study, networks, monkeypatch, tmp_path
):
    inputs, groups = study.inputs("big", everything(study)), cka_groups(study.evidence.order)
    expected = [
        [
            oracles.cka(
                oracles.output_of(networks["big"], a, inputs),
                oracles.output_of(networks["student"], b, inputs),
                groups,
            )
            for b in ("first", "second", "third")
        ]
        for a in ("first", "second", "third")
    ]
    np.testing.assert_allclose(study.layer_similarity("big"), expected, atol=1e-4)
    assert study.layer_similarity("big", ["second.2"], ["first.2"]).iloc[0, 0] == pytest.approx(
        expected[1][0], abs=1e-4
    )
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(classifier, "BATCH_PIXELS", 3 * 32 * 32)
    again = study_of(study.data, model(networks["student"]), model(networks["big"]))
    np.testing.assert_allclose(again.layer_similarity(), expected, atol=1e-4)


def test_cka_leaves_out_what_only_one_model_saw(tmp_path, networks):
    """Both models see the same middle; the padded one also sees noise at the sides."""
    folder = write_shapes(tmp_path / "wide", 10, size=(32, 32))
    random = np.random.default_rng(0)
    for path in folder.glob("*/*.png"):
        wide = Image.fromarray(random.integers(0, 256, (2, 6, 3), np.uint8)).resize((96, 32))
        wide.paste(Image.open(path), (32, 0))
        wide.save(path)
    study = study_of(folder, model(networks["big"]), model(networks["big"], size=(32, 96)))
    assert study.layer_similarity().loc["first", "first"] > 0.95
    assert study.heatmap_agreement()["spearman"].median() > 0.7


def test_task_gradient_variance_equals_a_loop_over_images(study, networks):
    inputs, labels = study.inputs("big", everything(study)), labels_of(study)
    gradients = oracles.per_image_gradients(
        networks["big"],
        inputs,
        lambda net, image, row: functional.cross_entropy(net(image), labels[[row]]),
    )
    with torch.no_grad():
        table = study.gradient_variance("big")
    assert table.index.tolist() == list(gradients)
    for path, found in gradients.items():
        variance = found.var(0).sum().item()
        signal = found.mean(0).square().sum().item() - variance / len(found)
        assert table.loc[path, "variance"] == pytest.approx(variance, rel=1e-3)
        assert table.loc[path, "per_parameter"] == pytest.approx(
            variance / found.shape[1], rel=1e-3
        )
        assert table.loc[path, "noise_to_signal"] == pytest.approx(
            variance / signal if signal > 0 else np.nan, rel=0.02, nan_ok=True
        )
    np.testing.assert_allclose(
        study.gradient_norms("big")["head"], gradients["head"].norm(dim=1), rtol=1e-2, atol=1e-5
    )


def test_soft_and_hint_gradients_equal_a_loop_over_images(study, networks):
    inputs, labels, teacher = (
        study.inputs("student", everything(study)),
        labels_of(study),
        networks["big"],
    )
    recipe = wb.Recipe(
        temperature=3, hints=[wb.Hint(teacher_layer="second", student_layer="second")]
    )

    def soft(net, image, row):
        return 9 * functional.kl_div(
            (net(image) / 3).log_softmax(1),
            (teacher(image).detach() / 3).softmax(1),
            reduction="sum",
        )

    def hint(net, image, row):
        a, b = (
            functional.normalize(one.second(one.first(image)).square().mean(1).flatten(1))
            for one in (net, teacher)
        )
        return (a - b.detach()).square().sum()

    def task(net, image, row):
        return functional.cross_entropy(net(image), labels[[row]])

    loops = {
        loss.__name__: oracles.per_image_gradients(networks["student"], inputs, loss)
        for loss in (soft, hint, task)
    }
    table = study.gradient_variance("student", loss="soft", recipe=recipe)
    for path, found in loops["soft"].items():
        mean, task_mean = found.mean(0), loops["task"][path].mean(0)
        assert table.loc[path, "variance"] == pytest.approx(found.var(0).sum().item(), rel=1e-3)
        assert table.loc[path, "cosine_with_task"] == pytest.approx(
            torch.cosine_similarity(mean, task_mean, 0).item(), abs=1e-3
        )
        assert table.loc[path, "norm_ratio"] == pytest.approx(
            (mean.norm() / task_mean.norm()).item(), rel=1e-3
        )

    # A hint is scaled by one constant, and reaches no layer after its own.
    hinted = study.gradient_variance("student", loss="hint", recipe=recipe)["variance"]
    expected = np.array([found.var(0).sum().item() for found in loops["hint"].values()])
    np.testing.assert_allclose(hinted / hinted.iloc[0], expected / expected[0], rtol=1e-3)
    assert hinted["head"] == 0 < hinted["second.0"]


def test_costly_measures_use_a_stratified_sample_whose_size_is_shown(shapes):
    study = study_of(shapes, model(Net()), sample_size=24)
    assert study.images["label"][study.gradient_norms().index].value_counts().tolist() == [2, 2, 2]
    assert "CKA uses 24 validation images and gradients 6" in " ".join(study.notes["the data"])
    assert len(study.logits("student")) == 42


def test_recall_and_precision_at_a_threshold(tmp_path):
    folder = write_shapes(tmp_path / "parts", 20, names=("good", "scratched"))
    study = study_of(folder, model(Net(classes=2)), model(Net(classes=2, seed=1)))
    chances = probabilities(study, "student")[:, 1]
    threshold = float(np.median(chances))
    row = study.at_threshold(threshold, "scratched").loc["student"]
    assert row["recall"] == recall_score(labels_of(study), chances >= threshold)
    assert row["precision"] == precision_score(labels_of(study), chances >= threshold)


def test_another_domain_is_scored_like_a_study_of_it(shapes, networks, tmp_path):
    night = write_shapes(tmp_path / "night", 6, 900)
    pair = model(networks["student"]), model(networks["big"])
    row = study_of(wb.load_data(shapes, domains={"night": night}), *pair).by_set().loc["night"]
    alone = study_of(night, *pair).overview().loc["student"]
    assert (row["student_accuracy"], row["kl"]) == pytest.approx(
        (alone["accuracy"], alone["kl"]), rel=1e-4
    )


def test_editing_a_result_does_not_edit_the_study(study):
    before = study.purity()
    study.logits("big")[:] = 0
    study.heatmaps("big", everything(study))[:] = 0
    assert study.purity().equals(before)
    assert study.heatmaps("big", everything(study)).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.logits("bgi"), "Did you mean 'big'"),
        (lambda study: study.layer_similarity("student"), "no teacher called"),
        (lambda study: study.heatmaps("big", [0], layer="thrid"), "Did you mean 'third'"),
        (
            lambda study: study.heatmaps("big", [0], layer="head"),
            "one vector for the whole picture",
        ),
        (lambda study: study.heatmaps("big", [42]), "from 0 to 41"),
        (lambda study: study.heatmaps("big", [0], target=7), "no class number 7"),
        (lambda study: study.heatmaps("big", [0, 1], target=[1, 1, 1]), "3 classes for 2 images"),
        (lambda study: study.heatmaps("big", [0], method="magic"), "no heatmap method"),
        (lambda study: study.predictions(temperature=0), "above zero"),
        (lambda study: study.gradient_variance("big", loss="soft"), "Only the student"),
        (lambda study: study.gradient_variance(loss="hint", recipe=wb.Recipe()), "no hints"),
        (lambda study: study.panel("Heatmap"), "Did you mean 'Heatmaps'"),
    ],
)
def test_mistakes_are_named(study, call, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        call(study)
