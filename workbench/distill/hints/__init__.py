"""The hint methods, one to a file. A line here makes one available to recipes and panels."""

from workbench.distill.hints.attention import Attention
from workbench.distill.hints.base import HintLoss
from workbench.distill.hints.fitnet import FitNet

HINT_METHODS: dict[str, type[HintLoss]] = {
    "attention": Attention,
    "fitnet": FitNet,
}
