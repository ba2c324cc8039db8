"""Users' modules: what they return, which classes they know, and that they come back unchanged."""

import copy
import shutil
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam
from torch import nn

import workbench as wb
from tests import oracles
from tests.toys import CLASSES, Net, everything, labels_of, model, study_of, write_shapes
from workbench.measure.head_fitting import fit_linear

Pair = namedtuple("Pair", "logits aux")


class Wrapped(Net):
    def __init__(self, wrap):
        super().__init__()
        self.wrap = wrap

    def forward(self, images):
        features = self.features(images)
        return self.wrap(self.head(features), features)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda logits, features: (logits, features),
        lambda logits, features: (features, logits),
        lambda logits, features: [[features], logits],
        lambda logits, features: {"features": features, "logits": logits},
        lambda logits, features: {"out": logits, "embedding": features},
        lambda logits, features: SimpleNamespace(logits=logits),
        lambda logits, features: Pair(logits, None),
        lambda logits, features: logits[..., None, None],
        lambda logits, features: logits.squeeze(),
        lambda logits, features: logits.softmax(1),
        lambda logits, features: logits.log_softmax(1),
    ],
)
def test_whatever_forward_returns(few, wrap):
    study = study_of(few, model(Wrapped(wrap)), model(Net()))
    np.testing.assert_allclose(
        study.soft_labels(2)["student"], study.soft_labels(2)["teacher"], rtol=1e-4
    )
    np.testing.assert_allclose(
        *(study.gradient_variance(name)["variance"] for name in ("student", "teacher")), rtol=1e-2
    )


def test_one_logit_means_two_classes(tmp_path):
    network = Net(classes=1)
    study = study_of(
        write_shapes(tmp_path / "d", 3, names=("bad", "good")),
        model(network),
        model(Net(classes=2)),
    )
    assert study.soft_labels(0).loc["good", "student"] == pytest.approx(
        network(study.inputs("student", [0])).sigmoid().item(), rel=1e-5
    )


class Homemade(nn.Module):
    """As in a first tutorial: shared ReLU and pool, `view`, and an input edited in place."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.conv1, self.conv2 = nn.Conv2d(3, 6, 5), nn.Conv2d(6, 8, 3, padding=1)
        self.again = nn.Conv2d(8, 8, 3, padding=1)
        self.relu, self.pool, self.fc = nn.ReLU(), nn.MaxPool2d(2), nn.Linear(8 * 7 * 7, 3)

    def forward(self, images):
        images *= 2
        grid = self.relu(self.conv2(self.pool(self.relu(self.conv1(images)))))
        grid = self.pool(self.again(self.relu(self.again(grid))))
        return self.fc(grid.view(len(grid), -1))


def test_a_homemade_network_with_modules_that_run_twice(few):
    network = Homemade().requires_grad_(False)
    study = study_of(few, model(network))
    inputs, labels = study.inputs("student", everything(study)), labels_of(study)
    assert study.layers("student").index.tolist() == ["conv1", "conv2"]
    last = oracles.output_of(network, "again", inputs.clone()).requires_grad_()
    (gradient,) = torch.autograd.grad(
        network.fc(network.pool(last).flatten(1))[range(6), labels].sum(), last
    )
    expected = (last * gradient.mean((2, 3), keepdim=True)).sum(1).relu().detach()
    np.testing.assert_allclose(
        study.heatmaps("student", everything(study), layer="again"), expected, atol=1e-6
    )
    variance = oracles.task_variance(nn.Sequential(Copy(), network), inputs, labels)
    np.testing.assert_allclose(
        study.gradient_variance()["variance"], list(variance.values()), rtol=1e-3
    )


class Copy(nn.Module):
    def forward(self, images):
        return images.clone()


class HomemadeTransformer(nn.Module):
    """Tokens first, images second, and the class token at the end."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.patches, self.token = nn.Conv2d(3, 16, 8, 8), nn.Parameter(torch.randn(1, 1, 16))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(16, 2, 32, norm_first=True) for _ in range(3)
        )
        self.head = nn.Linear(16, 3)

    def forward(self, images):
        tokens = self.patches(images).flatten(2).permute(2, 0, 1)
        tokens = torch.cat([tokens, self.token.expand(1, len(images), 16)])
        for block in self.blocks:
            tokens = block(tokens)
        return self.head(tokens[-1])


def test_a_homemade_transformer_on_a_wide_input(few):
    network = HomemadeTransformer().eval()
    study = study_of(few, model(network, size=(32, 48)))
    tokens = oracles.output_of(network, "blocks.0", study.inputs("student", [0]))
    np.testing.assert_allclose(
        study.activity("student", 0)["blocks.0"],
        tokens[:-1, 0].square().mean(1).view(4, 6),
        rtol=1e-4,
    )
    assert study.evidence.layer("student", None).path == "blocks.2.norm1"


def test_a_network_without_a_grid_has_everything_but_maps(shapes):
    study = study_of(
        shapes,
        model(nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 16), nn.ReLU(), nn.Linear(16, 3))),
    )
    with pytest.raises(wb.WorkbenchError, match="keeps the picture's layout"):
        study.heatmaps("student", [0])
    assert {"overview", "student_gradient_variance"} <= set(study.diagnose().measures)
    assert "layer_similarity" in study.diagnose().unavailable
    assert study.distill(study.suggested_recipe().but(epochs=1)).state == "finished"


def condition(network):
    return [
        {key: (value.tolist(), value.stride()) for key, value in network.state_dict().items()},
        [(m.training, len(m._forward_hooks), len(m._backward_hooks)) for m in network.modules()],
        [(p.requires_grad, p.grad) for p in network.parameters()],
    ]


def test_the_users_modules_come_back_as_they_were(shapes):
    teacher, student = Net(12).train(), Net(4).train()
    student.first.eval().requires_grad_(False)
    before = [condition(teacher), condition(student)]
    study = study_of(shapes, model(student), model(teacher))
    study.diagnose().to_json()
    study.distill(
        wb.Recipe(
            epochs=1, hints=[wb.Hint(teacher_layer="third", student_layer="third", method="fitnet")]
        )
    )
    with pytest.raises(wb.WorkbenchError):
        study.heatmaps("student", [0], layer="nowhere")
    assert [condition(teacher), condition(student)] == before


def test_wrapped_modules_keep_their_layer_names(few):
    for wrapped in (nn.DataParallel(Net()), torch.compile(Net())):
        assert study_of(few, model(wrapped)).layers("student").index.tolist() == [
            "first",
            "second",
            "third",
        ]


def test_works_inside_inference_mode(few):
    network = Net(seed=11)
    with torch.inference_mode():
        study = study_of(few, model(network))
        maps = study.heatmaps("student", everything(study))
        assert study.gradient_variance(loss="hint")["variance"].iloc[0] > 0
    inputs = study.inputs("student", everything(study))
    expected = LayerGradCam(network, network.third).attribute(
        inputs, labels_of(study), relu_attributions=True
    )
    np.testing.assert_allclose(maps, expected[:, 0].detach(), atol=1e-6)


# Classes


def test_numbered_folders_need_the_order_stated(tmp_path, networks):
    folder = write_shapes(tmp_path / "d", 5, names=("1", "2", "10"))
    with pytest.raises(
        wb.WorkbenchError, match=r"torchvision has '10', '2' and timm '2', '10'.*classes="
    ):
        study_of(folder, model(networks["big"]))
    stated = model(networks["big"], classes=[1, 2, 10])
    assert study_of(folder, stated, stated).purity().loc["student", "accuracy"] > 0.9


def test_models_that_know_more_classes_than_the_data_are_scored_on_all(shapes, networks, tmp_path):
    held = shutil.copytree(
        shapes / "val", tmp_path / "held", ignore=shutil.ignore_patterns("cross")
    )
    named = model(networks["student"], classes=CLASSES)
    assert study_of(held, named, named).logits("student").shape == (28, 3)


def test_wordnet_folders_select_imagenet_outputs(tmp_path):
    network = Net(classes=1000)
    tench, springer = "n01440764", "n02102040"
    study = study_of(
        write_shapes(tmp_path / "d", 2, names=(tench, springer)), model(network), model(network)
    )
    expected = network(study.inputs("student", everything(study)))[:, [0, 217]].detach()
    np.testing.assert_allclose(study.logits("student"), expected, atol=1e-5)


def test_a_head_is_fitted_on_training_labels_only_and_every_view_says_so(
    shapes, networks, tmp_path
):
    backbone = copy.deepcopy(networks["big"])
    backbone.head = nn.Linear(24, 1000)
    study = study_of(shapes, model(backbone))
    assert study.purity().loc["student", "accuracy"] > 0.9
    assert "1 fitted head" in study.plot.context().html
    assert "fitted here on 120 training images" in repr(study.diagnose())

    swapped = shutil.copytree(shapes, tmp_path / "swapped")
    for old, new in (("disc", "spare"), ("cross", "disc"), ("spare", "cross")):
        (swapped / "val" / old).rename(swapped / "val" / new)
    np.testing.assert_allclose(
        np.sort(study_of(swapped, model(backbone)).logits("student"), 0),
        np.sort(study.logits("student"), 0),
        atol=1e-4,
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_a_fitted_head_is_about_as_sure_as_it_is_right(classes):
    random = np.random.default_rng(0)
    labels = np.arange(4400) % classes
    features = (random.normal(size=(4400, 100)) + 1.5 * np.eye(100)[labels] + 7).astype(
        np.float32
    ) * 30
    weight, bias = fit_linear(features[:400], labels[:400], has_bias=True)
    chances = torch.tensor(features[400:] @ weight.T + bias).softmax(1).numpy()
    accuracy = (chances.argmax(1) == labels[400:]).mean()
    assert accuracy > 0.55
    assert chances.max(1).mean() == pytest.approx(accuracy, abs=0.08)


def test_a_random_head_is_never_scored(few):
    study = study_of(
        few, wb.load_model("test_resnet", pretrained=False, arguments={"num_classes": 3})
    )
    assert "head was fitted" in " ".join(study.notes["student"])


def test_expected_accuracy_is_checked_first(shapes, networks):
    known = study_of(shapes, model(networks["big"])).purity().loc["student", "accuracy"]
    study_of(shapes, model(networks["big"], expected_accuracy=known))
    with pytest.raises(wb.WorkbenchError, match=r"not the expected .* mean \(5\)"):
        study_of(shapes, model(networks["big"], expected_accuracy=known, mean=5))


@pytest.mark.parametrize(
    ("student", "message"),
    [
        (lambda: model(Net(classes=5)), "5 outputs but the data has 3 classes"),
        (lambda: model(Net(), classes=["a", "b"]), "3 outputs but 2 class names"),
        (lambda: model(Net(), classes=["cross", "disc", "box"]), "no output for 'square'"),
        (lambda: Net(), "give load_model mean=, std= or transform="),
        (lambda: model(Homemade(), size=20), "fails on a 3×20×20 input"),
        (lambda: model(Net(), std=0), "greater than 0"),
        (lambda: model(Net(), mean=(1, 2)), "one value for each"),
        (lambda: model(Net(), expected_accuracy=92), "fraction"),
        (lambda: model(Net(), checkpoint="absent.pt"), "no checkpoint file"),
        (lambda: "resnet5O", "Did you mean .*'resnet50'"),
        (lambda: "resnet18.a9_in1k", "Did you mean 'resnet18.a"),
        (lambda: "weights.pth", "no architecture"),
        (lambda: Net, "not a model"),
    ],
)
def test_unusable_models_are_refused_with_the_cause(few, student, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        study_of(few, student())


def test_a_strided_pointwise_stem_survives_its_backward_pass(few):
    """In the channels-last layout, this crashes the process."""
    network = Net()
    network.first[0] = nn.Conv2d(3, 8, 1, 2)
    loaded = model(network, size=112)
    oracles.check_student(wb.Study(few, loaded, loaded, sample_size=16), network)


class EndsInTokens(Net):
    def features(self, images):
        grid = self.third[:2](self.second(self.first(images)))
        grid.view(len(grid), -1)  # rules out the channels-last layout
        return nn.functional.layer_norm(grid.flatten(2).mT, [16]).square().mean(1)


def test_one_images_gradient_is_right_where_a_grid_becomes_tokens(few):
    loaded = model(EndsInTokens())
    oracles.check_student(wb.Study(few, loaded, loaded, sample_size=16), loaded.network)
