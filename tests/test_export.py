"""ONNX and safetensors, latency, int8 and hardware profiles."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image
from torch import nn

import workbench as wb
from tests.toys import CLASSES, Net, enlivened, everything, hinted, labels_of, model, study_of
from workbench.distill import tradeoff
from workbench.export import graph, latency
from workbench.export.runtime import onnxruntime


def run_onnx(path, inputs):
    return onnxruntime().InferenceSession(str(path)).run(["logits"], {"images": inputs.numpy()})[0]


def metadata(path):
    return {one.key: one.value for one in onnx.load(path).metadata_props}


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    monkeypatch.setattr(latency, "MOST", latency.FEWEST)


@pytest.mark.parametrize(
    ("name", "layer", "arguments"),
    [("resnet10t", "layer2", {}), ("vit_tiny_patch16_224", "blocks.0", {"depth": 2})],
)
def test_a_hinted_student_ships_alone_and_answers_as_in_pytorch(shapes, name, layer, arguments):
    student = wb.load_model(name, pretrained=False, size=32, crop_pct=0.9, arguments=arguments)
    study = study_of(shapes, student)
    run = study.distill(hinted("fitnet", "second", layer, epochs=1))
    written = run.export("out/student.onnx")
    assert sorted(path.suffix for path in Path("out").iterdir()) == [".onnx", ".safetensors"]
    assert (written.match.images, written.match.agreement) == (42, 1)

    # From here on, nothing of the workbench is needed.
    os.chdir("out")
    network = eval(written.loading, {"timm": timm}).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    inputs = torch.stack([transform(Image.open(shapes / path)) for path in study.images["path"]])
    wanted = study.with_student(run.student).logits("student")
    np.testing.assert_allclose(network(inputs).detach(), wanted, atol=1e-3)
    for count in (1, 5):
        np.testing.assert_allclose(
            run_onnx(written.path, inputs[:count]), wanted[:count], atol=1e-3
        )

    stored = metadata(written.path)
    assert json.loads(stored["classes"]) == list(CLASSES)
    assert json.loads(stored["preprocessing"])["crop_pct"] == 0.9
    weights = sum(np.prod(one.dims) for one in onnx.load(written.path).graph.initializer)
    assert weights <= sum(one.numel() for one in network.parameters())  # so no projector


class Odd(Net):
    """Probabilities in a dict, from an input that it changes in place."""

    def forward(self, images):
        return {"logits": super().forward(images.mul_(2)).softmax(1)}


@pytest.mark.parametrize("exporter", graph.EXPORTERS)
def test_either_exporter_gives_the_studys_classes_and_no_path(shapes, monkeypatch, exporter):
    monkeypatch.setattr(graph, "EXPORTERS", [exporter])
    odd = model(enlivened(Odd(classes=4), (3, 32, 32)), classes=["square", "x", "cross", "disc"])
    study = study_of(shapes, odd)
    written = study.export("odd.onnx")
    found = run_onnx(written.path, study.inputs("student", everything(study)))
    np.testing.assert_allclose(found, study.logits("student"), atol=1e-4)
    for folder in (Path(__file__).parent, Path(torch.__file__).parent):
        assert str(folder).encode() not in written.path.read_bytes()


class Branching(Net):
    def forward(self, images):
        return super().forward(images) * (1 if images.mean().item() > -0.5 else -1)


def test_a_mismatch_fails_loudly_and_writes_nothing(shapes):
    study = study_of(shapes, model(Branching()))
    with pytest.raises(wb.WorkbenchError, match=r"faithfully .* off by up to \d+"):
        study.export("wrong.onnx")
    assert not any(Path().iterdir())


def test_only_an_earlier_export_is_replaced(study, networks):
    first = study.export("student.onnx")
    second = study.with_student(model(networks["other"])).export("student.onnx")
    assert first.sha256 != second.sha256
    assert wb.load_model(Net(8), checkpoint="student.safetensors").classes == CLASSES
    for mine, name in (("mine.safetensors", "mine.onnx"), ("theirs.onnx", "theirs.onnx")):
        Path(mine).write_bytes(b"precious")
        with pytest.raises(wb.WorkbenchError, match=f"'{mine}' already exists"):
            study.export(name)
        assert Path(mine).read_bytes() == b"precious"
    with pytest.raises(wb.WorkbenchError, match=r"ending in \.onnx"):
        study.export("student.pt")


def test_a_run_exports_from_the_command_line_and_needs_images(shapes, command):
    student = wb.load_model("resnet10t", pretrained=False, size=32)
    run = study_of(shapes, student).distill(wb.Recipe(epochs=1))
    assert "give --data for 'shapes'" in command("export", run.path, "a.onnx")
    assert "100.0% of 42 images" in command("export", run.path.name, "a.onnx", "--data", shapes)
    with pytest.raises(wb.WorkbenchError, match="give data="):
        wb.load_run(run.path).export("b.onnx")
    assert run.control.export("b.onnx").sha256 != run.export("a.onnx").sha256


def test_onnx_runtime_is_told_to_report_nothing(tmp_path):
    script = "from workbench.export.runtime import onnxruntime; onnxruntime()"
    (home := tmp_path / "home").mkdir()
    env = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_", "CI"))}
    subprocess.run([sys.executable, "-c", script], env=env | {"HOME": str(home)}, check=True)
    assert [path for path in home.rglob("*") if "onnxruntime" in path.name] == []


def test_int8_is_scored_as_the_exported_file_scores(study, networks):
    study = study.with_student(model(networks["big"]))
    table, written = study.quantised(), study.export("small.onnx", int8=True)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(written.path).graph.node}
    options = onnxruntime().SessionOptions()
    options.graph_optimization_level = onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
    plain = onnxruntime().InferenceSession(written.path, options)
    logits = plain.run(None, {"images": study.inputs("student", everything(study)).numpy()})[0]
    right = logits.argmax(1) == labels_of(study).numpy()
    assert table.loc["int8", "accuracy"] == pytest.approx(right.mean(), abs=1 / 42)
    assert table.loc["int8", "change"] == pytest.approx(table["accuracy"].diff().iloc[1])
    assert table.loc["int8", "megabytes"] < 0.6 * table.loc["float32", "megabytes"]


def test_an_int8_file_that_has_lost_its_answers_is_refused(study, networks):
    """One huge, unused channel stretches the range that the others must share."""
    network = copy.deepcopy(networks["big"])
    network.first[1].bias.data[0], network.second[0].weight.data[:, 0] = 1e4, 0
    with pytest.raises(wb.WorkbenchError, match="keeps only"):
        study.with_student(model(network)).export("small.onnx", int8=True)
    assert not any(Path().iterdir())


def test_percentiles_leave_out_the_warm_up(monkeypatch):
    durations = [9.0] * latency.WARM_UP + [step / 1000 for step in range(1, 41)]
    clock = iter([tick for seconds in durations for tick in (0, seconds)])
    monkeypatch.setattr(latency, "perf_counter", lambda: next(clock))
    assert latency._percentiles(str, ["image"]) == pytest.approx([20.5, 38.05])


def test_a_devices_latency_holds_for_the_build_and_is_kept(study, shapes, networks):
    run = study.distill(wb.Recipe(epochs=1))
    wider = study.with_student(model(Net(6))).distill(wb.Recipe(epochs=1))
    study.note_latency(run.path.name, " Pi 5 ", 12.5)
    table = study.with_student(model(networks["student"])).tradeoff()
    assert table["Pi 5 (ms)"].dropna().to_dict() == {"student": 12.5, run.path.name: 12.5}
    assert table.loc[run.path.name, "accuracy"] == run.accuracy
    assert table["median_ms"].isna().to_dict() == {
        one: one == wider.path.name for one in table.index
    }
    assert study.plot.tradeoff("Pi 5").data[0].x == (12.5,)
    costs = study.deployment()
    assert costs.loc["big", "parameters"] == sum(p.numel() for p in networks["big"].parameters())
    assert (costs["median_ms"] <= costs["p95_ms"]).all()
    with pytest.raises(wb.WorkbenchError, match="above zero"):
        study.note_latency("student", "Pi 5", -1)
    study.note_latency("student", "Pi 5", None)
    assert "Pi 5 (ms)" not in study.tradeoff()


def test_no_network_is_exported_or_rebuilt_twice(study, monkeypatch):
    study.with_student(model(Net(6))).distill(wb.Recipe(epochs=1))
    exporter, rebuilt = Mock(wraps=graph.EXPORTERS[0]), Mock(wraps=tradeoff._rebuilt)
    monkeypatch.setattr(graph, "EXPORTERS", [exporter])
    monkeypatch.setattr(tradeoff, "_rebuilt", rebuilt)
    assert study.tradeoff().equals(study.tradeoff())
    study.quantised()
    assert (exporter.call_count, rebuilt.call_count) == (len(study.evidence.models), 1)


def test_a_stride_makes_another_build(study, networks):
    dense = copy.deepcopy(networks["student"])
    dense.first[0].stride = (1, 1)
    study.note_latency("student", "Pi 5", 12.5)
    assert "Pi 5 (ms)" not in study.with_student(model(dense)).tradeoff()


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 7, 2)
        self.body = nn.Sequential(nn.Conv2d(16, 20, 3), nn.GELU(), nn.Conv2d(20, 32, (1, 3)))
        self.head = nn.Linear(32, 3)
        self.unused = nn.Conv2d(5, 5, 9)

    def forward(self, images):
        return self.head(self.body(nn.functional.silu(self.stem(images))).mean((2, 3)))


def test_the_layers_that_break_a_profile(shapes):
    study = study_of(shapes, model(Awkward()))
    assert study.hardware_breaches().values.tolist() == [
        ["forward", "operator", "SiLU", "ReLU"],
        ["stem", "kernel", "7×7", "sides of 1 or 3 or 5"],
        ["body.0", "channels", "20 channels", "32 channels"],
        ["body.0", "operator", "3×3", "1×3 and 3×1"],
        ["body.1", "operator", "GELU", "ReLU"],
    ]
    lenient = wb.Hardware(channel_multiple=4, kernel_sizes=[], costly={"1x3": "1x1"})
    assert study.hardware_breaches(lenient)["layer"].tolist() == ["body.2"]
    with pytest.raises(wb.WorkbenchError, match="channel_multiple"):
        wb.Hardware(channel_multiple=0)
