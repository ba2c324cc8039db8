import numpy as np
import pytest
import torch
from torch import nn

from tests.toys import Net, model, shape_picture, study_of, write_shapes
from workbench import cache, files
from workbench.measure import evidence


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_second_study_does_not_measure_again(shapes, monkeypatch):
    first = study_of(shapes, model(Net())).layer_similarity()
    monkeypatch.setattr(evidence, "survey", lambda *_: pytest.fail("measured again"))
    assert study_of(shapes, model(Net())).layer_similarity().equals(first)


def test_a_study_is_a_snapshot_and_a_new_one_sees_new_weights(shapes):
    network = Net()
    loaded = model(network)
    old = study_of(shapes, loaded)
    expected = network(old.inputs("student", [0])).detach().numpy()
    with torch.no_grad():
        network.head.bias += torch.tensor([1.0, 0, 0])
    np.testing.assert_allclose(old.logits("student")[:1], expected, atol=1e-5)
    np.testing.assert_allclose(
        study_of(shapes, loaded).logits("student")[:1], np.add(expected, [1, 0, 0]), atol=1e-5
    )


def test_edited_code_with_the_same_weights_is_measured_again(shapes):
    edited = Net()
    before = study_of(shapes, model(edited)).logits("student")
    edited.features = lambda images: (
        nn.functional.avg_pool2d(images, 32).flatten(1)[:, :1].expand(-1, 16)
    )
    assert not np.allclose(study_of(shapes, model(edited)).logits("student"), before)


def test_a_replaced_image_is_measured_again(tmp_path):
    data = write_shapes(tmp_path / "data", 3)
    before = study_of(data, model(Net())).logits("student")
    shape_picture("disc", 77)[0].save(data / "cross" / "0.png")
    changed = ~np.isclose(study_of(data, model(Net())).logits("student"), before, atol=1e-6).all(1)
    assert changed.tolist() == [True] + [False] * 8


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: old[: len(old) // 2],
        lambda old: b"",
        lambda old: old[:300] + bytes(40) + old[340:],
    ],
)
def test_damaged_entries_are_computed_again(shapes, folder, damage):
    before = study_of(shapes, model(Net())).logits("student")
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(study_of(shapes, model(Net())).logits("student"), before)


def test_the_cache_is_bounded_and_removes_only_its_own_files(folder, monkeypatch):
    monkeypatch.setattr(cache, "DISK_BYTES", 30_000)
    folder.mkdir()
    (folder / "mine.npz").write_bytes(bytes(50_000))
    for key in range(10):
        cache.Cache().put(key, {"values": np.zeros(1000)})
    assert len(list(folder.iterdir())) == 4
    assert (folder / "mine.npz").exists()


def test_a_cache_that_cannot_be_written_only_costs_time(shapes, folder):
    folder.write_text("a file is in the way", encoding="utf-8")
    assert study_of(shapes, model(Net())).logits("student").shape == (42, 3)


def test_replacing_a_file_waits_for_a_reader_as_on_windows(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], files.Path.replace

    def busy(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(files.Path, "replace", busy)
    files.write_atomically(tmp_path / "out" / "file", b"new")
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == [b"new"]
