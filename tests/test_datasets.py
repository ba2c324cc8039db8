"""Torch datasets."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

import workbench as wb
from tests.toys import CLASSES, Net, everything, model, study_of

CROP = [transforms.Resize(32), transforms.CenterCrop(32), transforms.ToTensor()]
NORMALISED = transforms.Compose([*CROP, transforms.Normalize([0.5] * 3, [0.25] * 3)])


@pytest.mark.parametrize(
    "transform",
    [None, np.array, transforms.PILToTensor(), transforms.Compose(CROP), NORMALISED],
    ids=["pillow", "array", "bytes", "unit", "normalised"],
)
def test_any_kind_of_item_gives_the_folders_inputs(shapes, transform):
    study, plain = (
        study_of(source, model(Net()))
        for source in (datasets.ImageFolder(shapes / "val", transform), shapes / "val")
    )
    assert study.classes == list(CLASSES)
    torch.testing.assert_close(
        study.inputs("student", everything(study)), plain.inputs("student", everything(plain))
    )


def test_each_model_gets_its_own_normalisation_once(shapes):
    dataset = Subset(datasets.ImageFolder(shapes / "val", NORMALISED), range(0, 42, 2))
    study = wb.Study(dataset, {"own": model(Net(), mean=0, std=1, crop_pct=0.5)}, Net())
    torch.testing.assert_close(study.inputs("student", [1])[0], dataset[1][0])
    torch.testing.assert_close(study.inputs("own", [1])[0], dataset[1][0] * 0.25 + 0.5)


def test_tensors_of_unknown_normalisation_are_passed_as_they_are():
    images = torch.randn(12, 1, 20, 28, generator=torch.Generator().manual_seed(0))
    study = wb.Study(
        TensorDataset(images, torch.arange(12) % 3),
        model(Net(depth=1), size=(20, 28)),
        Net(depth=1),
    )
    for name in (*study.teachers, "student"):
        torch.testing.assert_close(study.inputs(name, everything(study)), images)
    assert "already normalised" in " ".join(study.notes["the data"])
    assert study.heatmaps("student", [0]).shape == (1, 5, 7)


def test_a_checkpoint_takes_the_datasets_size_and_normalisation_over_its_architectures(
    shapes, tmp_path
):
    import timm

    torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), tmp_path / "net.pt")
    dataset = datasets.ImageFolder(shapes / "val", NORMALISED)
    study = study_of(dataset, wb.load_model("test_resnet", checkpoint=tmp_path / "net.pt"))
    torch.testing.assert_close(study.inputs("student", [0])[0], dataset[0][0])


def test_numbered_labels_take_the_models_names_and_keep_their_order():
    dataset = TensorDataset(torch.rand(24, 3, 32, 32), torch.arange(24) % 12)
    names = list("lkjihgfedcba")
    study = study_of(dataset, model(Net(classes=12), classes=names), model(Net(classes=12)))
    assert study.images["label"].tolist() == names * 2
    assert study_of(dataset, model(Net(classes=12)), model(Net(classes=12))).classes == [
        str(n) for n in range(12)
    ]


def test_a_random_dataset_gives_fixed_pictures_and_leaves_random_numbers_alone(shapes):
    dataset = datasets.ImageFolder(
        shapes / "val",
        transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()]),
    )
    student, teacher = model(Net()), model(Net())
    state = torch.get_rng_state()
    first, second = (
        study_of(dataset, student, teacher).inputs("student", [0, 1]) for _ in range(2)
    )
    assert torch.equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


def test_a_run_on_a_dataset_with_unlabelled_images(shapes, networks):
    folders = {
        split: datasets.ImageFolder(shapes / split, NORMALISED)
        for split in ("train", "val", "test")
    }
    data = wb.load_data(
        {"train": Subset(folders["test"], range(0, 30, 5)), "val": folders["val"]},
        unlabelled=folders["train"],
    )
    study = study_of(data, networks["student"], networks["big"])
    run = study.distill(wb.Recipe(epochs=12))
    assert len(run.steps) == 12 * 4
    assert (
        run.history["kl"].iloc[-1]
        < study.with_student(run.control.student).overview()["kl"]["student"]
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (DataLoader(TensorDataset(torch.rand(4, 3, 8, 8))), "its .dataset"),
        (TensorDataset(torch.rand(4, 3, 8, 8), torch.eye(4)), "one index"),
        (TensorDataset(torch.rand(4, 7, 8, 8), torch.arange(4)), "one or three channels"),
        ([("a.png", 0)], "yields a str"),
    ],
)
def test_unusable_datasets_are_refused(source, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.load_data(source)
