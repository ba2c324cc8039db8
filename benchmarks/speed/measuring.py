"""The measures, against the chained tools and against the limit. All begin from the files."""

from collections.abc import Iterator
from functools import partial

import workbench as wb
from benchmarks.speed import peers
from benchmarks.speed.bench import (
    CONVNEXT,
    MOBILENET,
    RESNET18,
    RESNET50,
    VIT,
    Row,
    faster,
    flowers,
    near,
    network,
    race,
)

IMAGES = 96


def cold(repeats: int) -> Iterator[Row]:
    """Ours includes reading the folder, making the study and finding the networks' layers."""
    with flowers(val=IMAGES) as folder:
        teacher, student = network(RESNET50), network(RESNET18)
        images = peers.photos(folder / "val", student, 224)

        def ours() -> None:
            study = wb.Study(folder, teacher, student)
            study.measure()
            study.layer_similarity(None, "blocks", "blocks")
            for name in (*study.teachers, "student"):
                study.logits(name), study.heatmaps(name, range(IMAGES))
            assert study.gradient_variance()["images"].iloc[0] == IMAGES

        def chain(teacher: object, student: object) -> None:
            for step in (peers.forward, peers.captum_gradcam):
                step(teacher, images), step(student, images)
            peers.gradient_loop(student, images)
            peers.cka_of_blocks(teacher, student, images)  # last, since it leaves its hooks

        found = race(
            {
                "ours": lambda: ours,
                "chain": lambda: partial(chain, network(RESNET50), network(RESNET18)),
                "limit": lambda: partial(peers.one_pass, teacher, network(RESNET18), images),
            },
            repeats,
        )
    work = "cold: logits, Grad-CAMs, CKA of all blocks, gradient variance"
    yield faster(work, found["ours"], "the chain", found["chain"], 4)
    yield near("", found["ours"], "the limit", found["limit"], 1.25)


def _against(name: str, size: int, ask: object, others: dict, repeats: int) -> dict[str, float]:
    """With a study that has just been made, and has measured nothing."""
    with flowers(val=IMAGES) as folder:
        images = peers.photos(folder / "val", network(name), size)

        def ready() -> object:
            teacher, student = (wb.load_model(network(one), size=size) for one in (MOBILENET, name))
            return partial(ask, wb.Study(folder, teacher, student))

        rivals = {
            key: lambda work=work: partial(work, network(name), images)
            for key, work in others.items()
        }
        return race({"ours": ready} | rivals, repeats)


def gradcam(repeats: int) -> Iterator[Row]:
    def ask(study: wb.Study) -> None:
        study.heatmaps("student", range(IMAGES))

    rivals = {
        "pytorch-grad-cam": (peers.pytorch_gradcam, 3),
        "Captum": (peers.captum_gradcam, 1.3),
        "TorchCAM": (peers.torchcam_gradcam, 1.3),
    }
    plain = {"plain": peers.forward}
    found = _against(RESNET50, 224, ask, plain | {k: v[0] for k, v in rivals.items()}, repeats)
    yield near("Grad-CAM, ResNet-50", found["ours"], "a plain forward", found["plain"], 1.15)
    for peer, (_, factor) in rivals.items():
        yield faster("", found["ours"], peer, found[peer], factor)
    for title, name in (("ViT-tiny", VIT), ("ConvNeXt-atto", CONVNEXT)):
        found = _against(name, 224, ask, plain, repeats)
        yield near(f"Grad-CAM, {title}", found["ours"], "a plain forward", found["plain"], 1.15)


def variance(repeats: int) -> Iterator[Row]:
    rivals = {
        "plain": peers.forward_and_backward,
        "`vmap`": peers.gradient_vmap,
        "the loop": peers.gradient_loop,
    }
    subjects = {
        "ResNet-18 at 128 px": (RESNET18, 128),
        "ViT-tiny": (VIT, 224),
        "ConvNeXt-atto": (CONVNEXT, 224),
    }
    for title, (name, size) in subjects.items():
        found = _against(name, size, wb.Study.gradient_variance, rivals, repeats)
        ours, work = found["ours"], f"gradient variance, {title}"
        yield near(work, ours, "a forward and backward", found["plain"], 1.4)
        yield faster("", ours, "`vmap`", found["`vmap`"], 3)
        yield faster("", ours, "the loop", found["the loop"], 1)
