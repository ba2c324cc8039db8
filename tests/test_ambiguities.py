"""Models and data that could be misread without any error. Each is read right, or refused."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.datasets import ImageFolder

import workbench as wb
from tests.toys import CLASSES, Net, model, study_of, write_shapes

BACKWARDS = CLASSES[::-1]
SMALL = [transforms.Resize((32, 32)), transforms.ToTensor()]


def test_one_output_after_a_sigmoid_is_a_probability(tmp_path):
    data, network = write_shapes(tmp_path / "two", 3, names=("no", "yes")), Net(classes=1)
    study = study_of(data, model(nn.Sequential(network, nn.Sigmoid())), model(network))
    np.testing.assert_allclose(study.logits("student"), study.logits("teacher"), atol=1e-5)


class Auxiliary(Net):
    keys = ("aux", "out")

    def forward(self, images):
        logits = super().forward(images)
        return dict(zip(self.keys, (-logits, logits), strict=True))


def test_auxiliary_outputs_are_passed_over_and_equal_ones_refused(few):
    study = study_of(few, model(Auxiliary()), model(Net()))
    np.testing.assert_array_equal(study.logits("student"), study.logits("teacher"))
    unclear = Auxiliary()
    unclear.keys = ("first", "second")
    with pytest.raises(wb.WorkbenchError, match="logits can't be told"):
        study_of(few, model(unclear))


@pytest.mark.parametrize(
    "stored",
    [
        {"classes": dict(enumerate(BACKWARDS))},
        {"classes": {"cross": 2, "disc": 1, "square": 0}},
        {"config": {"id2label": {"2": "cross", "0": "square", "1": "disc"}}},
        {"meta": {"CLASSES": BACKWARDS}, "torch": torch.__version__},
        {"args": argparse.Namespace(classes=list(BACKWARDS))},
    ],
)
def test_class_names_are_found_however_they_are_stored(stored):
    torch.save({"model": Net().state_dict(), **stored}, "net.pt")
    assert model(Net(), checkpoint="net.pt").classes == BACKWARDS


def test_an_average_of_the_parameters_alone_is_taken_with_the_models_buffers(networks):
    network = networks["student"]
    doubled = {key: 2 * value.detach() for key, value in network.named_parameters()}
    torch.save({"model": network.state_dict(), "ema": doubled}, "net.pt")
    loaded = model(Net(4), checkpoint="net.pt").network.state_dict()
    torch.testing.assert_close(dict(loaded), network.state_dict() | doubled)


def test_settings_that_leave_no_trace_in_the_weights():
    weights = timm.create_model("test_resnet", num_classes=3).state_dict()
    given = argparse.Namespace(model="test_resnet", gp="max")
    torch.save({"arch": "test_resnet", "state_dict": weights, "args": given}, "net.pt")
    assert wb.load_model("test_resnet", checkpoint="net.pt").network.global_pool.pool_type == "max"
    for name, message in (
        ("resnet18", "trained as test_resnet"),
        ("torchvision/googlenet", "transform_input"),
    ):
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.load_model(name, checkpoint="net.pt")
    with pytest.raises(wb.WorkbenchError, match="leave out checkpoint"):
        wb.load_model("net.safetensors", checkpoint="net.pt")


def test_a_backbone_or_an_untrained_module_gets_a_fitted_head(few):
    torch.save({k: v for k, v in Net().state_dict().items() if "head" not in k}, "backbone.pt")
    for student in (
        model(Net(), checkpoint="backbone.pt", fit_head=True),
        model(Net(), pretrained=False),
    ):
        assert "head was fitted" in " ".join(study_of(few, student).notes["student"])


def test_a_guessed_class_order_is_stated_and_a_doubtful_one_refused(few, tmp_path):
    assert "in this order: 'cross', 'disc'" in " ".join(
        study_of(few, model(Net())).notes["student"]
    )
    named = model(Net(), classes=BACKWARDS)
    two = write_shapes(tmp_path / "two", 2, names=CLASSES[:2])
    numbered = list(ImageFolder(few / "val"))
    digits = ImageFolder(write_shapes(tmp_path / "digits", 2, names=("1", "2", "10")))
    for attempt in (
        lambda: study_of(two, named, named).with_student(model(Net())),
        lambda: study_of(numbered, named, model(Net(), classes=CLASSES)),
        lambda: study_of(digits, model(Net())),
    ):
        with pytest.raises(wb.WorkbenchError, match="classes="):
            attempt()


def test_a_dataset_that_lacks_a_class_keeps_its_labels(tmp_path):
    dataset = ImageFolder(write_shapes(tmp_path / "part", 1, names=CLASSES[1:]))
    assert [one.label for one in wb.load_data(dataset, classes=CLASSES).unsplit] == [
        "disc",
        "square",
    ]


def test_a_sharp_edge_that_overshoots_is_not_taken_for_normalisation(few):
    items = list(ImageFolder(few / "val", transforms.Compose(SMALL)))
    items[0][0][:, 0, :8] = 1.15
    inputs = study_of(items, model(Net())).inputs("student", [1])[0]
    torch.testing.assert_close(inputs, (items[1][0] - 0.5) / 0.25)


def test_files_beside_tensors_of_unknown_normalisation_need_it_stated(few):
    dataset = ImageFolder(few / "val", transforms.Compose([*SMALL, lambda x: (x - 0.5) / 0.25]))
    domains, network = {"files": few / "val"}, wb.load_model(Net(), size=32, crop_mode="squash")
    with pytest.raises(wb.WorkbenchError, match="mean="):
        study_of(wb.load_data(dataset, domains=domains), network)
    table = study_of(
        wb.load_data(dataset, domains=domains, mean=0.5, std=0.25), network, network
    ).by_set()
    assert table.loc["files"].tolist() == pytest.approx(table.loc["validation"].tolist())


def test_sources_are_not_merged(shapes, few):
    data = wb.load_data({"train": shapes, "val": few / "val"})
    assert len(data.train) == 120
    shutil.copytree(few / "train", "photos")
    shutil.copytree(few / "val" / "disc", "photos/extra")
    data = wb.load_data("photos", unlabelled="photos/extra")
    assert (data.classes, len(data.unsplit), len(data.train)) == (CLASSES, 12, 2)


def test_odd_datasets_get_a_sentence(few):
    with pytest.raises(wb.WorkbenchError, match="CSV file"):
        wb.load_data(pd.DataFrame({"path": ["a.png"], "label": ["a"]}))
    with pytest.raises(wb.WorkbenchError, match="white is not defined"):
        wb.load_data([(Image.new("F", (8, 8), 200), 0)])
    with pytest.raises(wb.WorkbenchError, match="3 channels"):
        wb.load_data(ImageFolder(few / "val", transforms.ToTensor()), mean=[0, 0], std=[1, 1])


def test_a_study_file_never_gets_another_folders_code(few, monkeypatch):
    monkeypatch.syspath_prepend(".")  # so that sys.path is put back afterwards
    code = "from tests.toys import *\ndef make(): return model(Net(), expected_accuracy={})"
    entry = 'model = "twins:make"\n'
    for folder, expected in (("a", 1.0), ("b", None)):
        Path(folder).mkdir()
        Path(folder, "twins.py").write_text(code.format(expected), encoding="utf-8")
        toml = f"[data]\nsource = '{few}'\n[teachers.t]\n{entry}[student]\n{entry}"
        Path(folder, "study.toml").write_text(toml, encoding="utf-8")
    for folder, message in (("a", "not the expected 100"), ("b", "Another module called 'twins'")):
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.load_study(f"{folder}/study.toml", trust="twins:make")
