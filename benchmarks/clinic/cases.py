"""Which faults are planted where. Thresholds were set on TUNING, and REPORTED is only scored."""

from dataclasses import dataclass

from workbench.demo.plants import HEALTHY, PLANTS

CAUSES = [name for name in PLANTS if name != HEALTHY]

OF_MODELS, OF_HISTORY = slice(16), slice(16, None)


@dataclass(frozen=True)
class Case:
    school: str
    faults: tuple[str, ...]
    strong: bool
    variety: int


def _each_cause(school: str, strong: bool, variety: int) -> list[Case]:
    cases = [Case(school, (cause,), strong, variety) for cause in CAUSES]
    if school.startswith("scenes") and not strong and variety % 3 == 2:
        # Scenes are coloured at random, so swapping their channels would be no fault.
        cases[CAUSES.index("preprocessing")] = Case(school, ("preprocessing",), strong, 0)
    return cases


def _healthy(school: str, varieties: tuple[int, ...] = (0, 1, 2)) -> list[Case]:
    return [Case(school, (HEALTHY,), other, one) for other in (False, True) for one in varieties]


def _pairs(school: str, variety: int, *pairs: str) -> list[Case]:
    return [Case(school, tuple(pair.split(" + ")), True, variety) for pair in pairs]


def _in_turn(*schools: str, causes: slice = slice(None)) -> list[Case]:
    """Each cause twice, mild and strong, in turn in three schools. The last has batch norm."""
    return [
        Case(
            schools[2 if cause == "stale-batchnorm" else (place + strong) % 3],
            (cause,),
            strong,
            place + 2 * strong + 1,
        )
        for place, cause in list(enumerate(CAUSES))[causes]
        for strong in (False, True)
    ]


TUNING = [
    *_each_cause("scenes", True, 0),
    *_each_cause("scenes", False, 1),
    *_each_cause("scenes-residual", True, 1),
    *_each_cause("scenes-residual", False, 2),
    *_each_cause("flowers-mobilenet", True, 1),
    *_each_cause("flowers-mobilenet", False, 2),
    *_each_cause("three-flowers-resnet", False, 0)[OF_MODELS],
    *_in_turn("beans-vit", "flowers-convnext", "beans-efficientnet"),
    *_each_cause("scenes-deep", True, 1)[OF_HISTORY],
    *_each_cause("scenes-deep", False, 2)[OF_HISTORY],
    *_in_turn("flowers-vit", "beans-convnext", "beans-mobilenet", causes=OF_HISTORY),
    *_healthy("scenes"),
    *_healthy("scenes-residual"),
    *_healthy("flowers-mobilenet"),
    *_healthy("beans-vit", (0, 2)),
    *_healthy("flowers-convnext", (0, 2)),
    *_healthy("three-flowers-resnet")[:1],
    *_healthy("beans-efficientnet")[:1],
    *_pairs(
        "scenes", 0,
        "class-order + preprocessing", "shortcut + stale-batchnorm", "label-noise + logit-scale",
        "overfitting + leakage", "dead-units + teacher-conflict", "rare-classes + class-order",
    ),
]  # fmt: skip
REPORTED = [
    *_each_cause("scenes-deep", True, 1)[OF_MODELS],
    *_each_cause("scenes-deep", False, 2)[OF_MODELS],
    *_each_cause("scenes-deep-runs", True, 1)[OF_HISTORY],
    *_each_cause("scenes-deep-runs", False, 2)[OF_HISTORY],
    *_in_turn("flowers-vit", "beans-convnext", "beans-mobilenet", causes=OF_MODELS),
    *_in_turn("beans-mobilenet", "flowers-vit", "beans-convnext", causes=OF_HISTORY),
    *_healthy("scenes-deep", (0, 1)),
    *_healthy("scenes-deep-runs", (2,)),
    *_healthy("flowers-vit", (0,)),
    *_healthy("beans-convnext", (0,)),
    *_healthy("beans-mobilenet", (2,)),
    *_healthy("beans-mobilenet", (0, 1)),
    *_pairs(
        "scenes-deep", 1,
        "shortcut + class-order", "preprocessing + label-noise", "stale-batchnorm + rare-classes",
        "overfitting + logit-scale", "undertrained + teacher-conflict", "capacity + leakage",
        "dead-units + no-dark-knowledge", "domain-shift + class-order", "weak-teacher + shortcut",
    ),
    *_pairs(
        "scenes-deep-runs", 1,
        "hint-dominates + leakage", "unstable-loss + preprocessing", "temperature + domain-shift",
    ),
    *_pairs("flowers-vit", 3, "class-order + leakage", "preprocessing + logit-scale"),
    *_pairs("beans-convnext", 3, "class-order + domain-shift", "preprocessing + leakage"),
    *_pairs("beans-mobilenet", 3, "stale-batchnorm + class-order", "undertrained + leakage"),
]  # fmt: skip
