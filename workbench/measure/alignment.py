"""Making every model answer with the same classes, in the same order, and take this data."""

import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Data
from workbench.errors import WorkbenchError, listing
from workbench.models.classifier import Classifier
from workbench.models.model import Model

IMAGENET_SIZES = {
    1000: "imagenet-1k",
    11821: "imagenet-12k",
    21841: "imagenet-22k",
    21843: "imagenet-21k-goog",
}


def settled(name: str, model: Model, data: Data) -> Model:
    """The model with the preprocessing that it left open taken from the data."""
    sizes = {sample.size[::-1] for sample in data.samples()}
    offered: dict[str, object] = {"size": sizes.pop()} if len(sizes) == 1 else {}
    open_settings = model.unknown
    if data.opaque:
        model = model.revised("It takes the dataset's tensors as they are, without normalising.")
    # Tensors of unknown normalisation can't tell how to normalise the image files beside them.
    if data.normalisation and not (data.opaque and not all(one.cropped for one in data.samples())):
        mean, std = (values[: model.preprocessing.depth] for values in data.normalisation)
        offered |= {"mean": mean, "std": std}
        open_settings |= model.assumed
    if missing := sorted(model.unknown - set(offered)):
        raise WorkbenchError(
            f"{name} doesn't say how its inputs are prepared; give load_model "
            f"{', '.join(f'{key}=' for key in missing)} or transform= "
            "(for pixels from 0 to 1, mean=0 and std=1), or state them in a --study file."
        )
    taken = {key: offered[key] for key in sorted(open_settings & set(offered))}
    if not taken:
        return model
    preprocessing = Preprocessing.model_validate(model.preprocessing.model_dump() | taken)
    model = model.revised(f"Taken from the data: {', '.join(taken)}.", preprocessing=preprocessing)
    return replace(model, unknown=frozenset(), assumed=model.assumed - set(taken))


def named_by_models(data: Data, models: Sequence[Model]) -> Data:
    """Labels that are only indices take their names from the first model that has names."""
    named = [model.classes for model in models if model.classes and model.spec.head != "pretrained"]
    names = next(iter(named), None)
    if data.order != "numbered" or names is None or set(data.classes) <= set(names):
        return data
    if not len(data.classes) <= len(names) < max(1000, len(data.classes) + 1):
        return data

    if any(other != names and set(other) == set(names) for other in named):
        raise WorkbenchError(
            "The labels are numbers, and the models list their classes in different orders; say "
            "which name each number has, with load_data's classes=."
        )

    def renamed(samples: Sequence) -> tuple:
        return tuple(replace(one, label=one.label and names[int(one.label)]) for one in samples)

    parts = {split: renamed(samples) for split, samples in data.parts().items()}
    domains = {domain: renamed(samples) for domain, samples in data.domains.items()}
    return replace(data, classes=names, order="stated", domains=domains, **parts)  # type: ignore[arg-type]


def name_outputs(classifier: Classifier, data: Data) -> bool:
    """Give the classifier's outputs the data's class names; False if it needs a new head."""
    spec, count, name = classifier.model.spec, classifier.output_count, classifier.name
    if spec.head == "random":
        return False
    if spec.classes is not None and len(spec.classes) == count:
        absent = sorted(set(data.classes) - set(spec.classes))
        if not absent:
            return True
        if count not in IMAGENET_SIZES:
            raise WorkbenchError(
                f"{name} has no output for {listing(absent)} (its classes are "
                f"{listing(spec.classes)}); rename the labels, or load it with fit_head=True."
            )
    elif spec.classes is not None and spec.head != "pretrained":
        raise WorkbenchError(
            f"{name} has {count:,} outputs but {len(spec.classes):,} class names; "
            "give one name for each output."
        )
    is_own = spec.head != "pretrained" and spec.classes is None
    if count == len(data.classes) and (is_own or data.order == "numbered"):
        _check_order(name, data)
        note = f"Its outputs have no names, and are taken in this order: {listing(data.classes)}."
        classifier.revise(note, classes=data.classes)
        return True
    if outputs := _imagenet_outputs(data.classes, count):
        note = f"Of its {count:,} ImageNet outputs, these {len(outputs):,} classes' are used."
        classifier.revise(note, classes=data.classes, outputs=outputs)
        return True
    if spec.head == "pretrained" or count in IMAGENET_SIZES:
        return False
    raise WorkbenchError(
        f"{name} has {count:,} outputs but the data has {len(data.classes):,} classes; name its "
        "outputs with classes=, or load it with fit_head=True to fit a new head."
    )


def _check_order(name: str, data: Data) -> None:
    def natural(label: str) -> list[int | str]:
        return [
            int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", label.lower())
        ]

    if data.order == "borrowed" and list(data.classes) != sorted(data.classes):
        raise WorkbenchError(
            f"The class order of {name} is not stored, and the study's other models are not in "
            "alphabetical order; give load_model classes= in its training order."
        )
    by_timm = tuple(sorted(data.classes, key=natural))
    if data.order in ("sorted", "borrowed") and by_timm != data.classes:
        start = next(place for place, label in enumerate(by_timm) if label != data.classes[place])
        raise WorkbenchError(
            f"The class order of {name} is not stored, and libraries disagree on these names "
            f"(from output {start}, torchvision has {listing(data.classes[start:], 3)} and timm "
            f"{listing(by_timm[start:], 3)}); give load_model classes= in its training order."
        )


def _imagenet_outputs(classes: Sequence[str], count: int) -> tuple[int, ...]:
    if count not in IMAGENET_SIZES or not all(re.fullmatch(r"n\d{8}", name) for name in classes):
        return ()
    from timm.data import ImageNetInfo

    index = {
        name: place for place, name in enumerate(ImageNetInfo(IMAGENET_SIZES[count]).label_names())
    }
    return tuple(index[name] for name in classes) if set(classes) <= set(index) else ()


def with_common_classes(data: Data, models: Sequence[Model]) -> Data:
    """Models that all know more classes than the data shows are scored on all of them."""
    known = [model.classes or () for model in models]
    everywhere = set(known[0]).intersection(*known)
    if len(everywhere) == len(data.classes):
        return data
    classes = tuple(name for name in known[-1] if name in everywhere)
    return replace(data, classes=classes, order="borrowed")


def select_classes(classifier: Classifier, classes: tuple[str, ...]) -> None:
    own = classifier.model.classes or ()
    if own == classes:
        return
    output_of = dict(zip(own, classifier.model.spec.outputs or range(len(own)), strict=True))
    note = f"Of its {len(own):,} classes, the {len(classes):,} that all models know are used."
    classifier.revise(
        note if len(own) > len(classes) else None,
        classes=classes,
        outputs=tuple(output_of[name] for name in classes),
    )
