"""The same work in the tools that people chain today, as their documentation shows it.

They get batches of 8, which are as quick as any here, and `no_grad` wherever it is possible.
"""

from pathlib import Path

import timm
import torch
from captum.attr import LayerGradCam
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from timm.task import LogitDistillationTask
from torch import nn
from torch.func import functional_call, grad, vmap
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler
from torch_cka import CKA
from torchcam.methods import GradCAM as TorchCAM
from torchdistill.core.distillation import get_distillation_box
from torchvision import transforms
from torchvision.datasets import ImageFolder

BATCH = 8


def photos(folder: Path, network: nn.Module, size: int, training: bool = False) -> ImageFolder:
    settings = timm.data.resolve_model_data_config(network) | {"input_size": (3, size, size)}
    steps = timm.data.create_transform(**settings).transforms
    if training:
        crop = transforms.RandomResizedCrop(size, (0.8, 1), interpolation=steps[0].interpolation)
        steps = [crop, transforms.RandomHorizontalFlip(), *steps[2:]]
    return ImageFolder(folder, transforms.Compose(steps))


@torch.no_grad()
def forward(network: nn.Module, images: ImageFolder) -> None:
    for inputs, _ in DataLoader(images, BATCH):
        network(inputs)


def forward_and_backward(network: nn.Module, images: ImageFolder) -> None:
    for inputs, labels in DataLoader(images, BATCH):
        cross_entropy(network(inputs), labels).backward()


def one_pass(teacher: nn.Module, student: nn.Module, images: ImageFolder) -> None:
    """The limit: one decode, one teacher forward, and one student forward and backward."""
    for inputs, labels in DataLoader(images, BATCH):
        with torch.no_grad():
            teacher(inputs)
        cross_entropy(student(inputs), labels).backward()


def captum_gradcam(network: nn.Module, images: ImageFolder) -> None:
    method = LayerGradCam(network, network.layer4)
    for inputs, labels in DataLoader(images, BATCH):
        method.attribute(inputs, labels, relu_attributions=True)


def pytorch_gradcam(network: nn.Module, images: ImageFolder) -> None:
    with GradCAM(network, [network.layer4]) as method:
        for inputs, labels in DataLoader(images, BATCH):
            method(inputs, [ClassifierOutputTarget(label) for label in labels.tolist()])


def torchcam_gradcam(network: nn.Module, images: ImageFolder) -> None:
    with TorchCAM(network, "layer4") as method:
        for inputs, labels in DataLoader(images, BATCH):
            method(labels.tolist(), network(inputs))


@torch.no_grad()
def cka_of_blocks(teacher: nn.Module, student: nn.Module, images: ImageFolder) -> None:
    blocks = [
        [path for path, _ in one.named_modules() if path[:5] == "layer" and path.count(".") == 1]
        for one in (teacher, student)
    ]
    loader = DataLoader(images, BATCH)
    CKA(teacher, student, "teacher", "student", *blocks).compare(loader, loader)


def gradient_loop(network: nn.Module, images: ImageFolder) -> None:
    parameters = list(network.parameters())
    sums, squares = [torch.zeros_like(one) for one in parameters], torch.zeros(len(parameters))
    for inputs, labels in DataLoader(images, 1):
        found = torch.autograd.grad(cross_entropy(network(inputs), labels), parameters)
        for place, gradient in enumerate(found):
            sums[place] += gradient
            squares[place] += gradient.square().sum()


def gradient_vmap(network: nn.Module, images: ImageFolder) -> None:
    parameters = {name: one.detach() for name, one in network.named_parameters()}

    def loss(weights: dict, image: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return cross_entropy(functional_call(network, weights, (image[None],)), label[None])

    sums, squares = dict.fromkeys(parameters, 0), dict.fromkeys(parameters, 0)
    for inputs, labels in DataLoader(images, BATCH):
        for name, each in vmap(grad(loss), (None, 0, 0))(parameters, inputs, labels).items():
            sums[name] += each.sum(0)
            squares[name] += each.square().sum()


def timm_run(
    teacher: nn.Module, student: nn.Module, train: ImageFolder, val: ImageFolder, epochs: int
) -> None:
    task = LogitDistillationTask(student, teacher, task_loss_weight=0.1, temperature=4)
    optimiser = torch.optim.AdamW(student.parameters(), 2e-4, fused=True)
    for _ in range(epochs):
        task.train()
        for inputs, labels in DataLoader(train, 32, shuffle=True):
            optimiser.zero_grad()
            task(inputs, labels)["loss"].backward()
            optimiser.step()
        forward(student.eval(), val)


def torchdistill_run(
    teacher: nn.Module, student: nn.Module, train: ImageFolder, val: ImageFolder, epochs: int
) -> None:
    outputs = {
        f"{role}_module_{part}": value
        for role in ("student", "teacher")
        for part, value in (("path", "."), ("io", "output"))
    }
    loss = {"key": "KDLoss", "kwargs": outputs | {"temperature": 4, "alpha": 0.1}}
    config = {
        "num_epochs": epochs,
        **{
            f"{split}_data_loader": {
                "dataset_id": split,
                "sampler": {"class_or_func": sampler},
                "kwargs": {"batch_size": 32},
            }
            for split, sampler in (("train", RandomSampler), ("val", SequentialSampler))
        },
        "teacher": {"forward_proc": "forward_batch_only", "requires_grad": False},
        "student": {"forward_proc": "forward_batch_only"},
        "optimizer": {"key": "AdamW", "kwargs": {"lr": 2e-4, "fused": True}},
        "criterion": {
            "key": "WeightedSumLoss",
            "kwargs": {"sub_terms": {"kd": {"criterion": loss, "weight": 1}}},
        },
    }
    sets, cpu = {"train": train, "val": val}, torch.device("cpu")
    box = get_distillation_box(teacher, student, sets, config, cpu, None, False, 1)
    for epoch in range(epochs):
        box.pre_epoch_process(epoch=epoch)
        for inputs, labels, extras in box.train_data_loader:
            box.post_forward_process(loss=box.forward_process(inputs, labels, extras))
        forward(student.eval(), val)
        box.post_epoch_process()
