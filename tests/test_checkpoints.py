import argparse
import copy
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

import workbench as wb
from tests.toys import CLASSES, Net, model, study_of

WEIGHTS, OTHER = Net(seed=5).state_dict(), Net(seed=6).state_dict()


def prefixed(prefix, weights=WEIGHTS):
    return {prefix + key: value for key, value in weights.items()}


def assert_has(loaded, weights):
    torch.testing.assert_close(dict(loaded.network.state_dict()), dict(weights))


FILES = {
    "plain": (WEIGHTS, "'file.pth'."),
    "DataParallel": (nn.DataParallel(Net(seed=5)).state_dict(), "'file.pth'."),
    "compiled inside DDP": (prefixed("module._orig_mod."), "'file.pth'."),
    "one part compiled": (
        {key.replace("first.", "first._orig_mod."): value for key, value in WEIGHTS.items()},
        "'file.pth'.",
    ),
    "a training script": (
        {
            "model": prefixed("module."),
            "best": np.float64(0.9),
            "losses": np.ones(3),
            "args": argparse.Namespace(out=Path("a")),
            "optimizer": {"state": {0: {"step": torch.ones(())}}},
        },
        "entry 'model'",
    ),
    "Lightning": (
        {
            "state_dict": prefixed("model._orig_mod.") | {"loss.weight": torch.ones(3)},
            "pytorch-lightning_version": "2.5",
            "callbacks": {"best": {"score": torch.ones(())}},
        },
        "entry 'state_dict.model'",
    ),
    "timm's average": (
        {"state_dict": OTHER, "state_dict_ema": prefixed("module.")},
        "entry 'state_dict_ema'",
    ),
    "AveragedModel": (
        {"model": OTHER, "model_ema": prefixed("module.") | {"n_averaged": torch.tensor(4)}},
        "entry 'model_ema'",
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_files_as_training_scripts_save_them(kind, shapes):
    content, note = FILES[kind]
    torch.save(content, "file.pth")
    loaded = model(Net(), checkpoint="file.pth")
    assert_has(loaded, WEIGHTS)
    assert note in study_of(shapes, loaded).notes["student"][0]


def test_safetensors_half_precision_and_the_old_format():
    save_file(
        {key: value.half() if value.ndim else value for key, value in WEIGHTS.items()},
        "half.safetensors",
    )
    assert torch.equal(
        model(Net(), checkpoint="half.safetensors").network.head.weight,
        WEIGHTS["head.weight"].half().float(),
    )
    torch.save(WEIGHTS, "old.th", _use_new_zipfile_serialization=False)
    assert_has(model(Net(), checkpoint="old.th"), WEIGHTS)


def test_tensors_saved_on_cuda():
    torch.save(WEIGHTS, "cpu.pt")
    with zipfile.ZipFile("cpu.pt") as source, zipfile.ZipFile("cuda.pt", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("data.pkl"):
                assert b"\x03\x00\x00\x00cpu" in content
                content = content.replace(b"\x03\x00\x00\x00cpu", b"\x06\x00\x00\x00cuda:1")
            target.writestr(name, content)
    assert_has(model(Net(), checkpoint="cuda.pt"), WEIGHTS)


def test_of_two_networks_in_one_file_the_user_chooses():
    torch.save({"state_dict": prefixed("teacher.", OTHER) | prefixed("student.")}, "both.ckpt")
    with pytest.raises(
        wb.WorkbenchError, match=r"'state_dict\.teacher', 'state_dict\.student'.*weights="
    ):
        model(Net(), checkpoint="both.ckpt")
    assert_has(model(Net(), checkpoint="both.ckpt", weights="student"), WEIGHTS)


def test_a_file_from_timms_own_saver_brings_its_classes_count_depth_and_preprocessing():
    network = timm.create_model("test_resnet", num_classes=7, in_chans=1)
    arguments = argparse.Namespace(
        model="test_resnet", img_size=48, mean=[0.3], std=[0.2], crop_pct=None, interpolation=""
    )
    saver = timm.utils.CheckpointSaver(
        network, torch.optim.SGD(network.parameters()), args=arguments, checkpoint_dir="."
    )
    saver.save_checkpoint(0, metric=50.0)
    loaded = wb.load_model("test_resnet", checkpoint="model_best.pth.tar")
    assert_has(loaded, network.state_dict())
    assert {"size": (48, 48), "mean": (0.3,), "channels": "grey"}.items() <= dict(
        loaded.preprocessing
    ).items()


@pytest.mark.parametrize("name", ["torchvision/resnet18", "deit_tiny_distilled_patch16_224"])
def test_the_class_count_comes_from_the_file(name, few):
    weights = wb.load_model(
        name, pretrained=False, arguments={"num_classes": 3}
    ).network.state_dict()
    torch.save(weights, "three.pt")
    loaded = wb.load_model(name, checkpoint="three.pt")
    assert_has(loaded, weights)
    assert study_of(few, loaded).logits("student").shape == (6, 3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (
            {key: value for key, value in WEIGHTS.items() if "second" not in key},
            r"lacks 'second\.0\.weight'",
        ),
        (
            WEIGHTS | {"fourth.weight": torch.ones(1)},
            r"no place for 'fourth\.weight'.*larger network",
        ),
        (Net(width=4).state_dict(), r"other shapes for 'first\.0\.weight'.*another width"),
        (nn.Linear(2, 2).state_dict(), "another architecture"),
        ({"epoch": 3}, "holds no weights"),
    ],
)
def test_loading_is_strict(weights, message):
    torch.save(weights, "file.pt")
    with pytest.raises(wb.WorkbenchError, match=message):
        model(Net(), checkpoint="file.pt")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "save",
    [
        lambda path: torch.save(Net(), path),
        lambda path: torch.save({"state_dict": WEIGHTS, "extra": MakesAFolder()}, path),
        lambda path: path.write_bytes(pickle.dumps(MakesAFolder())),
        lambda path: torch.jit.trace(Net(), torch.ones(1, 3, 8, 8)).save(path),
        lambda path: path.write_text("version https://git-lfs", encoding="utf-8"),
    ],
)
def test_nothing_in_a_file_is_executed(save):
    save(Path("file.pt"))
    with pytest.raises(wb.WorkbenchError, match=r"torch\.save\(model\.state_dict\(\), path\)"):
        model(Net(), checkpoint="file.pt")
    assert not Path("executed").exists()


def test_the_users_module_keeps_its_own_weights():
    network = Net()
    before = copy.deepcopy(network.state_dict())
    torch.save(Net(classes=5, seed=9).state_dict(), "file.pt")
    model(network, checkpoint="file.pt")
    torch.testing.assert_close(network.state_dict(), before)


def test_class_names_in_a_checkpoint_decide(shapes):
    torch.save({"model": WEIGHTS, "class_to_idx": {"disc": 0, "square": 1, "cross": 2}}, "named.pt")
    study = study_of(shapes, model(Net(), checkpoint="named.pt"), model(Net(seed=5)))
    assert study.classes == list(CLASSES)
    np.testing.assert_array_equal(study.logits("student"), study.logits("teacher")[:, [2, 0, 1]])


def test_a_saved_model_comes_back_whole_and_damage_is_noticed():
    original = wb.load_model(
        "test_vit",
        pretrained=False,
        size=64,
        mean=0.3,
        std=0.2,
        classes=CLASSES,
        arguments={"num_classes": 3},
    )
    original.save("model.safetensors")
    loaded = wb.load_model("model.safetensors")
    assert_has(loaded, original.network.state_dict())
    assert (loaded.preprocessing, loaded.classes) == (original.preprocessing, CLASSES)

    content = Path("model.safetensors").read_bytes()
    Path("model.safetensors").write_bytes(content[:-8] + b"damaged!")
    with pytest.raises(wb.WorkbenchError, match="damaged"):
        wb.load_model("model.safetensors")
    Path("model.safetensors").write_bytes(
        content.replace(b'format_version\\":1', b'format_version\\":9')
    )
    with pytest.raises(wb.WorkbenchError, match="newer workbench"):
        wb.load_model("model.safetensors")
