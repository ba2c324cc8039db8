"""The files that ship: one ONNX file that describes itself, and safetensors beside it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.data.samples import Data
from workbench.data.splits import stratified_sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError
from workbench.export.graph import Match, checked_graph
from workbench.export.quantising import CALIBRATION_IMAGES, quantised
from workbench.export.runtime import Session, input_batches
from workbench.files import PathLike, file_digest, taken, target_file, write_for_user
from workbench.models.classifier import Classifier
from workbench.models.heads import linear_layers
from workbench.models.model import Model

FORMAT_VERSION = 1
VERSION_KEY = "workbench_format_version"
CHECKED_IMAGES = 64
LEAST_INT8_AGREEMENT = 0.9


@dataclass(frozen=True, repr=False)
class Export:
    path: Path
    weights: Path
    """The safetensors file."""
    sha256: str
    match: Match
    """The ONNX file against PyTorch."""
    loading: str
    """The Python that loads `weights` without the workbench."""

    def __repr__(self) -> str:
        return (
            f"Wrote {self.path.name} ({self.path.stat().st_size / 1e6:.1f} MB). In ONNX Runtime it "
            f"gives PyTorch's answer on {self.match.agreement:.1%} of {self.match.images} images, "
            f"with logits within {self.match.difference:.1e} of the largest.\n"
            f"Wrote {self.weights.name}, which loads with {self.loading}"
        )


def calibration_inputs(classifier: Classifier, data: Data, pictures: Pictures) -> list[np.ndarray]:
    """From training, where there is any, so that the ranges are not fitted to what is scored."""
    samples = stratified_sample(data.train or list(data.samples()), CALIBRATION_IMAGES, 0)
    return list(input_batches(classifier.preprocessing, samples, pictures))


def export(classifier: Classifier, data: Data, path: PathLike, int8: bool = False) -> Export:
    """It replaces an earlier export of that name, and no other file."""
    import onnx

    file = target_file(path, ".onnx")
    beside, weights = file.with_suffix(".safetensors"), classifier.model.serialised()
    weights_file = hashlib.sha256(weights).hexdigest()
    earlier = description_in(file)
    if file.exists() and VERSION_KEY not in earlier:
        raise taken(file)
    replaceable = (weights_file, earlier.get("safetensors_sha256"))
    if beside.is_dir() or (beside.exists() and file_digest(beside) not in replaceable):
        raise taken(beside)

    pictures = Pictures(0)
    samples = stratified_sample(data.val or list(data.samples()), CHECKED_IMAGES, 0)
    inputs = list(input_batches(classifier.preprocessing, samples, pictures))
    model, match, wanted = checked_graph(classifier, inputs)
    if int8:
        model = quantised(model.SerializeToString(), calibration_inputs(classifier, data, pictures))
        session = Session(model.SerializeToString())
        match = Match.of(np.concatenate([session(batch) for batch in inputs]), wanted)
        if match.agreement < LEAST_INT8_AGREEMENT:
            raise WorkbenchError(
                f"As int8, the student keeps only {match.agreement:.0%} of its answers on "
                f"{match.images} images, so nothing was written; ship it as float32, or train it "
                "with quantisation."
            )
    description = _description(classifier.model) | {"safetensors_sha256": weights_file}
    onnx.helper.set_model_props(model, description)
    content = model.SerializeToString()
    write_for_user(beside, weights)
    write_for_user(file, content)
    loading = _loading(classifier.model, beside.name)
    return Export(file, beside, hashlib.sha256(content).hexdigest(), match, loading)


def _description(model: Model) -> dict[str, str]:
    return {
        VERSION_KEY: str(FORMAT_VERSION),
        "classes": json.dumps(model.classes),
        "preprocessing": model.preprocessing.model_dump_json(exclude={"digest"}),
        "weights_sha256": model.weights_sha256,
    }


def contradictions(file: Path, model: Model) -> list[str] | None:
    """Where the file's own description is not this model's; None if it has none."""
    stored = description_in(file)
    if VERSION_KEY not in stored:
        return None
    ours = _description(model)
    return [
        key
        for key in ("weights_sha256", "classes", "preprocessing")
        if stored.get(key) != ours[key]
    ]


def description_in(file: Path) -> dict[str, str]:
    """An ONNX file's metadata; none if it is not one."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return {
            one.key: one.value for one in onnx.load_from_string(file.read_bytes()).metadata_props
        }
    except (OSError, DecodeError):
        return {}


def _loading(model: Model, file: str) -> str:
    """timm is told the preprocessing too, since that of the published weights may be another."""
    origin, ours = model.spec.origin, model.preprocessing
    if origin.library != "timm":
        call = f"safetensors.torch.load_model(your_module, {file!r})"
    else:
        overlay = ours.model_dump(include={"mean", "std", "crop_pct", "crop_mode", "interpolation"})
        arguments = origin.arguments | {
            "num_classes": len([*linear_layers(model.network).values()][-1].weight),
            "checkpoint_path": file,
            "pretrained_cfg_overlay": {"input_size": (ours.depth, *ours.size), **overlay},
        }
        named = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        call = f"timm.create_model({origin.name!r}, {named})"
    remarks = [
        *(["give it BGR"] if ours.channels == "bgr" else []),
        *(
            [f"the classes are its outputs {list(model.spec.outputs)}"]
            if model.spec.outputs
            else []
        ),
    ]
    return f"{call}  # {'; '.join(remarks)}" if remarks else call
