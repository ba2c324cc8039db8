"""Fitting a linear head on a network's frozen features."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from workbench.cache import Arrays, Cache
from workbench.data.samples import Data, Sample
from workbench.data.splits import stratified_order
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError, listing
from workbench.files import digest
from workbench.measure import team
from workbench.measure.passes import batches
from workbench.models.classifier import Classifier
from workbench.models.copies import private_copy
from workbench.models.heads import linear_layers, resize_head
from workbench.models.taps import hooked
from workbench.progress import track

MOST_IMAGES = 5000
LEAST_PER_CLASS = 10
FOLDS = 3
LARGE_PROBLEM = 1e9
"""Images × features × classes."""
STRENGTHS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4)
"""scikit-learn's C, on features scaled to a mean squared length of 1."""


def with_fitted_head(
    classifier: Classifier, data: Data, seed: int, cache: Cache, pictures: Pictures
) -> Classifier:
    """A new classifier whose head was fitted on the labelled training images alone."""
    samples = _fitting_samples(classifier.name, data, seed)
    labels = data.label_indices(samples)

    def fit(found: dict[str, np.ndarray]) -> Arrays:
        fitted = {}
        for path, features in found.items():
            has_bias = linear_layers(classifier.network)[path].bias is not None
            fitted[f"{path}.weight"], fitted[f"{path}.bias"] = fit_linear(
                features, labels, has_bias
            )
        return fitted

    content = digest([sample.digest for sample in samples], labels.tolist())
    key = ("head", classifier.fingerprint, content)
    if (fitted := team.by_leader(lambda: cache.get(key))) is None:
        found = head_inputs(classifier, head_paths(classifier), samples, pictures)
        fitted = team.by_leader(lambda: cache.put(key, fit(found)))
    paths = [key.removesuffix(".weight") for key in fitted if key.endswith(".weight")]
    network = private_copy(classifier.network, shares_weights=True)
    for path in paths:
        for name, parameter in resize_head(network, path, len(data.classes)).named_parameters():
            parameter.data = torch.tensor(fitted[f"{path}.{name}"]).to(parameter).view_as(parameter)
    note = f"Its head was fitted here on {len(samples):,} training images, with the rest frozen."
    model = classifier.model.revised(note, head="fitted", classes=data.classes, outputs=None)
    return Classifier(
        classifier.name, replace(model, network=network, fitted_here=tuple(paths)), is_private=True
    ).settle()


def _fitting_samples(name: str, data: Data, seed: int) -> list[Sample]:
    labelled = [sample for sample in data.train if sample.label is not None]
    present = {sample.label for sample in labelled}
    if absent := [label for label in data.classes if label not in present]:
        raise WorkbenchError(
            f"{name} needs a head fitted for these classes, but there is no training image of "
            f"{listing(absent)}; add training images, or give a checkpoint trained on the classes."
        )
    shuffled = [labelled[row] for row in stratified_order(labelled, seed)]
    limit = max(MOST_IMAGES, LEAST_PER_CLASS * len(data.classes))
    chosen = shuffled[:limit]
    rare = present - {sample.label for sample in chosen}
    return chosen + [sample for sample in shuffled[limit:] if sample.label in rare]


def head_paths(classifier: Classifier) -> list[str]:
    """The last linear layer, or the last two where they are averaged, as in a distilled DeiT."""
    outputs: dict[str, Tensor] = {}

    def keep(path: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        outputs[path] = output.flatten(1).clone()

    with torch.no_grad(), hooked(classifier.network, linear_layers(classifier.network), keep):
        answers = classifier.raw(classifier.probes[:2])
    paths = [path for path, output in outputs.items() if output.shape == answers.shape]
    for heads in (paths[-1:], paths[-2:]) if paths else ():
        joint = torch.stack([outputs[path] for path in heads]).mean(0)
        if any(
            torch.allclose(answers, form, atol=1e-6)
            for form in (joint, joint.softmax(1), joint.log_softmax(1))
        ):
            return heads
    raise WorkbenchError(
        f"{classifier.name} doesn't end in a linear layer, so no head can be fitted for these "
        "classes; give a checkpoint that was trained on them."
    )


def head_inputs(
    classifier: Classifier, paths: list[str], samples: Sequence[Sample], pictures: Pictures
) -> dict[str, np.ndarray]:
    found: dict[str, list[np.ndarray]] = {path: [] for path in paths}

    def keep(path: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        found[path].append(inputs[0].flatten(1).cpu().numpy().copy())

    classifier = classifier.quick(paths)
    parts = list(batches(team.share_of(samples), classifier.batch_size))
    with torch.no_grad(), hooked(classifier.network, paths, keep):
        for part in track(parts, f"Fitting a head for {classifier.name}"):
            classifier.raw(classifier.preprocessing(pictures.of(part)))
    return {path: np.concatenate(team.gathered(rows)) for path, rows in found.items()}


def fit_linear(
    features: np.ndarray, labels: np.ndarray, has_bias: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression, with its regularisation chosen by cross-validated log loss."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    centre = features.mean(0) * has_bias
    scale = float(np.sqrt(np.square(features - centre).sum(1).mean())) or 1.0
    scaled = (features - centre) / scale
    # Each class's first image is never held out, so that every fold trains on every class.
    rank = np.zeros(len(labels), int)
    for label in np.unique(labels):
        rank[labels == label] = np.arange((labels == label).sum())
    folds = [held for fold in range(FOLDS) if (held := (rank > 0) & (rank % FOLDS == fold)).any()]

    def regression() -> LogisticRegression:
        return LogisticRegression(fit_intercept=has_bias, max_iter=300, tol=1e-5, warm_start=True)

    # NumPy and SciPy each have BLAS threads, which on a small problem only get in each other's way.
    is_small = features.size * (labels.max() + 1) < LARGE_PROBLEM
    with warnings.catch_warnings(), threadpool_limits(1 if is_small else None, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        solvers = [regression() for _ in folds]
        best, best_loss = STRENGTHS[3], np.inf
        for strength in track(STRENGTHS if folds else (), "Choosing the head's regularisation"):
            loss = 0.0
            for solver, held in zip(solvers, folds, strict=True):
                solver.set_params(C=strength).fit(scaled[~held], labels[~held])
                chances = solver.predict_proba(scaled[held])[np.arange(held.sum()), labels[held]]
                loss -= np.log(np.maximum(chances, 1e-30)).sum()
            if loss > best_loss:
                break
            best, best_loss = strength, loss
        # Solved to the end, so that another machine's rounding leads to the same head.
        exactly = {"tol": 1e-9, "max_iter": 2000} if is_small else {}
        final = regression().set_params(C=best, **exactly)
        final.fit(scaled.astype(float) if is_small else scaled, labels)
    weight, bias = final.coef_ / scale, final.intercept_ - final.coef_ @ centre / scale
    if len(weight) == 1:  # two classes come as one row, the difference of the logits
        return np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    return weight, bias
