"""The training loop. The student and its control take every step side by side, on one batch."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from workbench.data.samples import Data, Sample
from workbench.data.views import Pictures, batch_order, training_view, viewed
from workbench.distill.folder import RunFolder, State
from workbench.distill.objective import CALIBRATION_IMAGES, Objective
from workbench.distill.recipe import Recipe
from workbench.errors import WorkbenchError
from workbench.measure.gradients import task_loss
from workbench.measure.passes import batches, logit_batches, observe_frozen
from workbench.measure.scores import fidelity
from workbench.models.classifier import Classifier
from workbench.models.model import Model, copy_of_weights

PICTURE_BYTES = 1024**3
WARM_UP_SHARE = 0.1
REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    data: Data
    teacher: Model
    student: Model
    teacher_logits: np.ndarray
    student_logits: np.ndarray
    """Both on validation, as the study measured them."""


class DivergedError(Exception):
    """Names what is no longer finite."""


class Learner:
    """A copy of the student with its optimiser: AdamW, a linear warm-up, then cosine decay."""

    def __init__(
        self, classifier: Classifier, extra: Iterable[nn.Parameter], recipe: Recipe, steps: int
    ) -> None:
        self.classifier, self._steps, self._peak = classifier, steps, recipe.learning_rate or 0.0
        self._parameters = [*classifier.network.requires_grad_(True).parameters(), *extra]
        groups = [
            {
                "params": [p for p in self._parameters if p.ndim > 1],
                "weight_decay": recipe.weight_decay,
            },
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)
        self.last_good = copy_of_weights(classifier.network)

    def learn(self, loss: Tensor, step: int) -> float:
        """Takes one step, and gives the gradient's norm."""
        self._optimiser.zero_grad()
        loss.backward()
        norm = nn.utils.get_total_norm(
            [p.grad for p in self._parameters if p.grad is not None]
        ).item()
        if not math.isfinite(norm):
            raise DivergedError(f"the {self.classifier.name}'s gradient")
        warm = min(1.0, (step + 1) / (WARM_UP_SHARE * self._steps))
        for group in self._optimiser.param_groups:
            group["lr"] = self._peak * warm * (1 + math.cos(math.pi * step / self._steps)) / 2
        self._optimiser.step()
        return norm


class Training:
    def __init__(self, job: Job, folder: RunFolder) -> None:
        self.job, self.recipe, self.folder = job, job.recipe, folder
        self.pictures = Pictures(PICTURE_BYTES)
        self.labels = torch.from_numpy(job.data.label_indices(job.data.train))
        self.teacher = Classifier("teacher", job.teacher)
        student, control = Classifier("student", job.student), Classifier("control", job.student)
        self._check_same_code(self.teacher, job.teacher_logits)
        self._check_same_code(student, job.student_logits)

        self.objective = Objective(self.recipe, self.teacher, student)
        first = np.concatenate(batch_order(len(self.labels), 2, self.recipe.seed, 0))
        self.objective.calibrate(*self._batch(first[:CALIBRATION_IMAGES], epoch=0))
        self.folder.update(hint_scales=self.objective.scales)
        steps = self.folder.record().planned_steps
        self.student = Learner(student, self.objective.parameters(), self.recipe, steps)
        self.control = Learner(control, (), self.recipe, steps)
        self.steps: list[dict[str, float]] = []
        self.history: list[dict[str, float]] = []
        self._started = self._next_report = time.monotonic()

    def run(self) -> None:
        self._record_epoch(0, [self.job.student_logits] * 2)
        state: State = "finished"
        message = ""
        try:
            for epoch in range(1, self.recipe.epochs + 1):
                if not self._train_epoch(epoch):
                    state = "stopped"
                    break
        except DivergedError as error:
            state = "failed"
            message = (
                f"At step {len(self.steps) + 1}, {error} stopped being finite, so the run ended "
                f"with the weights of epoch {self.history[-1]['epoch']:g}; lower the learning "
                "rate or that term's weight."
            )
        self._save()
        self.folder.update(state=state, message=message)

    def _train_epoch(self, epoch: int) -> bool:
        """False if it was asked to stop."""
        for module in (
            self.student.classifier.network,
            self.control.classifier.network,
            self.objective,
        ):
            module.train()
        order = batch_order(len(self.labels), self.recipe.batch_size, self.recipe.seed, epoch)
        taken = 0
        while taken < len(order) and not self.folder.stop_request.exists():
            self._step(order[taken], epoch)
            taken += 1
        if taken:
            self._record_epoch(
                epoch - 1 + taken / len(order), self._logits_of_learners(self.job.data.val)
            )
        return taken == len(order)

    def _step(self, rows: np.ndarray, epoch: int) -> None:
        teacher_inputs, inputs, labels = self._batch(rows, epoch)
        step = len(self.steps)
        self._seed(step)
        terms = self.objective.terms(*self.objective.observe(teacher_inputs, inputs), labels)
        values = {name: term.item() for name, term in terms.items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise DivergedError(f"the {name} loss")
        total = self.objective.total(terms)
        norm = self.student.learn(total, step)

        self._seed(step)  # the same dropout
        control = task_loss(self.control.classifier(inputs), labels.to(total.device))
        self.control.learn(control, step)
        self.steps.append(
            {
                "step": step + 1,
                **values,
                "total": total.item(),
                "gradient_norm": norm,
                "control_task": control.item(),
            }
        )
        if time.monotonic() > self._next_report:
            began = time.monotonic()
            self.folder.write_table("steps", pd.DataFrame(self.steps))
            self._next_report = began + max(REPORT_SECONDS, 50 * (time.monotonic() - began))

    def _seed(self, step: int) -> None:
        seed = self.recipe.seed * 1_000_003 + step
        torch.default_generator.manual_seed(seed)
        if self.teacher.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _batch(self, rows: np.ndarray, epoch: int) -> tuple[Tensor, Tensor, Tensor]:
        """The teacher's inputs, the student's, and the labels."""
        recipe, theirs, ours = (
            self.recipe,
            self.job.teacher.preprocessing,
            self.job.student.preprocessing,
        )
        samples = [self.job.data.train[row] for row in rows]
        pictures = [self.pictures(sample) for sample in samples]
        views = [
            training_view(one, ours, recipe.seed, epoch, recipe.smallest_crop, recipe.flip)
            for one in samples
        ]
        inputs = viewed(pictures, views, ours)
        return (
            inputs if theirs == ours else viewed(pictures, views, theirs),
            inputs,
            self.labels[rows],
        )

    def _logits_of_learners(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        learners = [self.student.classifier, self.control.classifier]
        found: list[list[Tensor]] = [[], []]
        for batch in batches(samples, learners[0].batch_size):
            inputs = self.job.student.preprocessing([self.pictures(sample) for sample in batch])
            for learner, parts in zip(learners, found, strict=True):
                learner.network.eval()
                parts.append(observe_frozen(learner, inputs).logits.cpu())
        return [torch.cat(parts).numpy() for parts in found]

    def _record_epoch(self, epoch: float, logits: list[np.ndarray]) -> None:
        if not all(np.isfinite(one).all() for one in logits):
            raise DivergedError("the validation logits")
        labels = self.job.data.label_indices(self.job.data.val)
        row = {"epoch": epoch, "step": len(self.steps), "seconds": time.monotonic() - self._started}
        for prefix, learner, found in zip(
            ("", "control_"), (self.student, self.control), logits, strict=True
        ):
            scores = {
                "accuracy": (found.argmax(1) == labels).mean(),
                **fidelity(self.job.teacher_logits, found),
            }
            row |= {prefix + name: float(value) for name, value in scores.items()}
            learner.last_good = copy_of_weights(learner.classifier.network)
        self.history.append(row)
        self._validation_logits = logits
        self.folder.write_table("history", pd.DataFrame(self.history))

    def _save(self) -> None:
        self.folder.write_table("steps", pd.DataFrame(self.steps))
        for learner in (self.student, self.control):
            classifier = learner.classifier
            classifier.network.load_state_dict(classifier.network.state_dict() | learner.last_good)
            classifier.model.revised(head="trained").save(self.folder.weights(classifier.name))
        job, data = self.job, self.job.data
        tables = [
            self._predictions(
                "val", [job.teacher_logits, job.student_logits, *self._validation_logits]
            )
        ]
        if data.test:
            before = [
                self._logits(one, data.test)
                for one in (self.teacher, Classifier("start", job.student))
            ]
            tables.append(self._predictions("test", before + self._logits_of_learners(data.test)))
        self.folder.write_table("predictions", pd.concat(tables))

    def _predictions(self, split: str, logits: list[np.ndarray]) -> pd.DataFrame:
        samples = getattr(self.job.data, split)
        answers = zip(("teacher", "start", "student", "control"), logits, strict=True)
        return pd.DataFrame(
            {
                "split": split,
                "path": [sample.name for sample in samples],
                "label": self.job.data.label_indices(samples),
                **{name: found.argmax(1) for name, found in answers},
            }
        )

    def _logits(self, classifier: Classifier, samples: Sequence[Sample]) -> np.ndarray:
        return torch.cat(list(logit_batches(classifier, samples, self.pictures))).numpy()

    def _check_same_code(self, classifier: Classifier, measured: np.ndarray) -> None:
        """This process imports the user's modules itself, and may hold another version of them."""
        found = self._logits(classifier, self.job.data.val[:2])
        if not np.allclose(found, measured[:2], atol=1e-2 * np.abs(measured[:2]).max()):
            raise WorkbenchError(
                f"The {classifier.name} no longer gives what the study measured, so its "
                "code or the images have changed; restart the kernel and make the study again."
            )
