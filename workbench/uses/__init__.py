"""Uses of distillation beyond a smaller copy. Each sets up an ordinary study and recipe."""

from workbench.uses.domains import domain_robust
from workbench.uses.few_labels import few_labels
from workbench.uses.new_classes import new_classes
from workbench.uses.private_labels import private_labels, release_labels
from workbench.uses.release import Release, load_release
from workbench.uses.reverse import reverse
from workbench.uses.robustness import robust_student
from workbench.uses.use import Judgement, Use

__all__ = [
    "Judgement",
    "Release",
    "Use",
    "domain_robust",
    "few_labels",
    "load_release",
    "new_classes",
    "private_labels",
    "release_labels",
    "reverse",
    "robust_student",
]
