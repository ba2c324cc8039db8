"""Knowledge distillation (Hinton, Vinyals and Dean, 2015)."""

from torch import Tensor

from workbench.formulas.distributions import kl_divergence


def kd(student: Tensor, teacher: Tensor, classes: Tensor) -> Tensor:
    return kl_divergence(teacher, student)
