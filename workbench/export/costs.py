"""What each model would cost once shipped, and what int8 would change."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from workbench.cache import Arrays
from workbench.errors import WorkbenchError
from workbench.export.graph import UnexportableError, checked_graph
from workbench.export.latency import LATENCIES, latencies
from workbench.export.quantising import quantised
from workbench.export.runtime import Session, input_batches
from workbench.export.shipping import calibration_inputs
from workbench.formulas.intervals import paired_difference
from workbench.measure.evidence import Evidence
from workbench.measure.scores import multiply_adds_of
from workbench.models.classifier import Classifier
from workbench.models.cost import parameter_count
from workbench.names import STUDENT
from workbench.progress import progress

TIMED_IMAGES = 16


def _graph(evidence: Evidence, classifier: Classifier) -> bytes:
    """The student's is kept, for int8. A teacher's would crowd the measures out of memory."""

    def export() -> Arrays:
        few = [evidence.samples[row] for row in evidence.order[:3]]
        inputs = input_batches(classifier.preprocessing, few, evidence.pictures)
        model = checked_graph(classifier, list(inputs))[0]
        return {"onnx": np.frombuffer(model.SerializeToString(), np.uint8)}

    is_kept = classifier is evidence.model(STUDENT)
    found = evidence.remember("graph", [STUDENT], None, export, disk=False) if is_kept else export()
    return found["onnx"].tobytes()


def _timed(evidence: Evidence, classifier: Classifier, model: bytes, threads: int) -> Arrays:
    if not isinstance(threads, Integral) or not 1 <= threads <= 256:
        raise WorkbenchError(f"threads= is {threads!r}; give a whole number from 1 to 256.")
    samples = [evidence.samples[row] for row in evidence.order[:TIMED_IMAGES]]
    found = latencies(Session(model, int(threads), exact=False), classifier.preprocessing, samples)
    return {
        key: np.array(value) for key, value in ({"megabytes": len(model) / 1e6} | found).items()
    }


def timing(
    evidence: Evidence, classifier: Classifier, threads: int, again: bool = False
) -> dict[str, Any]:
    """Models of one build share it, until the kernel ends. Without a graph, it is a `problem`."""
    key = ("latency", classifier.build, str(classifier.preprocessing), str(threads))
    with evidence.lock, progress(f"Timing {classifier.name}") as report:
        if again or (found := evidence.cache.get(key, disk=False)) is None:
            try:
                model = _graph(evidence, classifier)
                report(0.3)
                found = _timed(evidence, classifier, model, threads)
            except UnexportableError as error:
                found = {"problem": np.array(str(error))}
            evidence.cache.put(key, found, disk=False)
    return dict.fromkeys(("megabytes", *LATENCIES), np.nan) | {
        name: value.item() for name, value in found.items()
    }


def costs(evidence: Evidence, names: Sequence[str], threads: int, again: bool) -> pd.DataFrame:
    rows = {
        name: {
            "parameters": parameter_count(evidence.model(name)),
            "multiply_adds": multiply_adds_of(evidence, name),
            **timing(evidence, evidence.model(name), threads, again),
        }
        for name in names
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def with_int8(evidence: Evidence, threads: int) -> pd.DataFrame:
    student = evidence.model(STUDENT)

    def measure() -> Arrays:
        calibration = calibration_inputs(student, evidence.data, evidence.pictures)
        model = quantised(_graph(evidence, student), calibration).SerializeToString()
        session, answers = Session(model), list[int]()
        with progress("Scoring the int8 student") as report:
            for batch in input_batches(student.preprocessing, evidence.samples, evidence.pictures):
                answers += session(batch).argmax(1).tolist()
                report(len(answers) / len(evidence.samples))
        return {"answers": np.array(answers)} | _timed(evidence, student, model, threads)

    found = dict(evidence.remember("int8", [STUDENT], str(threads), measure, disk=False))
    answers, before = found.pop("answers"), evidence.correct(STUDENT)
    change = paired_difference(answers == evidence.labels, before)
    rows = {
        "float32": {"accuracy": before.mean(), **timing(evidence, student, threads)},
        "int8": {
            "accuracy": (answers == evidence.labels).mean(),
            **{name: float(value) for name, value in found.items()},
            "change": change.value,
            "change_low": change.low,
            "change_high": change.high,
            "agreement": (answers == evidence.predicted(STUDENT)).mean(),
        },
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("precision")
