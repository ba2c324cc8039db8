"""Real architectures with random weights: right measures, every panel, and a hinted run."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

import workbench as wb
from tests import oracles
from tests.test_panels import opened
from tests.toys import enlivened
from workbench.panels.dashboard import PANELS


def from_timm(name, size, channels=3, **arguments):
    def build():
        if timm.get_pretrained_cfg(name).fixed_input_size:
            arguments["img_size"] = size
        return timm.create_model(name, num_classes=3, in_chans=channels, **arguments)

    return build, (channels, *size)


def hugging_face(kind, **settings):
    def build():
        import transformers

        config = getattr(transformers, f"{kind}Config")(num_labels=3, **settings)
        return getattr(transformers, f"{kind}ForImageClassification")(config)

    return build, (3, 64, 64)


def narrow_vgg():
    layers = torchvision.models.vgg.make_layers([8, "M", 16, "M", 16, 16, "M", 32, 32, "M"])
    network = torchvision.models.VGG(layers, num_classes=3)
    network.classifier = torch.nn.Sequential(
        torch.nn.Linear(32 * 49, 32), torch.nn.ReLU(True), torch.nn.Linear(32, 3)
    )
    return network


SMALL_VIT = {"depth": 3, "embed_dim": 48, "num_heads": 3}
# The network, its input, and the layer and grid that heatmaps should default to.
FAMILIES = {
    "ResNet": (from_timm("resnet10t", (64, 96), channels=1), "layer4", (2, 3)),
    "ViT": (from_timm("vit_tiny_patch16_224", (48, 80), **SMALL_VIT), "blocks.2.norm1", (3, 5)),
    "MobileNetV3": (from_timm("mobilenetv3_small_050", (96, 96)), "blocks.5", (3, 3)),
    "Swin": (
        from_timm("swin_tiny_patch4_window7_224", (128, 96), embed_dim=24, depths=(2, 2, 2, 2)),
        "norm",
        (4, 3),
    ),
    "EfficientNet": (from_timm("efficientnet_b0", (96, 64)), "bn2", (3, 2)),
    "distilled DeiT": (
        from_timm("deit_tiny_distilled_patch16_224", (64, 64), channels=1, embed_dim=48),
        "blocks.11.norm1",
        (4, 4),
    ),
    "ConvNeXt": (from_timm("convnext_atto", (96, 96)), "stages.3", (3, 3)),
    "ViT with registers": (
        from_timm("vit_small_patch14_reg4_dinov2", (56, 70), embed_dim=48),
        "blocks.11.norm1",
        (4, 5),
    ),
    "RegNet": (from_timm("regnety_002", (64, 64)), "s4", (2, 2)),
    "MobileViT": (from_timm("mobilevit_xxs", (128, 128)), "final_conv", (4, 4)),
    "DenseNet": (
        ((lambda: torchvision.models.DenseNet(8, (2, 2, 2), 16, num_classes=3)), (3, 64, 64)),
        "features.norm5",
        (4, 4),
    ),
    "VGG": ((narrow_vgg, (3, 48, 48)), "features.14", (6, 6)),
    "torchvision ViT": (
        (
            (lambda: torchvision.models.VisionTransformer(64, 16, 3, 2, 32, 64, num_classes=3)),
            (3, 64, 64),
        ),
        "encoder.layers.encoder_layer_2.ln_1",
        (4, 4),
    ),
    "Hugging Face ResNet": (
        hugging_face("ResNet", embedding_size=8, hidden_sizes=[16, 32, 64], depths=[1, 1, 1]),
        "resnet.encoder.stages.2",
        (4, 4),
    ),
    "Hugging Face ViT": (
        hugging_face(
            "ViT",
            image_size=64,
            hidden_size=32,
            num_hidden_layers=3,
            num_attention_heads=2,
            intermediate_size=64,
        ),
        "2.layernorm_before",
        (4, 4),
    ),
}


def loaded(family):
    build, shape = FAMILIES[family][0]
    torch.manual_seed(0)
    return wb.load_model(enlivened(build(), shape), size=shape[1:], mean=0.4, std=0.3, crop_pct=1.0)


@pytest.mark.parametrize("family", FAMILIES)
def test_heatmaps_cka_and_gradient_variance_are_right(family, few):
    model, (_, path, grid) = loaded(family), FAMILIES[family]
    study = wb.Study(few, model, model, sample_size=16)
    assert study.evidence.layer("student", None).path.endswith(path)
    assert study.heatmaps("student", [0]).shape == (1, *grid)
    assert 3 <= len(study.layers("student")) <= len(study.layers("student", "blocks"))
    oracles.check_student(study, model.network)


@pytest.mark.parametrize(
    ("teacher", "student"), list(zip(FAMILIES, np.roll(list(FAMILIES), 1).tolist(), strict=True))
)
def test_every_panel_and_a_hinted_run_work_across_families(teacher, student, few):
    study = wb.Study(few, {"teacher": loaded(teacher)}, loaded(student), sample_size=16)
    dashboard = opened(study)
    for panel in PANELS:
        dashboard.open(panel.title)
        assert dashboard.panels[panel.title].feedback.banner.value == ""

    recipe = study.suggested_recipe()
    middle = [study.layers(name).index[1] for name in ("teacher", "student")]
    fitnet = wb.Hint(teacher_layer=middle[0], student_layer=middle[1], method="fitnet")
    run = study.distill(recipe.but(hints=[*recipe.hints, fitnet], epochs=1, batch_size=6))
    assert (run.steps[[hint.title for hint in run.recipe.hints]] > 0).all(axis=None)
    assert study.plot.before_and_after(run).html.count("<img") == 12


def test_a_hugging_face_model_brings_its_processor_and_class_names(few, tmp_path):
    import transformers

    network = FAMILIES["Hugging Face ViT"][0][0]()
    network.config.id2label = dict(enumerate(("square", "cross", "disc")))
    network.config.label2id = {name: place for place, name in network.config.id2label.items()}
    network.save_pretrained(tmp_path / "saved")
    processor = transformers.ViTImageProcessor(
        size={"height": 64, "width": 64}, image_mean=[0.3] * 3, image_std=[0.2] * 3
    )
    processor.save_pretrained(tmp_path / "saved")

    network = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "saved")
    study = wb.Study(few, network, network)
    inputs = processor(Image.open(few / study.images["path"][0]), return_tensors="pt")
    np.testing.assert_allclose(
        study.logits("student")[0], network(**inputs).logits[0, [1, 2, 0]].detach(), atol=1e-5
    )


def test_a_layer_whose_tokens_are_reordered_is_refused_rather_than_drawn(few):
    model = wb.load_model(timm.create_model("hiera_tiny_224", num_classes=3, embed_dim=16))
    with pytest.raises(wb.WorkbenchError, match="placed in the picture"):
        wb.Study(few, model, model).heatmaps("student", [0], layer="blocks.0")
