"""What exactly was measured: hashes of weights, data and any exported file, and versions."""

import hashlib
import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from workbench.data.samples import Data, Sample
from workbench.errors import WorkbenchError, first_line
from workbench.export.graph import Match
from workbench.export.runtime import Session, input_batches
from workbench.export.shipping import contradictions
from workbench.formulas.intervals import Estimate, proportion
from workbench.measure.evidence import Evidence
from workbench.models.cost import parameter_count
from workbench.models.model import Model, copy_of_weights, weights_digest
from workbench.names import STUDENT

PACKAGES = ("distillation-workbench", "torch", "timm", "pillow", "numpy", "scikit-learn")
SPLIT_TITLES = {"train": "training", "val": "validation", "test": "test"}
MOST_LISTED, SHORT = 20_000, 8


def given_weights(model: Model) -> str:
    """The SHA-256 of the weights, without a head that was fitted here."""
    heads = tuple(f"{path}." for path in model.fitted_here)
    weights = copy_of_weights(model.network).items()
    return weights_digest({key: one for key, one in weights if not key.startswith(heads)})


def model_record(evidence: Evidence, name: str) -> dict[str, object]:
    classifier, layer = evidence.model(name), None
    with suppress(WorkbenchError):
        layer = evidence.layer(name, None)
    return {
        "model": classifier.model,
        "parameters": parameter_count(classifier),
        "weights": given_weights(classifier.model),
        "layer": f"{layer.path}, {layer.grid[0]}×{layer.grid[1]} cells" if layer else "none",
    }


def sets_of(data: Data) -> dict[str, Sequence[Sample]]:
    splits = {SPLIT_TITLES[name]: part for name, part in data.parts().items()}
    return splits | {f"further set {name}": part for name, part in data.domains.items()}


def _line(sample: Sample) -> bytes:
    """The file's SHA-256, any mask's, the label and any group."""
    fields = (sample.digest, sample.label, sample.group)
    return f"{' '.join(filter(None, fields))}\n".encode(errors="replace")


def set_digest(samples: Sequence[Sample]) -> str:
    return hashlib.sha256(b"".join(sorted(map(_line, samples)))).hexdigest()


def short_digest(sample: Sample) -> str:
    return hashlib.sha256(_line(sample)).hexdigest()[:SHORT]


def listed_images(data: Data) -> dict[str, str]:
    """So that `verify` can say which image changed."""
    sets = sets_of(data).items()
    return {
        name: "".join(map(short_digest, part)) for name, part in sets if len(part) <= MOST_LISTED
    }


def versions(evidence: Evidence) -> str:
    found = [f"{name} {version(name)}" for name in PACKAGES]
    machine = f"{platform.system()} {platform.machine()}, {evidence.model(STUDENT).device.type}"
    return f"{', '.join(found)}, Python {platform.python_version()}; {machine}"


def find_export(student: Model, folders: Iterable[Path]) -> Path | None:
    """The newest ONNX file in them with these very weights, classes and preprocessing."""
    files = [file for folder in dict.fromkeys(folders) for file in folder.glob("*.onnx")]
    files = sorted(filter(Path.is_file, files), key=lambda file: -file.stat().st_mtime)
    return next((one for one in files if contradictions(one, student) == []), None)


@dataclass(frozen=True)
class Shipped:
    """An exported file, as it does on the audited images."""

    name: str
    sha256: str
    match: Match
    accuracy: Estimate


def shipped(pair: Evidence, file: Path) -> Shipped:
    wanted = pair.logits(STUDENT)
    batches = input_batches(pair.model(STUDENT).preprocessing, pair.samples, pair.pictures)
    try:
        session = Session(content := file.read_bytes())
        found = np.concatenate([session(batch) for batch in batches]).reshape(wanted.shape)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        raise WorkbenchError(
            f"{file.name!r} can't be run on the student's inputs ({first_line(error)}); give an "
            "ONNX file that was exported from this student."
        ) from None
    accuracy = proportion(found.argmax(1) == pair.labels)
    return Shipped(
        file.name, hashlib.sha256(content).hexdigest(), Match.of(found, wanted), accuracy
    )
