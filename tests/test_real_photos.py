"""Published weights on real photos."""

import numpy as np
import pytest
import timm
from PIL import Image

import workbench as wb
from tests.toys import pretrained, real_photos


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Twenty photos of each flower, read in place."""
    folders = sorted(path for path in real_photos("flowers").iterdir() if path.is_dir())
    rows = [
        f"{photo},{folder.name}" for folder in folders for photo in sorted(folder.iterdir())[::15]
    ]
    path = tmp_path_factory.mktemp("flowers") / "flowers.csv"
    path.write_text("\n".join(["path,label", *rows]), encoding="utf-8")
    return path


def test_bare_timm_names_get_fitted_heads_and_their_own_preprocessing(manifest):
    teacher, student = pretrained("resnet18.a1_in1k"), pretrained("mobilenetv3_small_100.lamb_in1k")
    study = wb.Study(manifest, teachers=[teacher], student=student)
    assert len(study.images) == 20
    assert (study.purity()["accuracy"] >= 0.6).all()
    photo = Image.open(study.images["path"][0])
    for name, architecture in ((teacher, teacher), ("student", student)):
        transform = timm.data.create_transform(
            **timm.data.resolve_data_config(
                pretrained_cfg=timm.get_pretrained_cfg(architecture).to_dict()
            )
        )
        np.testing.assert_allclose(study.inputs(name, [0])[0], transform(photo), atol=1e-6)
    assert study.layers("student").index[-2] == "blocks.4"
    hint = wb.Hint(teacher_layer="layer3", student_layer="blocks.4", method="attention")
    assert study.distill(wb.Recipe(temperature=4, hints=[hint], epochs=1)).accuracy > 0.4


@pytest.mark.parametrize(
    ("name", "layer", "reshape", "stages"),
    [
        (
            "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
            "blocks.11.norm1",
            lambda tokens: tokens[:, 1:].unflatten(1, (14, 14)).permute(0, 3, 1, 2),
            14,
        ),
        ("convnext_atto.d2_in1k", "stages.3", None, 5),
    ],
)
def test_heatmaps_match_pytorch_grad_cam(name, layer, reshape, stages, tmp_path):
    import cv2
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    daisy, pot = ("n11939491", 985), ("n03991062", 738)
    photos = sorted((real_photos("flowers") / "daisy").iterdir())[:4]
    rows = [
        f"{photo},{label}" for photo, label in zip(photos, [daisy[0]] * 3 + [pot[0]], strict=True)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]), encoding="utf-8")
    study = wb.Study(tmp_path / "list.csv", pretrained(name), name)
    assert len(study.layers("student")) == stages

    network = timm.create_model(name, pretrained=True).eval()
    with GradCAM(network, [network.get_submodule(layer)], reshape) as peer:
        expected = peer(study.inputs("student", [0, 1, 2]), [ClassifierOutputTarget(daisy[1])] * 3)
    for ours, theirs in zip(study.heatmaps("student", [0, 1, 2]), expected, strict=True):
        enlarged = cv2.resize(ours, (224, 224))
        np.testing.assert_allclose(
            (enlarged - enlarged.min()) / np.ptp(enlarged), theirs, atol=5e-3
        )
