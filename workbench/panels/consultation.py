"""A diagnosis and the tests of its fixes, worked out while the notebook stays usable."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from workbench.data.datasets import Item
from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.finding import Finding
from workbench.panels.feedback import error_of
from workbench.progress import Listener, reporting_to

if TYPE_CHECKING:
    from workbench.study import Study


class Consultation:
    """For one student and teacher. `announce` is called whenever there is something new."""

    def __init__(self, study: "Study", teacher: str, announce: Callable[[set[str]], None]) -> None:
        self._study, self._teacher, self._announce = study, teacher, announce
        self.diagnosis: Diagnosis | None = None
        self.testing: Finding | None = None
        self.error = ""
        self.is_busy = self._has_begun = self._should_stop = False

    def begin(self) -> None:
        def diagnose() -> None:
            for so_far in self._study.diagnose_stepwise(self._teacher):
                self.diagnosis = so_far
                self._announce({"diagnosis"})

        if not self._has_begun:
            self._has_begun = True
            self._work(diagnose, lambda task, share: None)

    def test(self, finding: Finding, listener: Listener) -> None:
        if not self.is_busy:
            self.testing = finding
            self._work(finding.test, listener)

    def stop(self) -> None:
        self._should_stop = True

    def _work(self, action: Callable[[], object], listener: Listener) -> None:
        def report(task: str, share: float) -> None:
            if self._should_stop or not threading.main_thread().is_alive():
                raise KeyboardInterrupt  # which stops any run too
            listener(task, share)

        def work() -> None:
            try:
                with reporting_to(report):
                    self.error = error_of(action)
            except KeyboardInterrupt:
                self._has_begun = self.testing is not None  # an unfinished diagnosis begins again
            finally:
                changed = {"diagnosis", *["runs"] * (self.testing is not None)}
                self.is_busy, self.testing = False, None
                self._announce(changed)

        self.is_busy, self._should_stop, self.error = True, False, ""
        self._announce({"diagnosis"})
        # A dataset's items are read under the global random seeds, which cells may be using.
        if any(isinstance(one.source, Item) for one in self._study.data.samples()):
            work()
        else:
            threading.Thread(target=work, name="consultation").start()
