"""The part of `Study` that readies a student for its auditor and its device."""

from collections.abc import Sequence

import pandas as pd

from workbench.data.pins import Pins
from workbench.distill import tradeoff
from workbench.export import costs, hardware, shipping
from workbench.export.hardware import Hardware
from workbench.export.shipping import Export
from workbench.files import PathLike
from workbench.names import STUDENT
from workbench.study.training import Training


class Shipping(Training):
    # Pinned images

    def pin(self, image: int, note: str | None = None) -> None:
        """Choose a row of `images` for the report. Pins are kept in the folder `runs`."""
        for row in self.evidence.rows(image):
            Pins(self.runs).add(self.data.val[row], note, self.evidence.model(STUDENT).identity)

    def unpin(self, image: int) -> None:
        for row in self.evidence.rows(image):
            Pins(self.runs).remove(self.data.val[row])

    @property
    def pins(self) -> pd.DataFrame:
        """The pinned rows of `images`, oldest first, each with its note."""
        pins = Pins(self.runs).among(self.data.val)
        return self.images.loc[list(pins)].assign(note=[pin.note for pin in pins.values()])

    # Deployment

    def export(self, path: PathLike, int8: bool = False) -> Export:
        """As `run.export`, for this study's student."""
        with self.evidence.lock:
            return shipping.export(self.evidence.model(STUDENT), self.data, path, int8)

    def deployment(
        self, models: Sequence[str] | None = None, threads: int = 1, again: bool = False
    ) -> pd.DataFrame:
        """Per model: size, multiply-adds, and latency in ONNX Runtime, alone and from a file.

        The timings are kept until the kernel ends, or until they are asked for `again`.
        """
        return costs.costs(self.evidence, self.evidence.names(models), threads, again)

    def quantised(self, threads: int = 1) -> pd.DataFrame:
        """The student as float32 and as int8: validation accuracy, its change, size and latency."""
        return costs.with_int8(self.evidence, threads)

    def tradeoff(self, threads: int = 1) -> pd.DataFrame:
        """Validation accuracy and latency, here and on any device, of each model and run."""
        return tradeoff.table(self.evidence, self.stored_runs(), self.runs, threads)

    def note_latency(self, model: str, device: str, milliseconds: float | None) -> None:
        """Keep what you measured on a device for a row of `tradeoff`, and all of the same build.

        None forgets it.
        """
        tradeoff.note(self.evidence, self.stored_runs(), self.runs, model, device, milliseconds)

    def hardware_breaches(self, profile: Hardware | None = None) -> pd.DataFrame:
        """The student's layers that break the profile: the rule, what was found, what to use."""
        with self.evidence.lock:
            return hardware.breaches(self.evidence.model(STUDENT), profile or Hardware())
