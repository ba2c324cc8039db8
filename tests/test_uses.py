"""The further uses on toys, and the settings of the loop that they rest on."""

import json
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from captum.robust import FGSM, PGD
from PIL import Image
from scipy.special import log_softmax, softmax
from torch.utils.data import TensorDataset

import workbench as wb
from tests.test_panels import control, opened
from tests.toys import (
    CLASSES,
    Net,
    assert_same_weights,
    everything,
    hinted,
    labels_of,
    model,
    study_of,
    write_shapes,
)
from workbench.data.preprocessing import Preprocessing
from workbench.distill import launching, teaching
from workbench.distill.batches import Stream
from workbench.distill.job import materials_for, plan_of
from workbench.distill.soft_targets import SoftTargets
from workbench.measure.attacks import attacked
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.uses.adapter import Adapted, reversing_gradient
from workbench.uses.few_labels import with_few_labels


def first_batch(study, recipe):
    plan = plan_of(study.evidence, recipe)
    materials = materials_for(study.evidence, [plan])
    return next(Stream(materials, plan.recipe).epoch(1)), teaching.Teaching(materials, plan)


# Attacks


@pytest.mark.parametrize("steps", [1, 10])
def test_an_attack_is_captums(study, networks, steps):
    inputs, labels, strength = study.inputs("big", everything(study)), labels_of(study), 4 / 255

    def on_pixels(pixels):
        return networks["big"]((pixels - 0.5) / 0.25).double()

    settings = {
        "loss_func": torch.nn.CrossEntropyLoss(reduction="none"),
        "lower_bound": 0,
        "upper_bound": 1,
    }
    pixels = (inputs * 0.25 + 0.5).requires_grad_()
    fgsm = FGSM(on_pixels, **settings)
    pgd = PGD(on_pixels, **settings)
    fgsm.zero_thresh = pgd.fgsm.zero_thresh = 0
    wanted = (
        fgsm.perturb(pixels, strength, labels)
        if steps == 1
        else pgd.perturb(pixels, strength, strength / 4, steps, labels)
    )
    found = attacked(study.evidence.model("big"), inputs, labels, strength, steps) * 0.25 + 0.5
    assert (found - wanted).abs().gt(1e-5).float().mean() < 0.02  # a sign at 0 can go either way
    assert (found - pixels).abs().max().item() == pytest.approx(strength, abs=1e-6)
    assert -1e-6 <= found.min() <= found.max() <= 1 + 1e-6


@pytest.mark.parametrize("channels", ["rgb", "bgr", "grey"])
def test_another_model_sees_the_same_change_in_its_own_terms(channels):
    ours = Preprocessing(size=8, mean=0.5, std=(0.1, 0.2, 0.4), channels="bgr")
    theirs = Preprocessing(size=16, mean=0.2, std=0.5, channels=channels)

    before, after = ([Image.new("RGB", (16, 16), one)] for one in ((90, 90, 90), (130, 80, 95)))
    found = theirs.changed_like(theirs(before), ours(after) - ours(before), ours)
    torch.testing.assert_close(found, theirs(after), atol=1 / 255, rtol=0)


def test_the_teacher_labels_the_attacked_view_though_the_clean_one_is_cached(study, networks):
    batch, plain = first_batch(study, wb.Recipe())
    clean = plain.lesson(batch)
    batch, tutor = first_batch(study, wb.Recipe(attack=0.05))
    lesson = tutor.lesson(batch.as_shown_to(Classifier("student", model(networks["student"]))))
    assert (lesson.inputs - clean.inputs).abs().max() * 0.25 == pytest.approx(0.05, abs=1e-5)
    torch.testing.assert_close(
        lesson.logits[0, 0].cpu(), networks["big"](lesson.inputs), atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(plain.lesson(batch).logits, clean.logits)


def test_a_robust_runs_control_is_the_plain_one_and_it_is_judged_under_attack(study):
    use = wb.uses.robust_student(study, 8 / 255)
    run = use.distill(epochs=2)
    plain = use.distill(epochs=2, attack=0)
    assert_same_weights(run.control, plain.control)
    assert (use.study.recipe.attack, study.recipe.attack) == (8 / 255, 0)
    table = use.judge(run).table
    assert table.loc["clean images", "student"] == run.test_accuracy
    assert table.loc["clean images", "gain"] == pytest.approx(run.gain().value)
    assert table["teacher"].iloc[1] < table["teacher"].iloc[0]
    assert use.judge(run, against=plain).table["control"].iloc[0] == plain.test_accuracy
    assert list(study.compare([run, plain]).index) == ["attack 8/255", "the defaults"]


# Soft labels of some classes, and of a specialist


def targets(recipe, logits):
    named = dict(zip(recipe.teachers, logits, strict=True))
    return SoftTargets(recipe, named, list("abcd")), torch.tensor(logits)[:, None]


def test_soft_classes_are_compared_among_themselves():
    logits = np.random.default_rng(0).normal(0, 3, (1, 6, 4))
    soft, stacked = targets(wb.Recipe(teachers="t", soft_classes=["d", "b"]), logits)
    wanted = log_softmax(logits[0][:, [1, 3]] / 2, 1)
    np.testing.assert_allclose(soft.teacher(stacked, 2.0), wanted)
    np.testing.assert_allclose(soft.student(stacked[0, 0], 2.0), wanted)
    assert soft.labels(torch.tensor([3, 0, -1, 1]), 4).tolist() == [1, -1, -1, 0]


def test_a_specialist_teaches_where_it_answers_its_classes_and_the_others_elsewhere():
    logits = np.random.default_rng(0).normal(0, 3, (3, 40, 4))
    soft, stacked = targets(wb.Recipe(teachers=list("xyz"), specialty=["a", "c"]), logits)
    each, is_its_own = softmax(logits / 2, 2), np.isin(logits[0].argmax(1), [0, 2])[:, None]
    wanted = np.where(is_its_own, each[0], each[1:].mean(0))
    np.testing.assert_allclose(soft.teacher(stacked, 2.0).exp(), wanted)


@pytest.mark.parametrize("loss", ["kd", "dkd", "dist"])
def test_they_go_with_every_loss_and_are_stored(study, loss):
    recipe = wb.Recipe(
        teachers=["other", "big"], specialty="disc", soft_classes=["square", "cross"],
        soft_loss=loss, standardise=True, temperature_schedule="per-sample", epochs=1,
    )  # fmt: skip
    recipe.save("recipe.toml")
    run = study.distill(wb.Recipe.read("recipe.toml"))
    assert run.recipe.but(learning_rate=None) == recipe
    assert np.isfinite(study.gradient_variance(loss="soft", recipe=recipe)["variance"]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"soft_classes": ["disc", "disk"]}, "no class 'disk'. Did you mean 'disc'"),
        ({"soft_classes": "disc"}, "two or more"),
        ({"specialty": "disc"}, "second teacher"),
        ({"attack": 8}, "attack: Input should be less"),
        ({"attack": 0.01, "teacher_views": 2}, "teacher_views must be 1"),
    ],
)
def test_what_can_not_be_trained_is_refused(study, settings, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        study.distill(wb.Recipe(**settings))
    assert study.stored_runs() == []


@pytest.mark.parametrize("frozen_norms", [True, False])
def test_frozen_norms_keep_their_statistics_in_the_run_and_its_control(
    study, networks, frozen_norms
):
    run, before = (
        study.distill(hinted(epochs=2, frozen_norms=frozen_norms, attack=0.01)),
        networks["student"].third[1],
    )
    for after in (one.student.network.third[1].cpu() for one in (run, run.control)):
        assert torch.equal(after.running_mean, before.running_mean) == frozen_norms
        assert not torch.equal(after.weight, before.weight)


def test_a_run_that_was_stored_without_the_later_settings_is_pooled_and_resumed(study):
    older, newer = (study.distill(wb.Recipe(epochs=1, seed=seed)) for seed in (0, 1))
    stored = json.loads((file := older.path / "run.json").read_bytes())
    for name in ("attack", "frozen_norms", "specialty", "soft_classes"):
        del stored["recipe"][name]
    file.write_text(json.dumps(stored), encoding="utf-8")
    assert study.compare([older, newer])["seeds"].tolist() == [2]
    file.write_text(json.dumps(stored | {"state": "stopped"}), encoding="utf-8")
    again = launching.train_here(study.evidence, wb.Recipe(epochs=1), study.runs, resumes=True)
    assert (again.path, again.state) == (older.path, "finished")


def test_a_soft_label_is_learnt_in_place_of_the_label(study, networks):
    shares = (("square", 0.75), ("cross", 0.25))
    train = [replace(one, soft_label=shares) for one in study.data.train[:2]]
    data = replace(
        study.data,
        train=(*train, study.data.train[2], replace(train[0], label=None, soft_label=())),
    )
    assert data.digest != replace(data, train=study.data.train[:3] + data.train[3:]).digest
    batch, _ = first_batch(study_of(data, model(networks["student"])), wb.Recipe())
    wanted = torch.tensor([[0.25, 0, 0.75], [0.25, 0, 0.75], [1, 0, 0], [0, 0, 0]]) * 4 / 3
    torch.testing.assert_close(batch.lesson().label_weights, wanted[batch.rows])


# Domains


def test_a_reversed_gradient_keeps_the_values():
    values = torch.tensor([1.0, -2.0], requires_grad=True)
    turned = reversing_gradient(values, 0.5)
    turned.square().sum().backward()
    assert (turned.tolist(), values.grad.tolist()) == ([1, -2], [-1, 2])


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (0, 2, 1), (1, 2, 0)])
def test_the_adapter_starts_as_nothing_and_acts_per_image_and_channel(axes):
    plain = torch.randn(2, 3, *(4, 5)[: len(axes) - 2])
    features = plain.permute(np.argsort(axes).tolist())
    module = Adapted(torch.nn.Identity(), Layer("", 3, (2, 2), axes))
    torch.testing.assert_close(module(features), features)
    torch.nn.init.normal_(module.adapter[2].weight)
    gain, shift = module.adapter(plain.flatten(2).mean(2))[..., None].chunk(2, 1)
    found = module(features).permute(axes).flatten(2)
    torch.testing.assert_close(found, plain.flatten(2) * gain.exp() + shift)


def test_a_vit_is_adapted_on_a_copy_and_the_judged_images_stay_unseen(few, tmp_path):
    night, more = (write_shapes(tmp_path / f"night{seed}", 2, seed) for seed in (300, 400))
    vit = timm.create_model("vit_tiny_patch16_224", num_classes=3, img_size=32, depth=3)
    study = study_of(wb.load_data(few, domains={"night": night}), model(Net()), model(vit))
    before = study.evidence.model("teacher").model.weights_sha256
    use = wb.uses.domain_robust(study, "night", more, steps=3)
    assert study.evidence.model("teacher").model.weights_sha256 == before
    assert not np.allclose(use.study.logits("adapted"), use.study.logits("teacher"))
    assert list(use.judge(use.distill(epochs=1)).table["images"]) == [6, 6]
    for arguments, message in ((("night", night), "judged on"), (("day", more), "no domain")):
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.uses.domain_robust(study, *arguments)
    again = wb.uses.domain_robust(use.study, "night", more, steps=3).study
    assert not np.allclose(again.logits("adapted"), again.logits("before"))


def test_unlabelled_tensors_have_the_studys_normalisation(networks):
    def tensors(seed):
        pixels = torch.rand(12, 3, 32, 32, generator=torch.Generator().manual_seed(seed))
        return TensorDataset((pixels - 0.5) / 0.25, torch.arange(12) % 3)

    splits = {"train": tensors(0), "val": tensors(1)}
    data = wb.load_data(splits, domains={"night": tensors(2)}, mean=0.5, std=0.25)
    study = study_of(data, model(networks["student"]))
    picture = (
        wb.uses.domain_robust(study, "night", tensors(3), steps=1)
        .study.data.train[-1]
        .source.picture()
    )
    assert not picture.normalised and 0 <= picture.values.min() < picture.values.max() <= 1
    with pytest.raises(wb.WorkbenchError, match="judged on"):
        wb.uses.domain_robust(study, "night", tensors(2))
    early = wb.Hint(teacher_layer="first.0", student_layer="first")
    with pytest.raises(wb.WorkbenchError, match="before the adapter"):
        wb.uses.domain_robust(study, "night", tensors(3), early)
    with pytest.raises(wb.WorkbenchError, match="normalisation is unknown"):
        wb.uses.robust_student(study_of(wb.load_data(data, unlabelled=tensors(3)), model(Net())))


# New classes, few labels, and reverse


def test_a_widened_model_answers_as_before_and_its_student_is_saved_with_every_class(shapes):
    network = timm.create_model("resnet10t", num_classes=2).eval()
    torch.save(network.state_dict(), "old.pth")
    old = model("resnet10t", checkpoint="old.pth", classes=["square", "cross"])
    use = wb.uses.new_classes(shapes, old)
    assert use.study.classes == ["square", "cross", "disc"]
    before = network(use.study.inputs("student", everything(use.study))).detach().numpy()
    wanted = np.column_stack([before, before.mean(1)])
    np.testing.assert_allclose(use.study.logits("old model"), wanted, atol=1e-3)
    start = use.study.logits("student")
    np.testing.assert_allclose(start[:, :2], before, atol=1e-3)
    lead = start[:, 2] - before.mean(1)  # imprinted: above 0 on its own class, and 0 on average
    assert lead[labels_of(use.study) == 2].mean() > 0 and abs(lead.mean()) < 0.01 * lead.std()
    assert old.network.fc.out_features == 2

    run = use.distill(epochs=1)
    use.student(run).save("wider.safetensors")
    raw, corrected = (
        use.study.with_student(one) for one in (run.student, wb.load_model("wider.safetensors"))
    )
    offsets = corrected.logits("student") - raw.logits("student")
    np.testing.assert_allclose(offsets, np.tile([0, 0, offsets[0, 2]], (42, 1)), atol=1e-3)
    # At the best offset, the new class is expected as often as it occurs.
    assert softmax(corrected.logits("student"), 1)[:, 2].mean() == pytest.approx(1 / 3, abs=1e-3)


@pytest.mark.parametrize(
    ("classes", "message"),
    [(None, "no names"), (CLASSES, "knows every class"), (list("xyz"), "no image of an old")],
)
def test_new_classes_need_old_and_new_ones(shapes, classes, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.uses.new_classes(shapes, model(Net(), classes=classes))


@pytest.mark.parametrize(("unlabelled", "images"), [(True, 120), (False, 6)])
def test_few_labels_are_all_that_the_heads_and_the_run_see(shapes, networks, unlabelled, images):
    use = wb.uses.few_labels(shapes, model(networks["big"]), model(Net()), 2, unlabelled)
    labels = [one.label for one in use.study.data.train]
    assert (len(labels), sorted(filter(None, labels))) == (images, sorted(CLASSES * 2))
    assert all(
        "fitted here on 6 " in " ".join(use.study.notes[one]) for one in ("teacher", "student")
    )
    other = with_few_labels(wb.load_data(shapes), 2, unlabelled, seed=1)
    assert other.digest != use.study.data.digest
    with pytest.raises(wb.WorkbenchError, match="other images, labels or weights"):
        use.judge(study_of(shapes, model(Net())).distill(wb.Recipe(epochs=1)))


def test_the_slice_is_where_the_student_is_clearly_better(shapes, networks):
    blind = Net(12)
    blind.load_state_dict(networks["big"].state_dict())
    blind.head.bias.data[CLASSES.index("disc")] = -100
    use = wb.uses.reverse(study_of(shapes, model(networks["big"]), model(blind)))
    assert use.recipe.specialty == ("disc",)
    panel = opened(use.study, "Distil").panels["Distil"]
    assert panel.shared.recipe == use.recipe
    control(panel, "Preset").value = "rankings"
    assert (panel.shared.recipe.soft_loss, panel.shared.recipe.specialty) == ("dist", ("disc",))
    table = use.judge(use.distill(epochs=1)).table
    assert table["images"].iloc[:2].sum() == 30 and table.loc["the slice", "start"] < 0.2
    with pytest.raises(wb.WorkbenchError, match="nothing to teach"):
        wb.uses.reverse(study_of(shapes, model(blind), model(networks["big"])))
