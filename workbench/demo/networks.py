"""The demo's small networks. Each takes 64 px scenes and ends on an 8×8 grid."""

from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

from workbench.demo.scenes import CLASSES, FAMILIAR


def convolution(
    inputs: int, outputs: int, stride: int = 1, kernel: int = 3, groups: int = 1, relu: bool = True
) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        norm=nn.BatchNorm2d(outputs),
    )
    if relu:
        layers["relu"] = nn.ReLU(inplace=True)
    return nn.Sequential(layers)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = convolution(inputs, outputs, stride)
        self.second = convolution(outputs, outputs, relu=False)
        self.skip = convolution(inputs, outputs, stride, kernel=1, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features)) + self.skip(features)).relu()


def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        convolution(inputs, inputs, stride, groups=inputs), convolution(inputs, outputs, kernel=1)
    )


def classifier(*stages: nn.Module, width: int, classes: int = len(CLASSES)) -> nn.Sequential:
    layers = OrderedDict((f"stage{number}", stage) for number, stage in enumerate(stages, 1))
    layers.update(
        pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), head=nn.Linear(width, classes)
    )
    return nn.Sequential(layers)


def resnet(classes: int = len(CLASSES)) -> nn.Module:
    return classifier(
        convolution(3, 16, 2),
        Residual(16, 32, 2),
        Residual(32, 64, 2),
        Residual(64, 96, 1),
        width=96,
        classes=classes,
    )


def veteran() -> nn.Module:
    return resnet(len(FAMILIAR))


def vgg() -> nn.Module:
    return classifier(
        convolution(3, 16, 2, kernel=5),
        nn.Sequential(nn.MaxPool2d(2), convolution(16, 32), convolution(32, 32)),
        nn.Sequential(nn.MaxPool2d(2), convolution(32, 64), convolution(64, 64)),
        nn.Sequential(convolution(64, 80), convolution(80, 80)),
        width=80,
    )


def mobilenet() -> nn.Module:
    return classifier(
        convolution(3, 16, 2),
        nn.Sequential(separable(16, 48, 2), separable(48, 48)),
        nn.Sequential(separable(48, 96, 2), separable(96, 96)),
        nn.Sequential(separable(96, 224), separable(224, 224)),
        width=224,
    )


def student(width: float = 1.0) -> nn.Module:
    first, second, third, last = (round(width * channels) for channels in (16, 24, 32, 48))
    return classifier(
        convolution(3, first, 2),
        convolution(first, second, 2),
        convolution(second, third, 2),
        convolution(third, last),
        width=last,
    )


TEACHERS: dict[str, Callable[[], nn.Module]] = {
    "resnet": resnet,
    "vgg": vgg,
    "mobilenet": mobilenet,
}
