"""How well each model does, and where the student falls behind."""

from collections import Counter

import numpy as np
import pandas as pd
import torch

from workbench.errors import WorkbenchError
from workbench.formulas.distributions import kl_divergence, log_soft_labels
from workbench.formulas.intervals import Estimate, paired_difference, proportion
from workbench.measure.evidence import Evidence
from workbench.measure.soft_labels import class_index, log_probabilities
from workbench.models.cost import multiply_adds, parameter_count, stored_bytes
from workbench.names import STUDENT


def images(evidence: Evidence) -> pd.DataFrame:
    samples = evidence.samples
    table = pd.DataFrame(
        {"path": [one.name for one in samples], "label": [one.label for one in samples]}
    )
    if any(sample.group for sample in samples):
        table["group"] = [sample.group for sample in samples]
    return table.rename_axis("image")


def overview(evidence: Evidence, teacher: str) -> pd.DataFrame:
    evidence.surveys(*evidence.models)
    rows = {}
    for name, classifier in evidence.models.items():
        accuracy = proportion(evidence.correct(name))
        rows[name] = {
            "accuracy": accuracy.value,
            "accuracy_low": accuracy.low,
            "accuracy_high": accuracy.high,
            **fidelity(evidence.logits(teacher), evidence.logits(name)),
            "parameters": parameter_count(classifier),
            "megabytes": stored_bytes(classifier) / 1e6,
            "multiply_adds": multiply_adds_of(evidence, name),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def multiply_adds_of(evidence: Evidence, name: str) -> int:
    def count() -> dict[str, np.ndarray]:
        return {"count": np.array(multiply_adds(evidence.model(name)))}

    return int(evidence.remember("multiply-adds", [name], None, count)["count"])


def fidelity(teacher: np.ndarray, student: np.ndarray) -> dict[str, float]:
    """Top-1 agreement and mean KL(teacher‖student) of two sets of logits."""
    log_p, log_q = (
        log_soft_labels(torch.from_numpy(logits).double()) for logits in (teacher, student)
    )
    return {
        "agreement": float((teacher.argmax(1) == student.argmax(1)).mean()),
        "kl": max(0.0, kl_divergence(log_p, log_q).mean().item()),
    }


def gap(evidence: Evidence, teacher: str) -> Estimate:
    evidence.surveys(teacher, STUDENT)
    return paired_difference(evidence.correct(teacher), evidence.correct(STUDENT))


def by_set(evidence: Evidence, teacher: str) -> pd.DataFrame:
    """Validation, a sample of the labelled training images, and each further domain."""
    training = evidence.training_sample[: evidence.sample_size // 2]
    sets = {"training": training, "validation": evidence.samples}
    sets |= {
        f"{name} (domain)" if name in sets else name: part
        for name, part in evidence.data.domains.items()
    }
    rows = {}
    for name, samples in sets.items():
        if samples:
            labels = evidence.data.label_indices(samples)
            logits = [
                evidence.logits(model)
                if name == "validation"
                else evidence.logits_on(evidence.model(model), samples)
                for model in (teacher, STUDENT)
            ]
            rows[name] = {
                "images": len(samples),
                "teacher_accuracy": (logits[0].argmax(1) == labels).mean(),
                "student_accuracy": (logits[1].argmax(1) == labels).mean(),
                **fidelity(*logits),
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("set")


def class_gap(evidence: Evidence, teacher: str) -> pd.DataFrame:
    evidence.surveys(teacher, STUDENT)
    hits = pd.DataFrame(
        {"teacher": evidence.correct(teacher), "student": evidence.correct(STUDENT)}
    )
    grouped = hits.groupby(evidence.labels)
    table = grouped.mean().assign(images=grouped.size())
    table["gap"] = table["teacher"] - table["student"]
    table.index = pd.Index([evidence.classes[label] for label in table.index], name="class")
    return table.sort_values("gap", ascending=False, kind="stable")


def confusion_difference(evidence: Evidence, teacher: str, most_classes: int) -> pd.DataFrame:
    evidence.surveys(teacher, STUDENT)
    cells = Counter(
        zip(evidence.labels.tolist(), evidence.predicted(STUDENT).tolist(), strict=True)
    )
    cells.subtract(zip(evidence.labels.tolist(), evidence.predicted(teacher).tolist(), strict=True))
    mistakes = sorted(
        (cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -abs(cells[cell])
    )
    ranked = dict.fromkeys(
        [label for cell in mistakes for label in cell] + list(range(len(evidence.classes)))
    )
    kept = {label: place for place, label in enumerate(sorted(list(ranked)[:most_classes]))}
    counts = np.zeros((len(kept), len(kept)), np.int64)
    for (label, predicted), count in cells.items():
        if label in kept and predicted in kept:
            counts[kept[label], kept[predicted]] = count
    names = [evidence.classes[label] for label in kept]
    return pd.DataFrame(counts, pd.Index(names, name="label"), pd.Index(names, name="predicted"))


def at_threshold(evidence: Evidence, threshold: float, positive: str | int) -> pd.DataFrame:
    if not 0 <= threshold <= 1:
        raise WorkbenchError("The threshold is a probability; give one from 0 to 1.")
    index = class_index(evidence, positive)
    actual = evidence.labels == index
    evidence.surveys(*evidence.models)
    rows = {}
    for name in evidence.models:
        flagged = log_probabilities(evidence, name, 1.0)[:, index].exp().numpy() >= threshold
        rows[name] = {
            "recall": flagged[actual].mean() if actual.any() else np.nan,
            "precision": actual[flagged].mean() if flagged.any() else np.nan,
            "missed": int((actual & ~flagged).sum()),
            "false_alarms": int((flagged & ~actual).sum()),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def notes(evidence: Evidence) -> dict[str, list[str]]:
    """What was decided on the user's behalf, for the data and for each model."""
    counts = ", ".join(f"{len(part):,} {name}" for name, part in evidence.data.parts().items())
    costly = min(len(evidence.samples), evidence.sample_size)
    sampled = (
        f"CKA uses {costly:,} validation images and gradients "
        f"{min(costly, evidence.sample_size // 4):,}, drawn by class; sample_size= raises both."
    )
    found = {"the data": [f"Images: {counts}.", *evidence.data.notes, sampled]}
    for name, classifier in evidence.models.items():
        found[name] = [*classifier.model.notes, f"Input: {classifier.preprocessing}."]
        if classifier.gives_probabilities:
            found[name].append("It returns probabilities, so their logarithms stand in for logits.")
    return found
