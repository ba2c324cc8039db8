"""How good mixed soft labels are at each consensus strength: python -m benchmarks.consensus"""

import torch

import workbench as wb
from workbench.distill.soft_targets import SoftTargets

STRENGTHS = (0, 1, 3, 10, 30, 100)
GROUPS = {
    "three sound teachers": ("resnet", "vgg", "mobilenet"),
    "two sound, one that took the shortcut": ("resnet", "vgg", "student"),
}


def main() -> None:
    study = wb.demo()
    logits = {name: study.logits(name) for name in (*study.teachers, "student")}
    labels = torch.from_numpy(study.evidence.labels)
    print(f"| strength | {' | '.join(map(str, STRENGTHS))} |\n| --- |{' --- |' * len(STRENGTHS)}")
    for title, names in GROUPS.items():
        recipes = wb.Recipe(teachers=names, mixing="consensus").varied(consensus_strength=STRENGTHS)
        mixed = (torch.from_numpy(SoftTargets(one, logits).together(logits)) for one in recipes)
        losses = (torch.nn.functional.nll_loss(one, labels) for one in mixed)
        print(f"| {title} | {' | '.join(f'{loss:.3f}' for loss in losses)} |")


if __name__ == "__main__":
    main()
