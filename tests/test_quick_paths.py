"""Each quick path gives what the plain computation does, and is really taken."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import timm
import tomli_w
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torch.nn import functional

import workbench as wb
from tests.test_cli import in_a_process
from tests.test_full_runs import TORCHRUN
from tests.test_panels import banner, drawn, opened
from tests.toys import (
    PLAIN,
    Net,
    enlivened,
    everything,
    hinted,
    model,
    shape_picture,
    study_of,
    until,
)
from workbench import cache
from workbench.data.decoding import ImageFile
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Sample
from workbench.data.threads import in_threads
from workbench.data.views import Pictures, View, cut_out, reduction_for
from workbench.distill.hints import HINT_METHODS
from workbench.files import without_cache
from workbench.measure import evidence, gradients, head_fitting, tallies
from workbench.measure.batched_gradients import Watcher
from workbench.measure.group_features import GroupFeatures
from workbench.models.anatomy import Anatomy
from workbench.models.classifier import Classifier

# Gradient variance


def by_autograd(network, inputs, labels):
    """Images × parameter tensors of squared norms, and each tensor's variance."""
    network = network.double().requires_grad_(True)
    each = [
        torch.autograd.grad(
            functional.cross_entropy(network(image[None]), label[None]),
            list(network.parameters()),
            materialize_grads=True,
        )
        for image, label in zip(inputs.double(), labels, strict=True)
    ]
    stacked = [torch.stack(one).reshape(len(each), -1) for one in zip(*each, strict=True)]
    squares = torch.stack([one.square().sum(1) for one in stacked], 1)
    return squares.numpy(), np.array([one.var(0).sum().item() for one in stacked])


def assert_exact(network, is_batched=True, size=32):
    inputs = functional.interpolate(torch.randn(5, 3, 8, 8), size, mode="bilinear")
    labels, classifier = torch.arange(5) % 3, Classifier("net", model(network, size=size))
    sizes = []

    def losses(rows):
        sizes.append(len(rows))
        logits = classifier(inputs[rows])
        return {"task": functional.cross_entropy(logits, labels[rows], reduction="sum")}

    found = gradients.statistics(classifier, np.arange(5)[:, None], losses)
    assert (sizes == [5, 1]) == is_batched
    for ours, theirs in zip(
        (found["task squared norms"], found["task variance"]),
        by_autograd(network, inputs, labels),
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=1e-7 * theirs.max())


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("resnet10t", {}),
        ("mobilenetv3_small_050", {}),
        ("convnextv2_atto", {"depths": (1, 1, 1, 1)}),
        ("nf_regnet_b0", {}),
        ("deit_tiny_distilled_patch16_224", {"img_size": 64, "depth": 2}),
        ("eva02_tiny_patch14_224", {"img_size": 64, "depth": 2}),
        ("swin_tiny_patch4_window7_224", {"img_size": 64, "depths": (2, 2, 1, 1), "embed_dim": 24}),
    ],
)
def test_one_backward_pass_gives_every_images_gradient(name, arguments):
    network = enlivened(timm.create_model(name, num_classes=3, **arguments), (3, 64, 64))
    assert_exact(network, size=64)


class Assorted(nn.Module):
    """Shared weights, a second stem, a scalar, an unused layer, and ReLU in place on a view."""

    def __init__(self):
        super().__init__()
        self.stem, self.other = nn.Conv2d(3, 8, 4, 4), nn.Conv2d(3, 8, 1, bias=False)
        self.twice, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.GroupNorm(2, 8)
        self.mix, self.unused, self.head = nn.Linear(8, 8), nn.Linear(2, 2), nn.Linear(8, 3)
        self.gain = nn.Parameter(torch.tensor(0.5))

    def forward(self, images):
        grid = self.stem(images) + functional.conv2d(
            input=images[..., ::4, ::4], weight=self.other.weight
        )
        tokens = self.twice(self.norm(self.twice(grid))).flatten(2).mT
        return self.head(self.mix(tokens).relu_().mean(1) * self.gain.exp())


class SequenceFirst(Assorted):
    """Its ten tokens come first, and pass for two rows of each of five images."""

    def forward(self, images):
        tokens = self.stem(images).flatten(2)[..., :10].permute(2, 0, 1)
        return self.head(self.mix(tokens).tanh().mean(0))


class Multiplying(Assorted):
    def forward(self, images):
        return self.head(self.stem(images).mean((2, 3)) @ self.mix.weight)


@pytest.mark.parametrize(
    ("kind", "is_batched"), [(Assorted, True), (SequenceFirst, False), (Multiplying, False)]
)
def test_what_has_no_rule_or_fools_one_is_done_image_by_image(kind, is_batched):
    torch.manual_seed(0)
    assert_exact(kind().eval(), is_batched)


def test_batches_of_two_sizes_keep_each_images_row(monkeypatch):
    monkeypatch.setattr(tallies, "LARGEST_BATCH", 3)
    monkeypatch.setattr(gradients, "one_by_one", lambda *_: pytest.fail("the loop took over"))
    torch.manual_seed(0)
    assert_exact(Assorted().eval(), is_batched=False)


def test_an_interrupt_leaves_torch_unwatched():
    class Interrupted(Net):
        def features(self, images):
            raise KeyboardInterrupt

    network = Interrupted()
    with pytest.raises(KeyboardInterrupt), Watcher(network, 2).watching():
        network(torch.zeros(2, 3, 8, 8))
    assert not torch.overrides.has_torch_function((torch.zeros(1),))


@given(
    kernel=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    stride=st.tuples(st.sampled_from([1, 2, 9]), st.sampled_from([1, 3, 9])),
    padding=st.tuples(st.integers(0, 2), st.integers(0, 2)),
    dilation=st.integers(1, 2),
    groups=st.sampled_from([1, 1, 4]),
)
def test_any_convolution(kernel, stride, padding, dilation, groups):
    torch.manual_seed(0)
    convolution = nn.Conv2d(48, 64, kernel, stride, padding, dilation, groups)
    layers = nn.Conv2d(3, 48, 1), convolution, nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    assert_exact(nn.Sequential(*layers, nn.Linear(64, 3)).eval(), size=18)


@pytest.mark.parametrize("method", [name for name, one in HINT_METHODS.items() if one.per_image])
def test_a_hints_variance_is_the_same_in_batches(study, method, monkeypatch):
    recipe = hinted(method)
    quick = [study.gradient_variance("student", loss, recipe) for loss in ("soft", "hint")]
    monkeypatch.setattr(tallies.Batched, "finish", lambda _: None)
    monkeypatch.setattr(cache.Cache, "get", lambda *_, **__: None)
    for loss, table in zip(("soft", "hint"), quick, strict=True):
        plain = study.gradient_variance("student", loss, recipe)
        for column in ("variance", "cosine_with_task"):
            np.testing.assert_allclose(table[column], plain[column], rtol=1e-3, atol=1e-6)


# Folding


class Skipping(Net):
    """The first convolution's output is used again, past its norm."""

    def features(self, images):
        raw = self.first[0](images)
        return self.third(self.second(self.first[1](raw).relu() + raw)).mean((2, 3))


@pytest.mark.parametrize(
    ("build", "left"),
    [(Net, 0), (Skipping, 1), (lambda: timm.create_model("tf_mobilenetv3_small_075"), 0)],
)
def test_the_folded_twin_answers_alike_and_is_not_used_where_it_differs(build, left):
    classifier = Classifier("net", model(enlivened(build(), (3, 64, 64)), size=64)).settle()
    twin, inputs = classifier.quick(), torch.randn(3, 3, 64, 64)
    assert sum(isinstance(one, nn.BatchNorm2d) for one in twin.network.modules()) == left
    wanted = classifier(inputs)
    torch.testing.assert_close(twin(inputs), wanted, rtol=0, atol=1e-3 * wanted.abs().max().item())
    folded = [path for path, one in classifier.network.named_modules() if hasattr(one, "groups")][1]
    assert classifier.quick([folded]) is classifier
    with classifier.network.get_submodule(folded).register_forward_hook(print):
        assert classifier.quick() is classifier


# One pass, and none the second time


def test_blocks_and_own_answers_come_with_the_survey_and_a_new_study_runs_nothing(few, monkeypatch):
    network = enlivened(
        timm.create_model("resnet10t", num_classes=3, layers=(2, 2, 1, 1)), (3, 64, 64)
    )
    first = study_of(few, model(network, size=64))
    answers = first.logits("student").argmax(1)
    plain = first.heatmaps("student", everything(first), target=answers, method="hirescam")
    first.logits("teacher")
    again = study_of(few, model(network, size=64))
    monkeypatch.setattr(Classifier, "raw", lambda *_: pytest.fail("a network ran"))
    monkeypatch.setattr(Anatomy, "_watched", lambda *_: pytest.fail("a network ran"))
    assert "layer1.0" in again.layer_similarity(None, "blocks", "blocks")
    # Before a pooled linear head, HiResCAM is Grad-CAM.
    own = again.heatmaps("student", everything(again), target=answers)
    np.testing.assert_allclose(own, plain, atol=1e-5 * plain.max())


@pytest.mark.parametrize(("kind", "most_passes"), [(Net, 1.2), (Multiplying, 2.6)])
@pytest.mark.parametrize("sample_size", [80, 512])
def test_measuring_at_once_shares_the_students_forward(shapes, kind, most_passes, sample_size):
    def measured(at_once):
        with without_cache():
            torch.manual_seed(0)
            study = study_of(shapes, model(kind().eval()), sample_size=sample_size)
            study.evidence.layer("student", None), study.evidence.model("student").quick()
            with patch.object(Classifier, "raw", autospec=True, side_effect=Classifier.raw) as raw:
                if at_once:
                    study.measure()
                    calls = [
                        one.args for one in raw.call_args_list if one.args[0].name == "student"
                    ]
                    assert sum(len(inputs) for _, inputs in calls) <= most_passes * len(
                        study.images
                    )
            variance = study.gradient_variance()["variance"]
            maps = study.heatmaps("student", everything(study))
            return variance, study.layer_similarity(), study.logits("student"), maps

    for ours, plain in zip(measured(True), measured(False), strict=True):
        np.testing.assert_allclose(
            ours, plain, rtol=1e-3, atol=1e-5 * np.abs(np.array(plain)).max()
        )


def test_heatmaps_alone_take_no_cka_and_leave_the_logits(few, monkeypatch):
    first = study_of(few, model(Net(seed=77)))
    monkeypatch.setattr(GroupFeatures, "signatures", lambda *_: pytest.fail("CKA was measured"))
    first.heatmaps("student", everything(first))
    again, plain = study_of(few, model(Net(seed=77))), Net(seed=77)
    monkeypatch.setattr(Classifier, "raw", lambda *_: pytest.fail("a network ran"))
    wanted = plain(again.inputs("student", everything(again))).detach()
    np.testing.assert_allclose(again.logits("student"), wanted, atol=1e-5)


def test_a_module_that_runs_twice_counts_by_its_last_call(shapes):
    pool = nn.MaxPool2d(2)
    layers = nn.Conv2d(3, 4, 3, padding=1), pool, nn.Conv2d(4, 6, 3, padding=1), pool, nn.Identity()
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(384, 3))
    table = study_of(shapes, model(network)).layer_similarity(None, ["third"], ["1", "4"])
    assert table["1"].item() == pytest.approx(table["4"].item())


def test_an_edit_that_changes_only_the_gradient_is_not_served_from_the_cache(shapes):
    class Detached(Net):
        def features(self, images):
            early = self.second(self.first(images))
            return (self.third(early).detach() + early).mean((2, 3))

    class Mended(Net):
        def features(self, images):
            early = self.second(self.first(images))
            return (self.third(early) + early).mean((2, 3))

    Mended.__name__ = "Detached"
    studies = (study_of(shapes, model(kind())) for kind in (Detached, Mended))
    assert [one.evidence.layer("student", None).path for one in studies] == ["second", "third"]


def test_a_run_resumes_with_a_head_that_was_fitted_with_other_rounding(
    shapes, networks, monkeypatch, tmp_path
):
    def refitted(factor):
        monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / str(factor)))
        monkeypatch.setattr(
            head_fitting, "fit_linear", lambda *a: [one * factor for one in fit(*a)]
        )
        return study_of(shapes, model(Net()), model(networks["student"], fit_head=True))

    fit = head_fitting.fit_linear
    run = until(refitted(1).start(wb.Recipe(epochs=400)))
    run.stop()
    with pytest.raises(wb.WorkbenchError, match="other 'weights or preprocessing of teacher'"):
        refitted(2).resume(run.wait())
    (resumed := refitted(1.001).resume(run)).stop()
    assert resumed.wait().state == "stopped"


def test_a_new_study_shows_heatmaps_before_it_is_measured(shapes, monkeypatch):
    study, seen = study_of(shapes, model(Net(seed=41))), []
    dashboard, measure = study.panel("Overview"), evidence.Evidence._survey

    def watched(*arguments):
        seen.append("".join(drawn(dashboard.panels["Overview"])).count("<img"))
        return measure(*arguments)

    monkeypatch.setattr(evidence.Evidence, "_survey", watched)
    monkeypatch.setattr(study, "panel", lambda *_: dashboard)
    panel = opened(study).panels["Overview"]
    assert seen == [12] and banner(panel) == "" and "wb-gallery" not in "".join(drawn(panel))


def counting(seed):
    """A network that notes, for each process, how many images it is given."""
    network = Net(seed=seed, classes=1000)

    def note(module, inputs):
        with Path(f"{os.environ.get('RANK')}.count").open("a", encoding="utf-8") as file:
            print(len(inputs[0]), file=file)

    network.first.register_forward_pre_hook(note)
    return network


def test_two_processes_share_the_measuring_pass(shapes, monkeypatch, tmp_path):
    factory = "tests.test_quick_paths:counting"
    teacher, student = ({"model": factory, "arguments": {"seed": seed}, **PLAIN} for seed in (1, 2))
    study = {"data": {"source": str(shapes)}, "teachers": {"t": teacher}, "student": student}
    Path("study.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "together"))
    command = ("-m", "workbench", "diagnose", "--json", "--study", "study.toml", "--trust", factory)
    result = in_a_process(*TORCHRUN, *command)
    assert result.returncode == 0, result.stderr
    # Of each model: half of the 120 training images, a third of the 42, and some probes.
    assert 2 * 74 <= np.loadtxt("1.count").sum() < 2 * 110

    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "alone"))
    alone = json.loads(wb.load_study("study.toml", trust=factory).diagnose().to_json())["measures"]
    for name in ("overview", "layer_similarity", "heatmap_agreement"):
        for row, values in json.loads(result.stdout)["measures"][name].items():
            assert values == pytest.approx(alone[name][row], abs=2e-3)


# The cache


WRITER = """
import numpy as np
from workbench import cache
cache.DISK_BYTES = 4_000_000
for turn in range(10**9):
    key = turn % 37
    found = cache.Cache().remember(key, lambda: {"values": np.full(50_000, key)})
    assert (found["values"] == key).all()
    if turn == 60:
        print("going", flush=True)
"""


def test_the_cache_outlasts_kernels_that_share_it_and_are_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(folder := tmp_path / "cache"))
    command = [sys.executable, "-c", WRITER]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert [one.stdout.readline().strip() for one in writers] == [b"going"] * 3
    for one in writers:
        assert one.poll() is None
        one.kill()
        one.communicate()
    for key in range(37):
        found = cache.Cache().get(key)
        assert found is None or (found["values"] == key).all()
    (abandoned := folder / f".{'0' * 32}.draft").write_bytes(b"half")
    os.utime(abandoned, (0, time.time() - 2 * cache.DRAFT_SECONDS))
    monkeypatch.setattr(cache, "DISK_BYTES", 4_000_000)
    cache.Cache().put("new", {"values": np.zeros(1)})
    assert not abandoned.exists()
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 4_000_000


# Large photos


@given(count=st.integers(0, 9), threads=st.integers(1, 5))
def test_threads_keep_the_order(count, threads):
    pictures = [SimpleNamespace(size=(1000, 1000), number=number) for number in range(count)]
    with patch.object(torch, "get_num_threads", lambda: threads):
        found = in_threads(lambda one, other: (one.number, other), pictures, range(count))
    assert found == [(number, number) for number in range(count)]


@pytest.mark.parametrize(("suffix", "orientation"), [("jpg", 1), ("jpg", 6), ("png", 1)])
def test_a_large_photo_is_decoded_small_and_gives_the_same_view(suffix, orientation):
    exif, file = Image.Exif(), ImageFile(Path(f"large.{suffix}"))
    exif[0x0112] = orientation
    shape_picture("disc", 0, (1603, 1205))[0].save(file.path, exif=exif, quality=95)
    whole, own = file.picture(), Preprocessing(size=32)
    sample, view = (
        Sample("large", "disc", file, "digest", whole.size),
        View((0.1, 0.2, 0.9, 0.9), False),
    )
    assert reduction_for(sample, view, own) in (8, 16)
    assert max(file.picture(16).size) == 101
    (quick,) = cut_out([sample], [view], own, Pictures(0))
    assert np.abs(np.asarray(quick, float) - np.asarray(own.cut(whole, view.box))).mean() < 1.5
