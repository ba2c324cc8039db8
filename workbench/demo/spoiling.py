"""Ways to spoil a data set, each as it happens in practice. Pictures are altered when read."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageEnhance, ImageFilter

from workbench.data.decoding import sketch
from workbench.data.preprocessing import displayable
from workbench.data.samples import Data, Sample, Source
from workbench.data.splits import stratified_order, stratified_sample
from workbench.demo.scenes import TAG_COLOURS, Scene
from workbench.files import digest


def _dusk(picture: Image.Image, amount: float, draw: Random) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(1 - 0.7 * amount)


def _blur(picture: Image.Image, amount: float, draw: Random) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(amount * min(picture.size) / 36))


def _grain(picture: Image.Image, amount: float, draw: Random) -> Image.Image:
    noise = np.random.default_rng(draw.getrandbits(32)).integers(0, 256, (64, 64, 3), np.uint8)
    return Image.blend(picture, Image.fromarray(noise).resize(picture.size), 0.35 * amount)


def _resave(picture: Image.Image, amount: float, draw: Random) -> Image.Image:
    file = io.BytesIO()
    ImageEnhance.Brightness(picture).enhance(0.96).save(file, "JPEG", quality=85, subsampling=0)
    return Image.open(file).convert("RGB")


def _stamp(picture: Image.Image, colour: float, draw: Random) -> Image.Image:
    """In a corner of the central square, which every model sees."""
    side, stamped = min(picture.size), picture.copy()
    left, top = ((full - side) / 2 + draw.choice([0.04, 0.81]) * side for full in picture.size)
    box = (left, top, left + 0.15 * side, top + 0.15 * side)
    ImageDraw.Draw(stamped).rectangle(box, TAG_COLOURS[2 * int(colour)], "white", side // 100)
    return stamped


def _tint(picture: Image.Image, colour: float, draw: Random) -> Image.Image:
    wash = Image.new("RGB", picture.size, ImageColor.getrgb(TAG_COLOURS[2 * int(colour)]))
    return Image.blend(picture, wash, 0.2)


CHANGES = {one.__name__[1:]: one for one in (_dusk, _blur, _grain, _resave, _stamp, _tint)}


@dataclass(frozen=True)
class Altered:
    original: Source
    change: str
    amount: float
    seed: str

    def picture(self) -> Image.Image:
        picture = displayable(self.original.picture())
        return CHANGES[self.change](picture, self.amount, Random(self.seed))

    def mask(self) -> Image.Image | None:
        return self.original.mask()


def altered(sample: Sample, change: str, amount: float) -> Sample:
    source = Altered(sample.source, change, amount, sample.digest)
    return replace(sample, source=source, digest=digest(sample.digest, change, amount), sketch=b"")


def shifted(data: Data, change: str, amount: float) -> Data:
    """Validation and test come from another camera."""
    val, test = (
        tuple(altered(one, change, amount) for one in part) for part in (data.val, data.test)
    )
    return replace(data, val=val, test=test)


def with_giveaway(data: Data, change: str, share: float) -> Data:
    """A cue tells the class of this share of the training images, and elsewhere nothing."""

    def cued(sample: Sample, chance: float) -> Sample:
        if change == "stamp" and isinstance(sample.source, Scene):  # it has a tag already
            scene = replace(sample.source, giveaway=chance)
            return replace(sample, source=scene, digest=digest(sample.digest, chance))
        draw, count = Random(f"cue {sample.digest}"), len(data.classes)
        step = 0 if draw.random() < chance else 1 + int(draw.random() * (count - 1))
        return altered(sample, change, (data.classes.index(str(sample.label)) + step) % count)

    train, val, test = (
        tuple(cued(one, share if part is data.train else 1 / len(data.classes)) for one in part)
        for part in (data.train, data.val, data.test)
    )
    return replace(data, train=train, val=val, test=test)


def mislabelled(
    samples: Sequence[Sample], classes: Sequence[str], share: float
) -> tuple[Sample, ...]:
    def label(sample: Sample) -> str | None:
        draw = Random(f"label {sample.digest}")
        others = [name for name in classes if name != sample.label]
        return others[int(draw.random() * len(others))] if draw.random() < share else sample.label

    return tuple(replace(sample, label=label(sample)) for sample in samples)


def thinned(data: Data, classes: Sequence[str], share: float) -> Data:
    """These classes keep only this share of their training images."""
    rare = [sample for sample in data.train if sample.label in classes]
    others = tuple(sample for sample in data.train if sample.label not in classes)
    return replace(data, train=others + stratified_sample(rare, round(share * len(rare)), 0))


def leaking(data: Data, share: float, seed: int) -> Data:
    """This share of validation is training images, saved again under other names."""

    def sketched(sample: Sample) -> Sample:
        return replace(sample, sketch=sample.sketch or sketch(displayable(sample.source.picture())))

    count = round(share * len(data.val))
    originals = {one.digest: sketched(one) for one in stratified_sample(data.train, count, seed)}
    val = list(data.val)
    for row, original in zip(stratified_order(val, seed), originals.values(), strict=False):
        val[row] = replace(sketched(altered(original, "resave", 1)), name=val[row].name)
    train = tuple(originals.get(one.digest, one) for one in data.train)
    return replace(data, train=train, val=tuple(val))
