"""The command and study files."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch

import workbench as wb
from tests.toys import Net, model, study_of, write_shapes
from workbench import lab
from workbench.study_file import DataEntry, ModelEntry


def in_a_process(*arguments, **env):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | env,
        check=False,
    )


def test_help_imports_nothing_heavy():
    result = in_a_process("-X", "importtime", "-m", "workbench", "--help")
    assert "diagnose" in result.stdout
    assert not {"torch", "pandas", "numpy"} & {
        line.split("|")[-1].strip() for line in result.stderr.splitlines()
    }


def test_json_holds_the_studys_measures(command, few):
    for seed, name in enumerate(("a.pt", "b.pt")):
        torch.manual_seed(seed)
        torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), name)
    printed = command(
        "diagnose",
        "--json",
        "--data",
        few,
        "--teacher",
        "test_resnet=a.pt",
        "--teacher",
        "test_resnet=b.pt",
        "--student",
        "test_resnet=b.pt",
    )
    measures = json.loads(printed, parse_constant=pytest.fail)["measures"]
    a, b = (wb.load_model("test_resnet", checkpoint=name) for name in ("a.pt", "b.pt"))
    study = wb.Study(few, [a, b], b)
    assert measures["purity"] == study.purity().to_dict("index")
    assert (
        measures["js_divergence"]["test_resnet"]["test_resnet (2)"]
        == study.divergence().iloc[0, 1]
        > 0
    )
    assert measures["layer_similarity"] == study.layer_similarity().to_dict("index")
    assert (
        measures["student_gradient_variance"]["fc"]["variance"]
        == study.gradient_variance().loc["fc", "variance"]
    )


STUDY = """
[data]
train = 'data\\train'
val = "data/val"
domains = { night = "data/night" }

[teachers."老师"]
model = "tests.toys:Net"
arguments = { width = 12 }
checkpoint = "big.pt"
size = 32
mean = 0.5
std = [0.25, 0.25, 0.25]

[student]
model = "test_resnet"
pretrained = false
size = [32, 48]
"""


@pytest.fixture
def study_file(tmp_path, networks):
    for seed, split in enumerate(("train", "val", "night")):
        write_shapes(tmp_path / "project/data" / split, 4, 100 * seed)
    torch.save(networks["big"].state_dict(), tmp_path / "project/big.pt")
    (tmp_path / "project/study.toml").write_text(STUDY, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "project/study.toml"


def test_a_study_file_has_paths_from_its_own_folder(study_file, networks, command):
    study = wb.load_study(study_file, trust=["tests.toys:Net"])
    assert (
        study.logits("老师")
        == study_of(study_file.parent / "data/val", model(networks["big"])).logits("student")
    ).all()
    assert "night" in study.by_set().index
    assert "The teacher '老师'" in command(
        "diagnose", "--study", study_file, "--trust", "tests.toys:Net"
    )


def test_code_is_never_imported_because_a_file_names_it(study_file, command):
    (study_file.parent / "sneaky.py").write_text("open('imported', 'w')", encoding="utf-8")
    study_file.write_text(STUDY.replace("tests.toys", "sneaky"), encoding="utf-8")
    assert "--trust sneaky:Net" in command("diagnose", "--study", study_file)
    assert not Path("imported").exists()


def test_a_study_file_can_state_what_the_loaders_can():
    assert set(inspect.signature(wb.load_model).parameters) - {"source"} <= set(
        ModelEntry.model_fields
    )
    # mean and std describe a dataset of tensors, which a file can't hold.
    assert set(inspect.signature(wb.load_data).parameters) - {"mean", "std"} <= set(
        DataEntry.model_fields
    )


def test_a_factory_on_the_command_line(command, few):
    source = """
import workbench as wb
from tests.toys import Net

def build():
    print("building")
    return wb.load_model(Net(), size=32, mean=0.5, std=0.25)
"""
    Path("my_networks.py").write_text(source, encoding="utf-8")
    torch.save(Net(seed=4).state_dict(), "mine.pt")
    printed = command(
        "diagnose",
        "--json",
        "--data",
        few,
        "--teacher",
        "my_networks:build",
        "--student",
        "my_networks:build=mine.pt",
    )
    assert (
        json.loads(printed)["measures"]["purity"]["student"]
        == study_of(few, model(Net(seed=4))).purity().loc["student"].to_dict()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("checkpoint", "checkpiont"), "checkpiont: there is no such setting"),
        (STUDY.replace("'data\\train'", '"C:\\Users"'), "single quotes"),
        ("format_version = 2\n" + STUDY, "newer workbench"),
        (STUDY.split("[student]")[0], "student: Field required"),
    ],
)
def test_a_faulty_study_file(study_file, command, text, message):
    study_file.write_text(text, encoding="utf-8")
    assert message in command("diagnose", "--study", study_file)


def test_incomplete_arguments(command):
    assert "add --teacher and --student" in command("diagnose", "--data", ".")
    assert "no file or folder" in command(
        "lab", "--data", "nowhere", "--teacher", "a", "--student", "b"
    )


def test_no_network_is_one_sentence_and_a_failing_exit(few, tmp_path):
    result = in_a_process(
        "-m", "workbench", "diagnose", "--data", few,
        "--teacher", "resnet18", "--student", "resnet18",
        HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1",
    )  # fmt: skip
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: resnet18 can't be loaded")
    assert "connect to the internet or give checkpoint=" in result.stderr


def test_lab_never_overwrites_the_users_edits(command, monkeypatch, few):
    served = []
    monkeypatch.setattr(lab, "serve", lambda notebook, *_: served.append(notebook))
    own = ("--data", few, "--teacher", "resnet18", "--student")
    for arguments in ((), (*own, "resnet18")):
        command("lab", *arguments)
        served[-1].write_text("edited", encoding="utf-8")
        command("lab", *arguments)
        assert served[-1].read_text(encoding="utf-8") == "edited"
    command("lab", *own, "resnet34")
    assert [path.name for path in served[1::2] + served[-1:]] == [
        "01-start-here.ipynb",
        f"{few.name}.ipynb",
        f"{few.name}-2.ipynb",
    ]
    assert "resnet34" in served[-1].with_suffix(".toml").read_text(encoding="utf-8")
