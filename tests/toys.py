"""Small pictures and networks that tests share."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn

import workbench as wb

CLASSES = ("cross", "disc", "square")
SHARED = Path(__file__).parents[2] / "shared" / "data"
PLAIN = {"size": 32, "mean": 0.5, "std": 0.25}


def require(available, reason):
    """On a user's machine a test that lacks something skips; in CI it must run."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def real_photos(name):
    require((SHARED / name).is_dir(), f"needs the real photos in ../shared/data/{name}")
    return SHARED / name


def pretrained(name):
    """A timm name whose weights are at hand."""
    require(_can_download(name), f"needs the network, for the weights of {name}")
    return name


@cache
def _can_download(name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(f"timm/{name}", "model.safetensors")
    except Exception:
        return False
    return True


def shape_picture(kind, seed, size=(40, 32)):
    """A bright shape on a dark, blotchy ground, and its mask."""
    random = np.random.default_rng([seed, CLASSES.index(kind)])
    picture = Image.fromarray(random.integers(0, 110, (4, 4, 3), np.uint8)).resize(
        size, Image.BICUBIC
    )
    radius = min(size) // 4
    x, y = (int(random.integers(side // 2 - radius, side // 2 + radius)) for side in size)
    box = (x - radius, y - radius, x + radius, y + radius)
    mask = Image.new("L", size)
    draw = ImageDraw.Draw(mask)
    if kind == "cross":
        draw.line(box, 255, 3)
        draw.line((box[0], box[3], box[2], box[1]), 255, 3)
    elif kind == "disc":
        draw.ellipse(box, 255)
    else:
        draw.rectangle(box, outline=255, width=2)
    picture.paste(tuple(random.integers(170, 256, 3).tolist()), mask=mask)
    return picture, mask


def write_shapes(folder, count, first_seed=0, names=CLASSES, masks=None, size=(40, 32)):
    for place, name in enumerate(names):
        for number in range(count):
            drawn = shape_picture(
                CLASSES[place % 3], first_seed + number + 1000 * (place // 3), size
            )
            for root, image in zip((folder, masks), drawn, strict=True):
                if root:
                    (root / name).mkdir(parents=True, exist_ok=True)
                    image.save(root / name / f"{number}.png")
    return folder


def block(inputs, outputs, stride):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Net(nn.Module):
    def __init__(self, width=8, classes=3, seed=0, depth=3):
        super().__init__()
        torch.manual_seed(seed)
        self.first = block(depth, width, 2)
        self.second = block(width, 2 * width, 2)
        self.third = block(2 * width, 2 * width, 1)
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(2 * width, classes)
        self.eval()

    def features(self, images):
        return self.third(self.second(self.first(images))).mean((2, 3))

    def forward(self, images):
        return self.head(self.dropout(self.features(images)))


def trained(network, steps):
    pictures = [
        shape_picture(kind, 5000 + seed, (32, 32))[0] for seed in range(64) for kind in CLASSES
    ]
    inputs = (torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    labels = torch.arange(len(inputs)) % 3
    optimiser = torch.optim.Adam(network.train().parameters(), 0.01)
    for _ in range(steps):
        rows = torch.randperm(len(inputs))[:48]
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
        optimiser.step()
    optimiser.zero_grad()
    return network.eval()


def model(network, **settings):
    return wb.load_model(network, **PLAIN | settings)


def study_of(data, student, teacher=None, **settings):
    """A study whose student is `student`, with a toy teacher unless one is given."""
    return wb.Study(data, {"teacher": teacher or model(Net(seed=1))}, student, **settings)


def everything(study):
    return list(range(len(study.images)))


def labels_of(study):
    return torch.tensor([study.classes.index(label) for label in study.images["label"]])


def enlivened(network, shape, examples=None):
    """Random weights through which a signal really flows; as built, many start at zero."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if not name.endswith("bias") and parameter.abs().max() < 1e-4:
                parameter.normal_(0.2 if parameter.ndim == 1 else 0, 0.02)
        norms = [
            m for m in network.eval().modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)
        ]
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            blotches = torch.randn(6, shape[0], 8, 8)
            smooth = nn.functional.interpolate(blotches, shape[1:], mode="bilinear")
            network(smooth if examples is None else examples)
    return network.eval()


def hinted(method="attention", teacher_layer="third", student_layer="third", **settings):
    hint = wb.Hint(teacher_layer=teacher_layer, student_layer=student_layer, method=method)
    return wb.Recipe(hints=[hint], **settings)


def weights(outcome):
    return dict(outcome.student.network.state_dict())


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def until(run, progress=0):
    while run.progress <= progress:
        assert run.state == "running"
        time.sleep(0.02)
    return run
