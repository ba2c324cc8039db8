"""The hint methods, one to a file. A line here makes one available to recipes and panels."""

from workbench.distill.hints.attention import Attention
from workbench.distill.hints.base import HintLoss
from workbench.distill.hints.cka import CKA
from workbench.distill.hints.correlation import Correlation
from workbench.distill.hints.fitnet import FitNet
from workbench.distill.hints.gradcam import GradCAM
from workbench.distill.hints.masked import Masked
from workbench.distill.hints.window import Window

HINT_METHODS: dict[str, type[HintLoss]] = {
    "attention": Attention,
    "fitnet": FitNet,
    "masked": Masked,
    "window": Window,
    "gradcam": GradCAM,
    "correlation": Correlation,
    "cka": CKA,
}
