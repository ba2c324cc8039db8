"""The training loop."""

import os
import time
from collections.abc import Iterable
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pandas as pd
from torch import Tensor

from workbench.data.decoding import ImageFile
from workbench.distill import schedules
from workbench.distill.batches import Batch, Stream, rendered_ahead
from workbench.distill.control import Control, Course
from workbench.distill.examination import Examination
from workbench.distill.folder import Checkpoint, RunFolder, State
from workbench.distill.job import Materials, Plan
from workbench.distill.learner import DivergedError, Learner
from workbench.distill.objective import Objective
from workbench.distill.soft_targets import SoftTargets
from workbench.distill.starts import starting_model
from workbench.distill.teaching import Teaching
from workbench.measure import team
from workbench.models.classifier import Classifier
from workbench.names import STUDENT
from workbench.progress import progress

REPORT_SECONDS = 0.5


class Training:
    """Every process of a team runs it; only the first touches the folder."""

    def __init__(self, materials: Materials, plan: Plan, folder: RunFolder) -> None:
        self.materials, self.recipe, self.folder = materials, plan.recipe, folder
        self._began = self._next_report = time.monotonic()
        self.stream, self.teaching = Stream(materials, self.recipe), Teaching(materials, plan)
        self.soft = SoftTargets(self.recipe, materials.logits, materials.data.classes)
        self.examination = Examination(materials, plan, self.soft)
        start = starting_model(self.stream)
        student, objective = Classifier(STUDENT, start), Objective(self.soft, plan.pairs)
        if plan.pairs:
            objective.calibrate(student, self.teaching.lesson(self.stream.calibration()))
        self.student = Learner(student, objective)
        self.control = Control(self.stream, start, self.soft, self.examination)
        self.steps: list[dict[str, float]] = []
        self.history: list[dict[str, float]] = []
        self._answers: np.ndarray | None = None
        """On validation, at the end of the last epoch."""

    def run(self) -> None:
        if checkpoint := team.by_leader(self.folder.checkpoint):
            self.steps = team.by_leader(lambda: self.folder.table("steps")).to_dict("records")
            self._began -= checkpoint.history[-1]["seconds"]
            self._restore(checkpoint)
        else:
            self._end_epoch(0, plateaus=0)
            checkpoint = self._checkpoint()
        state: State = "finished"
        message = ""
        try:
            while len(self.history) <= self.recipe.epochs:
                if schedules.stops_early(self.recipe, self.history):
                    message = (
                        f"Validation KL stalled, so it ended after epoch {len(self.history) - 1}."
                    )
                    break
                if not self._train_epoch(len(self.history)):
                    state = "stopped"
                    break
                checkpoint = self._checkpoint()
                team.by_leader(lambda: self.folder.save_checkpoint(checkpoint))  # noqa: B023
        except DivergedError as error:
            state = "failed"
            message = (
                f"At step {len(self.steps) + 1}, {error}. The weights of epoch "
                f"{len(checkpoint.history) - 1} are kept."
            )
            self._restore(checkpoint)
        self._finish(state, message)

    def _train_epoch(self, epoch: int) -> bool:
        """False if it was asked to stop."""
        plateaus = schedules.plateaus(self.recipe, self.history)
        with progress(f"Epoch {epoch} of {self.recipe.epochs}") as report:
            for batch in self._batches(epoch, plateaus):
                if team.by_leader(self.folder.stop_request.exists):
                    if batch.index:
                        self._end_epoch(self.steps[-1]["epoch"], plateaus)
                    return False
                self._step(batch)
                report((batch.index + 1) / batch.count)
        self._end_epoch(epoch, plateaus)
        return True

    def _batches(self, epoch: int, plateaus: int) -> Iterable[Batch]:
        batches = self.stream.epoch(epoch, plateaus)
        # A dataset's items are read under global random seeds, which threads would disturb.
        are_files = all(isinstance(one.source, ImageFile) for one in self.materials.data.train)
        if self.student.classifier.device.type == "cpu" or not are_files:
            return batches
        return rendered_ahead(
            batches, [STUDENT, *self.recipe.teachers], min(8, os.cpu_count() or 1)
        )

    def _step(self, batch: Batch) -> None:
        phase = schedules.phase_at(self.recipe, batch.progress, self.soft.purity, self.history)
        lesson = self.teaching.lesson(batch.as_shown_to(self.student.classifier))
        row = {
            "step": len(self.steps) + 1,
            "epoch": batch.epoch - 1 + (batch.index + 1) / batch.count,
        }
        row |= self.student.learn(batch, lesson, phase) | asdict(phase)
        if lesson.logits is not None:
            row["temperature"] = (
                phase.temperature or self.soft.temperatures(lesson.logits, None).mean().item()
            )
        self.control.follow(batch)
        self.steps.append(row)
        if time.monotonic() > self._next_report and team.rank() == 0:
            began = time.monotonic()
            self.folder.write_table("steps", pd.DataFrame(self.steps))
            self._next_report = began + max(REPORT_SECONDS, 50 * (time.monotonic() - began))

    def _end_epoch(self, epoch: float, plateaus: int) -> None:
        logits = self.materials.logits[STUDENT]
        if epoch or self.recipe.afresh:
            logits = self.examination.logits(self.student.at_rest(), self.materials.data.val)
        self._answers = logits.argmax(1)
        taken = self.steps[int(self.history[-1]["step"]) :] if self.history else []
        row = {
            "epoch": epoch,
            "step": len(self.steps),
            **self.examination.scores(self.student, logits),
        }
        # The least that each weight was in the epoch: the rules act only while theirs is above 0.
        row |= {
            name: min((one[name] for one in taken), default=0)
            for name in ("soft_weight", "hint_weight")
        }
        self.history.append(
            row | {"plateaus": plateaus, "batch_size": self.stream.batch_size(plateaus)}
        )
        controls = [self.history[0]["accuracy"], *self.control.accuracies(self._course())]
        self.history[-1] |= {
            "control_accuracy": controls[-1],
            "seconds": time.monotonic() - self._began,
        }
        team.by_leader(self._write_tables)

    def _course(self) -> Course:
        return [
            (int(after["plateaus"]), int(after["step"] - before["step"]))
            for before, after in pairwise(self.history)
        ]

    def _write_tables(self) -> None:
        for name, rows in (("steps", self.steps), ("history", self.history)):
            self.folder.write_table(name, pd.DataFrame(rows))

    def _checkpoint(self) -> Checkpoint:
        states = {"student": self.student.state(), "control": self.control.state()}
        return Checkpoint(list(self.history), states)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.history, self._answers = list(checkpoint.history), None
        del self.steps[int(self.history[-1]["step"]) :]
        self.student.restore(checkpoint.states["student"])
        self.control.restore(checkpoint.states.get("control", {}))
        self.control.accuracies(self._course())
        team.by_leader(self._write_tables)

    def _finish(self, state: State, message: str) -> None:
        student, control = self.student.at_rest(), self.control.result(self._course())
        known = {} if self._answers is None else {"val": self._answers}
        tables = [
            self.examination.predictions(
                split,
                known[split] if split in known else self.examination.answers(student, split),
                answers,
            )
            for split, answers in control.answers.items()
            if len(answers)
        ]
        objective = self.student.objective
        for title in (pair.hint.title for pair in objective.pairs):
            if self.steps and not any(step[title] for step in self.steps):
                message += f" The hint {title} was 0 at every step, so it taught nothing."
        scales = zip(objective.pairs, objective.scales.tolist(), strict=True)

        def save(arm: str, weights: dict[str, Tensor] | None = None) -> None:
            student.model.revised(head="trained").save(self.folder.weights(arm), weights)

        def write() -> None:
            (self.folder.path / "predictions.parquet").unlink(missing_ok=True)  # of older weights
            save("student")
            save("control", control.weights)
            self.folder.write_table("predictions", pd.concat(tables))
            self.folder.end(
                state,
                message=message.strip(),
                hint_scales={pair.hint.title: scale for pair, scale in scales},
                control_was_reused=control.was_reused,
            )

        team.by_leader(write)
