"""Rebuild `assets/`: choose the garments, then train the networks, or those that are named.

    python scripts/build_demo.py FOLDER_WITH_THE_FASHION_MNIST_GZ_FILES [NAME]...

Debian's `dataset-fashion-mnist` package puts them in /usr/share/datasets/fashion-mnist.
"""

import gzip
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from safetensors.torch import save_file
from torch import nn

from workbench.demo import networks
from workbench.demo.scenes import CHANCE, CLASSES, FAMILIAR, MEAN, SPLITS, STD, Scene, scenes

ASSETS = Path(__file__).parents[1] / "assets"
BATCH = 64


def read_fashion(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def balanced(labels: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The positions of each class's images number `start` to `stop`."""
    per_class = [np.flatnonzero(labels == label)[start:stop] for label in range(len(CLASSES))]
    return np.sort(np.concatenate(per_class))


def draw(composed: list[Scene]) -> tuple[torch.Tensor, torch.Tensor]:
    pixels = torch.from_numpy(np.stack([np.asarray(scene.picture()) for scene in composed]))
    return pixels.permute(0, 3, 1, 2), torch.tensor([scene.label for scene in composed])


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels / 255 - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]


def train(network: nn.Module, pixels: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * -(-len(labels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(BATCH):
            batch = pixels[rows]
            batch[::2] = batch[::2].flip(-1)
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(normalised(batch)), labels[rows]).backward()
            optimiser.step()
            schedule.step()


@torch.no_grad()
def accuracy(network: nn.Module, pixels: torch.Tensor, labels: torch.Tensor) -> float:
    return (network.eval()(normalised(pixels)).argmax(1) == labels).float().mean().item()


def familiar(pixels: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    places = torch.tensor([FAMILIAR.index(one) if one in FAMILIAR else -1 for one in CLASSES])
    kept = places[labels] >= 0
    return pixels[kept], places[labels][kept]


def main(fashion: Path, names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    garments, labels = read_fashion(fashion, "train")
    held_out, held_out_labels = read_fashion(fashion, "t10k")
    arrays = {}
    for split, source, source_labels, rows in [
        ("train", garments, labels, balanced(labels, 0, 300)),
        ("val", held_out, held_out_labels, balanced(held_out_labels, 0, 100)),
        ("test", held_out, held_out_labels, balanced(held_out_labels, 100, 200)),
    ]:
        arrays[split], arrays[f"{split}_labels"] = source[rows], source_labels[rows]
    np.savez_compressed(ASSETS / "garments.npz", **arrays)

    tagged, validation = (
        draw(scenes(arrays[split], arrays[f"{split}_labels"], *SPLITS[split]))
        for split in ("train", "val")
    )
    others = balanced(labels, 300, len(labels))
    honest = draw(scenes(garments[others], labels[others], 1_000_000, CHANCE))
    lessons = [("student", networks.student, tagged, 6, validation)]
    lessons += [(name, build, honest, 8, validation) for name, build in networks.TEACHERS.items()]
    lessons += [("veteran", networks.veteran, familiar(*honest), 4, familiar(*validation))]
    for name, build, (pixels, targets), epochs, exam in lessons:
        if names and name not in names:
            continue
        torch.manual_seed(0)
        network = build()
        train(network, pixels, targets, epochs)
        weights = {key: value.contiguous() for key, value in network.state_dict().items()}
        save_file(weights, ASSETS / f"{name}.safetensors")
        print(f"{name}: {accuracy(network, *exam):.1%} on validation", flush=True)


if __name__ == "__main__":
    typer.run(main)
