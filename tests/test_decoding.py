"""Pictures as a viewer shows them, and inputs as the model's own library makes them."""

import base64
import io
import re

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torch import nn
from torchvision import transforms
from torchvision.transforms import v2

import workbench as wb
from tests.toys import Net, model, real_photos, shape_picture, study_of
from workbench.data.decoding import ImageFile
from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Sample
from workbench.data.transforms import describe
from workbench.data.views import training_view, viewed


def decoded(path):
    return np.asarray(ImageFile(path).picture()).astype(float)


def test_every_exif_orientation_gives_the_upright_landscape():
    folder = real_photos("formats/exif")
    upright = decoded(folder / "Landscape_1.jpg")
    for path in folder.glob("*.jpg"):
        assert np.abs(decoded(path) - upright).mean() < 6
    sizes = {
        sample.size for sample in wb.load_data(folder.parent).unsplit if sample.label == "exif"
    }
    assert sizes == {upright.shape[1::-1]}


def test_every_kind_of_png_equals_opencvs_reading_laid_on_white():
    import cv2

    paths = sorted(real_photos("formats/pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        raw = np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
        values = raw / np.iinfo(raw.dtype).max
        colour, alpha = (
            (values[..., 2::-1], values[..., 3:])
            if values.shape[2] == 4
            else (values[..., ::-1], 1)
        )
        expected, found = 255 * (colour * alpha + 1 - alpha), decoded(path)
        if path.name in ("tbbn0g04.png", "tbwn0g16.png"):  # OpenCV ignores a transparent grey
            assert found[0, 0].tolist() == [255] * 3
            expected = np.where(raw == raw[0, 0], 255, expected)
        assert np.abs(found - expected).max() <= 2, path.name


def test_mixed_formats():
    import cv2

    folder = real_photos("formats/mixed")
    for path in folder.glob("hopper.*"):
        assert np.abs(decoded(path) - decoded(folder / "hopper.png")).mean() < 9, path.name
    for name in (
        "16bit.cropped.tif",
        "16bit.deflate.tif",
        "tiff_16bit_RGB.tiff",
        "pil_sample_cmyk.jpg",
    ):
        raw = np.atleast_3d(cv2.imread(str(folder / name), cv2.IMREAD_UNCHANGED))[..., :3]
        assert (
            np.abs(decoded(folder / name) - raw[..., ::-1] / np.iinfo(raw.dtype).max * 255).max()
            <= 2
        ), name
    assert wb.load_data(folder.parent).skipped == {}


sides = st.integers(20, 150)


@given(
    st.tuples(sides, sides),
    st.sampled_from([(32, 32), (24, 40), (33, 33)]),
    st.sampled_from([1.0, 0.95, 0.875]),
    st.sampled_from(["center", "squash", "border"]),
    st.sampled_from(["bilinear", "bicubic"]),
)
def test_inputs_equal_timms_to_the_pixel(photo, size, crop_pct, crop_mode, interpolation):
    picture = shape_picture("disc", 0, photo)[0]
    settings = {
        "crop_pct": crop_pct,
        "crop_mode": crop_mode,
        "interpolation": interpolation,
        "mean": (0.4, 0.5, 0.6),
        "std": (0.2, 0.3, 0.4),
    }
    expected = timm.data.create_transform((3, *size), **settings)(picture)
    torch.testing.assert_close(Preprocessing(size=size, **settings)([picture])[0], expected)


def test_a_thin_strip_is_cropped_without_being_blown_up():
    strip = Image.new("RGB", (200_000, 2), "red")
    assert Preprocessing(size=224)([strip]).mean((0, 2, 3)).tolist() == [1, 0, 0]


@given(st.tuples(sides, sides), st.integers(0, 99), st.sampled_from(["center", "squash", "border"]))
def test_in_training_both_models_see_one_crop(photo, epoch, crop_mode):
    picture = shape_picture("disc", 0, photo)[0]
    sample = Sample("a", "disc", None, "digest", photo)
    student, teacher = (
        Preprocessing(size=32, crop_mode=crop_mode, crop_pct=0.9),
        Preprocessing(size=128, channels="bgr"),
    )
    view = training_view(sample, student, 0, epoch, 0.3, True)
    assert (
        view
        == training_view(sample, student, 0, epoch, 0.3, True)
        != training_view(sample, student, 0, epoch + 1, 0.3, True)
    )
    small, large = (viewed([picture], [view], one) for one in (student, teacher))
    assert (small - nn.functional.avg_pool2d(large.flip(1), 4)).abs().mean() < 0.04


NORMALISE = transforms.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))
TRANSFORMS = {
    "crop": (
        [transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor(), NORMALISE],
        {"crop_mode": "center", "mean": (0.4, 0.5, 0.6)},
    ),
    "squash": (
        [transforms.Resize((24, 40), Image.BICUBIC), transforms.ToTensor()],
        {"crop_mode": "squash", "size": (24, 40), "interpolation": "bicubic"},
    ),
    "pad": (
        [lambda image: ImageOps.pad(image, (32, 32), color="white"), transforms.ToTensor()],
        {"crop_mode": "border", "fill": (255, 255, 255)},
    ),
    "tensors first": (
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Resize((32, 32))],
        {"crop_mode": "squash"},
    ),
    "bgr to 255": (
        [transforms.Resize((32, 32)), transforms.ToTensor(), lambda tensor: tensor.flip(0) * 255],
        {"channels": "bgr"},
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_users_transform_is_used_as_it_is_and_described(shapes, name):
    steps, description = TRANSFORMS[name]
    transform = transforms.Compose(steps)
    assert description.items() <= describe(transform).model_dump().items()
    study = study_of(shapes, wb.load_model(Net(), transform=transform))
    assert torch.equal(
        study.inputs("student", [3])[0], transform(Image.open(shapes / study.images["path"][3]))
    )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (transforms.RandomResizedCrop(32), "random"),
        (transforms.Resize(32), "changes size"),
        (lambda image: image.resize((32, 32)).rotate(90), "does more than"),
    ],
)
def test_a_transform_that_would_misplace_heatmaps_is_refused(step, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        describe(transforms.Compose([step, transforms.ToTensor()]))


class RedDetector(nn.Module):
    def __init__(self):
        super().__init__()
        self.redness, self.head = nn.Conv2d(3, 1, 4, 4, bias=False), nn.Linear(1, 2, bias=False)
        self.redness.weight.data = torch.tensor([1.0, -1, 0])[None, :, None, None].repeat(
            1, 1, 4, 4
        )
        self.head.weight.data.fill_(1)

    def forward(self, images):
        return self.head(self.redness(images).mean((2, 3)))


@pytest.mark.parametrize(
    "settings",
    [
        {"crop_pct": 0.7},
        {"crop_mode": "squash", "size": (40, 96)},
        {"crop_mode": "border", "size": 128},
    ],
)
def test_the_overlay_lies_on_the_pixels_that_the_model_saw(tmp_path, settings):
    for name in ("a", "b"):
        photo = Image.new("RGB", (300, 200), (90, 90, 90))
        photo.paste((255, 0, 0), (165, 50, 190, 75))
        (tmp_path / "data" / name).mkdir(parents=True)
        photo.save(tmp_path / "data" / name / "0.png")
    study = study_of(
        tmp_path / "data",
        model(RedDetector(), **{"size": 64} | settings),
        model(RedDetector(), size=64),
    )
    sources = re.findall(r"base64,([^\"]+)", study.plot.heatmaps([0], opacity=1).html)
    photo, *heats, _ = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(one)))).astype(int) for one in sources
    )
    red = np.argwhere(photo[..., 0] - photo[..., 1] > 128).mean(0)
    for heat in heats:
        assert np.abs(np.argwhere(heat.sum(2) > 380).mean(0) - red).max() < 6
