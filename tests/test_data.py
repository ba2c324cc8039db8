"""Folders, manifests, splits and copies."""

import shutil
import struct
import unicodedata
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

import workbench as wb
from tests.toys import CLASSES, Net, model, real_photos, shape_picture, study_of, write_shapes
from workbench.data import loading
from workbench.data.samples import Data, Sample
from workbench.data.splits import with_validation


def contents(data):
    return {
        split: sorted((one.label or "", one.digest, one.group) for one in part)
        for split, part in data.parts().items()
    }


def carved(data, seed=0):
    return with_validation(data, models_are_trained=False, seed=seed)


def test_litter_is_never_a_class_or_an_image(shapes, tmp_path):
    messy = shutil.copytree(shapes, tmp_path / "messy")
    picture = (messy / "val/disc/0.png").read_bytes()
    for name in (
        "train/.ipynb_checkpoints/a.png",
        "__MACOSX/train/disc/a.png",
        "train/disc/._0.png",
        "train/disc/Thumbs.db",
        "train/LICENSE.txt",
        "train/notes/read.me",
    ):
        (messy / name).parent.mkdir(parents=True, exist_ok=True)
        (messy / name).write_bytes(picture)
    data = wb.load_data(messy)
    assert (data.classes, data.skipped) == (CLASSES, {})
    assert contents(data) == contents(wb.load_data(shapes))


@pytest.mark.parametrize("validation", ["valid", "Validation", "VAL"])
def test_spellings_of_splits_and_suffixes(shapes, tmp_path, validation):
    for old, new in (("train", "Train"), ("val", validation), ("test", "Test")):
        shutil.copytree(shapes / old, tmp_path / "data" / new)
    for path in tmp_path.glob("data/*/disc/*.png"):
        path.rename(path.with_suffix(".JPG"))
    assert contents(wb.load_data(tmp_path / "data")) == contents(wb.load_data(shapes))


def test_a_class_called_train_is_a_class(tmp_path):
    assert wb.load_data(write_shapes(tmp_path, 2, names=("bus", "car", "train"))).classes == (
        "bus",
        "car",
        "train",
    )


def test_accents_stored_by_macos_are_the_same_class(tmp_path):
    write_shapes(tmp_path / "train", 2, names=("café", "猫"))
    write_shapes(tmp_path / "val", 2, 50, names=(unicodedata.normalize("NFD", "café"), "猫"))
    assert wb.load_data(tmp_path).classes == ("café", "猫")


def test_labels_go_by_name_when_validation_lacks_a_class(shapes, networks, tmp_path):
    partial = shutil.copytree(shapes, tmp_path / "partial")
    shutil.rmtree(partial / "val" / "cross")
    whole, part = (
        study_of(folder, model(networks["big"])).class_gap()["student"]
        for folder in (shapes, partial)
    )
    assert part.to_dict() == whole.drop("cross").to_dict()


def huge_png(side):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


def test_unreadable_files_are_skipped_counted_and_named(tmp_path):
    folder = write_shapes(tmp_path / "data", 3)
    shape_picture("disc", 9, (400, 300))[0].save(folder / "disc/cut.jpg")
    whole = (folder / "disc/cut.jpg").read_bytes()
    broken = {
        "disc/cut.jpg": whole[: len(whole) // 2],
        "disc/empty.png": b"",
        "disc/huge.png": huge_png(40_000),
        "stray.jpg": whole,
    }
    for name, content in broken.items():
        (folder / name).write_bytes(content)
    study = study_of(folder, model(Net()))
    assert len(study.images) == 9
    assert set(study.skipped) == set(broken)
    assert "truncated" in study.skipped["disc/cut.jpg"]
    assert "178 megapixels" in study.skipped["disc/huge.png"]
    for shown in (study.plot.context().html, repr(study.diagnose()), study.diagnose().to_json()):
        assert "disc/cut.jpg" in shown


def test_sources_that_cannot_be_studied(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    one = write_shapes(tmp_path / "one", 3, names=("disc",))
    for source, message in [
        (tmp_path / "absent", "no file or folder"),
        (tmp_path / "empty", "holds no images"),
        (one / "disc", "not in class folders"),
        (one, "only the class 'disc'"),
        (42, "can't be read as data"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            study_of(source, model(Net()))
    monkeypatch.setattr(loading, "MOST_CLASSES", 2)
    monkeypatch.setattr(loading, "inspect", lambda *_: pytest.fail("read the images first"))
    with pytest.raises(wb.WorkbenchError, match="3 classes and the limit is 2"):
        wb.load_data(write_shapes(tmp_path / "many", 1))


def test_masks_must_match_their_images(tmp_path):
    folder = write_shapes(tmp_path / "data", 2, masks=tmp_path / "masks")
    original = Image.open(tmp_path / "masks/cross/0.png").copy()
    original.point(lambda value: value // 255).save(tmp_path / "masks/cross/0.png")
    assert (
        wb.load_data(folder, masks=tmp_path / "masks").unsplit[0].source.mask().tobytes()
        == original.tobytes()
    )
    original.resize((10, 40)).save(tmp_path / "masks/cross/0.png")
    with pytest.raises(wb.WorkbenchError, match="proportions"):
        wb.load_data(folder, masks=tmp_path / "masks")


# Manifests

LABELS = ("NA", "007", "a, b")


@pytest.fixture
def rows(tmp_path):
    write_shapes(tmp_path / "images", 2)
    return [
        [f"images/{kind}/{number}.png", label, split, f"0{number}"]
        for kind, label in zip(CLASSES, LABELS, strict=True)
        for number, split in enumerate(("train", "val"))
    ]


def table(rows, separator=",", header=("path", "label", "split", "group")):
    return "".join(
        separator.join(f'"{cell}"' if separator in cell else cell for cell in row) + "\n"
        for row in (header, *rows)
    )


def read(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return wb.load_data(tmp_path / "list.csv")


FORMS = {
    "semicolons": lambda rows: table(rows, ";"),
    "tabs": lambda rows: table(rows, "\t"),
    "a BOM and CRLF": lambda rows: "\ufeff" + table(rows).replace("\n", "\r\n"),
    "empty rows": lambda rows: table(rows).replace("\n", "\n\n,,,\n"),
    "a title": lambda rows: 'Our "shapes, exported Monday\n\n' + table(rows),
    "Excel's sep line": lambda rows: "sep=;\n" + table(rows, ";"),
    "capitals and spaces": lambda rows: table(
        rows, header=("Path", " Label ", "SPLIT", "Group")
    ).replace(",val", ", Valid "),
    "backslashes": lambda rows: table(rows).replace("/", "\\"),
    "an index column": lambda rows: table(
        [[str(n), *row] for n, row in enumerate(rows)],
        header=("", "path", "label", "split", "group"),
    ),
    "another order": lambda rows: table(
        [row[::-1] for row in rows[::-1]], header=("group", "split", "label", "path")
    ),
    "two files joined": lambda rows: table(rows[:3]) + table(rows[3:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_manifest_as_people_save_it(tmp_path, rows, form):
    clean, found = read(tmp_path, table(rows)), read(tmp_path, FORMS[form](rows))
    assert found.classes == tuple(sorted(LABELS))
    assert {sample.group for sample in found.val} == {"01"}
    assert (contents(found), found.skipped) == (contents(clean), {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,class\nimages/disc/0.png,a\n", "no header with the columns 'path' and 'label'"),
        ("path,label\n", "no rows"),
        ("path,label\nimages/disc/0.png,café\n".encode("cp1252"), "not UTF-8"),
        ("Title\npath,label,split\n\nimages/disc/0.png,a,holdout\n", "Line 4 .* 'holdout'"),
        ("path,label,split\nimages/disc/0.png,,val\n", "Line 2 .* no label"),
        ("path,label\nimages/disc/0.png,a\nimages/disc/0.png,b\n", "Line 3 .* again"),
        ("path,label\nimages/disc/0.png,a,b\n", "put quotes around"),
        ("path,label\nimages/disc/0.png,rose\nimages/disc/1.png,Rose\n", "only in case"),
        ("path,label\nelsewhere/0.png,a\n", "the file is missing"),
    ],
)
def test_an_unclear_manifest_is_refused_with_the_cause(tmp_path, rows, text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        read(tmp_path, text)


def test_manifest_masks_unlabelled_rows_and_missing_files(tmp_path):
    write_shapes(tmp_path / "images", 2, masks=tmp_path / "masks")
    data = read(
        tmp_path,
        "path,label,mask\nimages/disc/0.png,a,masks/disc/0.png\nimages/cross/0.png,b,\nimages/disc/1.png,,\ngone.png,b,\n",
    )
    assert [sample.source.mask() is not None for sample in data.unsplit] == [True, False]
    assert [(sample.name, sample.label) for sample in data.train] == [("images/disc/1.png", None)]
    assert data.skipped == {"gone.png": "the file is missing"}


# Splits


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 40)), min_size=30, max_size=90),
    st.integers(0, 5),
)
def test_a_carved_split_keeps_groups_whole_and_ignores_the_order_of_files(images, seed):
    samples = [
        Sample(str(n), label, None, f"{n:x}", (1, 1), group=f"{label}{group + n % 3 * 100}")
        for n, (label, group) in enumerate(images)
    ]
    data, backwards = (
        carved(Data("d", tuple("abc"), unsplit=tuple(order)), seed)
        for order in (samples, samples[::-1])
    )
    assert set(data.val) == set(backwards.val)
    assert set(data.val) | set(data.train) == set(samples)
    assert not {one.group for one in data.val} & {one.group for one in data.train}
    assert {one.label for one in data.train} == {label for label, _ in images}


def test_a_fifth_of_each_class_is_carved_and_the_seed_decides_which(tmp_path):
    data = wb.load_data(write_shapes(tmp_path, 20))
    assert [sample.label for sample in carved(data).val] == [
        name for name in CLASSES for _ in range(4)
    ]
    assert carved(data).val == carved(data).val != carved(data, seed=1).val


def test_near_copies_of_real_photos_stay_together_and_are_reported_when_split(tmp_path):
    for name in ("daisy", "roses"):
        (tmp_path / "train" / name).mkdir(parents=True)
        for number, path in enumerate(sorted((real_photos("flowers") / name).iterdir())[:15]):
            photo = Image.open(path)
            photo.save(tmp_path / "train" / name / f"{number}.png")
            copy = ImageEnhance.Brightness(
                photo.resize((photo.width // 2, photo.height // 2))
            ).enhance(0.9)
            copy.save(tmp_path / "train" / name / f"{number}.jpg", quality=60)
    data = carved(wb.load_data(tmp_path))
    stems = [{sample.name.rsplit(".")[0] for sample in part} for part in (data.train, data.val)]
    assert len(data.val) == 12
    assert not stems[0] & stems[1]
    assert not any("near copy" in note for note in data.notes)

    (tmp_path / "val/roses").mkdir(parents=True)
    (tmp_path / "train/roses/3.jpg").rename(tmp_path / "val/roses/3.jpg")
    assert (
        "near copy in training, which flatters accuracy: 'val/roses/3.jpg'"
        in carved(wb.load_data(tmp_path)).notes[0]
    )


def test_an_unsplit_source_is_all_validation_for_trained_models(shapes):
    study = study_of(shapes / "val", model(Net()))
    assert len(study.images) == 42
    assert "all 42 images are validation" in " ".join(study.notes["the data"])
    with pytest.raises(wb.WorkbenchError, match="no training images"):
        study.distill()


def test_splits_from_separate_sources(shapes):
    held = wb.load_data(shapes / "test", split="val")
    assert list(held.parts()) == ["val"]
    data = wb.load_data({"train": shapes / "train", "val": held}, unlabelled=shapes / "val")
    assert (len(data.train), sum(sample.label is None for sample in data.train), len(data.val)) == (
        162,
        42,
        30,
    )
