"""Each heatmap method against its peer, the checks on them, and one picture explained."""

import copy
import io

import numpy as np
import pytest
import pytorch_grad_cam as peers
import torch
from captum.attr import IntegratedGradients
from PIL import Image
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from pytorch_grad_cam.utils.svd_on_activations import get_2d_projection

import workbench as wb
from tests import oracles
from tests.test_panels import banner, control, drawn, gallery, opened, shown
from tests.toys import labels_of
from workbench.measure import faithfulness
from workbench.measure.attribution import METHODS
from workbench.models.classifier import Classifier

ROWS, TARGETS = [0, 20, 41], [2, 1, 0]
PEERS = {
    "gradcam": peers.GradCAM,
    "gradcam++": peers.GradCAMPlusPlus,
    "hirescam": peers.HiResCAM,
    "xgradcam": peers.XGradCAM,
    "layercam": peers.LayerCAM,
    "scorecam": peers.ScoreCAM,
}


def assert_close(ours, theirs):
    assert theirs.max() > 0
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * theirs.max())


@pytest.mark.parametrize("method", PEERS)
def test_it_equals_pytorch_grad_cam(study, networks, method):
    network, inputs = copy.deepcopy(networks["big"]), study.inputs("big", ROWS)
    targets = [ClassifierOutputTarget(one) for one in TARGETS]
    with PEERS[method](network, [network.second]) as peer:
        peer(inputs, targets)
        held = peer.activations_and_grads
        grids = held.activations[0].numpy(), held.gradients[0].numpy() if held.gradients else None
        theirs = peer.get_cam_image(inputs, network.second, targets, *grids, False)
    assert_close(study.heatmaps("big", ROWS, "second", TARGETS, method), theirs.clip(0))


def test_eigencam_equals_its_peers_up_to_sign_and_is_hot_where_the_layer_is_active(study, networks):
    features = oracles.output_of(networks["big"], "third", study.inputs("big", ROWS)).numpy()
    ours = study.heatmaps("big", ROWS, method="eigencam")
    for one, theirs, grid in zip(ours, get_2d_projection(features), features, strict=True):
        sign = np.sign((theirs * np.linalg.norm(grid, axis=0)).sum())
        assert_close(one, (sign * theirs).clip(0))


def test_integrated_gradients_equal_captums_on_the_bare_network(study, networks):
    inputs = study.inputs("big", ROWS)
    theirs = IntegratedGradients(networks["big"]).attribute(inputs, target=TARGETS, n_steps=32)
    with torch.no_grad():
        ours = study.heatmaps("big", ROWS, target=TARGETS, method="integrated-gradients")
    assert_close(ours, theirs.sum(1).relu().detach().numpy())


@torch.no_grad()
def test_occlusion_is_the_mean_loss_under_the_windows_on_each_cell(study, networks):
    image, total, count = study.inputs("big", [20]), np.zeros((8, 8)), np.zeros((8, 8))
    for top, left in np.ndindex(7, 7):
        covered = image.clone()
        covered[..., 4 * top : 4 * top + 8, 4 * left : 4 * left + 8] = 0
        lost = networks["big"](image)[0, 1] - networks["big"](covered)[0, 1]
        total[top : top + 2, left : left + 2] += lost.item()
        count[top : top + 2, left : left + 2] += 1
    assert_close(
        study.heatmaps("big", 20, target=1, method="occlusion")[0], (total / count).clip(0)
    )


def test_this_class_and_not_that_one_is_the_cam_of_the_heads_difference(study, networks):
    features = oracles.output_of(networks["big"], "third", study.inputs("big", ROWS))
    weights = networks["big"].head.weight.detach()
    theirs = torch.einsum("c,nchw->nhw", weights[1] - weights[2], features).relu() / 64
    assert_close(study.heatmaps("big", ROWS, target="disc", versus="square"), theirs.numpy())
    with pytest.raises(wb.WorkbenchError, match="knows no classes"):
        study.heatmaps("big", ROWS, method="eigencam", versus=0)


def test_five_methods_share_one_pass(study, monkeypatch):
    study.heatmaps("big", ROWS, target=TARGETS)
    monkeypatch.setattr(Classifier, "raw", lambda *_: 1 / 0)
    maps = [study.heatmaps("big", ROWS, target=TARGETS, method=one) for one in METHODS[:5]]
    assert not np.allclose(maps[0], maps[4])


@torch.no_grad()
def test_the_deletion_curve_by_a_plain_loop(study, networks):
    inputs, logits = study.inputs("big", ROWS), study.logits("big")[ROWS]
    answers = logits.argmax(1)
    maps = np.random.default_rng(0).random((3, 32, 32)) + 0.1
    found = faithfulness._curves(study.evidence.model("big"), inputs, logits, maps)
    for image, answer, heat, curve in zip(inputs, answers, maps, found["deletion"], strict=True):
        kept = [
            torch.tensor(heat <= np.sort(np.append(heat, 0))[1024 - 128 * step])
            for step in range(9)
        ]
        plain = networks["big"](torch.stack([image * one for one in kept])).softmax(1)[:, answer]
        np.testing.assert_allclose(curve, plain, atol=1e-4)
    np.testing.assert_allclose(found["insertion"][:, -1], found["deletion"][:, 0], atol=1e-6)


def test_a_true_map_passes_and_a_map_of_the_picture_or_of_noise_does_not(study, monkeypatch):
    honest = study.heatmap_checks(["big"]).loc["big", "gradcam"]
    assert honest["verdict"] == "passes" and honest["in_mask"] > 2 * honest["mask_area"]
    noise = torch.Generator().manual_seed(0)
    fakes = {
        "scorecam": lambda model, image, *_: image[0].mean(0).relu(),
        "occlusion": lambda *_: torch.rand(8, 8, generator=noise),
    }
    for name, fake in fakes.items():
        monkeypatch.setitem(faithfulness.heatmaps.SLOW_METHODS, name, fake)
    verdicts = study.heatmap_checks(["big"], list(fakes))["verdict"].tolist()
    assert verdicts == ["ignores the weights", "no better than random"]


def test_a_new_picture_is_classified_as_the_studys_own_and_blanking_moves_it(study, shapes):
    file = shapes / study.images["path"][20]
    own = torch.tensor(study.logits("big")[20]).softmax(0)
    for image in (
        20,
        file,
        str(file),
        file.read_bytes(),
        Image.open(io.BytesIO(file.read_bytes())),
    ):
        np.testing.assert_allclose(study.classify(image)["big"], own, atol=1e-5)
    label = study.classes[labels_of(study)[20]]
    assert study.classify(20, blank=(0, 0, 0.1, 0.1))["big"][label] > 0.9
    flat = Image.new("RGB", (40, 32), tuple(np.sort(np.reshape(Image.open(file), (-1, 3)), 0)[640]))
    np.testing.assert_allclose(
        study.classify(20, blank=(0, 0, 1, 1)), study.classify(flat), atol=1e-6
    )
    for wrong, message in (
        ({"image": b"text"}, "not an image"),
        ({"image": 0, "blank": (0, 0, 9, 9)}, "shares"),
    ):
        with pytest.raises(wb.WorkbenchError, match=message):
            study.classify(**wrong)


def test_the_tab_offers_them_all(study, shapes):
    dashboard = opened(study, "Heatmaps")
    panel = dashboard.panels["Heatmaps"]
    for method in METHODS:
        control(panel, "Method").value = method
        assert banner(panel) == ""
    assert shown(panel) == [dashboard.shared.image] and "input, 8×8" in gallery(panel)
    control(panel, "Method").value = "layercam"
    control(panel, "and against").label = "square"
    assert gallery(panel).count(", not square") == 4
    control(panel, "Check whether these maps can be trusted").click()
    assert "The teacher's maps" in "".join(drawn(panel))
    control(panel, "Blank a region").value = True
    assert drawn(panel)[-1].count("→") == 6
    before, upload = drawn(panel)[-1], control(panel, "Upload a picture")
    for content, error in (
        (next((shapes / "test").rglob("*.png")).read_bytes(), ""),
        (b"x", "not an image"),
    ):
        file = {
            "name": "a",
            "type": "",
            "size": 1,
            "content": memoryview(content),
            "last_modified": 0,
        }
        upload.set_state({"value": [file]})
        assert (
            drawn(panel)[-1] != before
            and error in banner(panel)
            and bool(error) == bool(banner(panel))
        )
