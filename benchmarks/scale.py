"""Peak memory and time of every measure as the data grows: python -m benchmarks.scale

Each size runs in a process of its own, on JPEG files that are all validation.
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import timm
import torch

import workbench as wb
from benchmarks.machine import describe_machine, empty_cache
from tests.toys import CLASSES, shape_picture
from workbench.diagnose.measures import measures

SIZES = (2_000, 20_000)


def measure(folder: Path) -> tuple[float, float, float]:
    torch.manual_seed(0)
    teacher, student = (
        wb.load_model(timm.create_model(name, num_classes=3), size=128)
        for name in ("resnet18", "mobilenetv3_small_100")
    )
    began = time.perf_counter()
    data = wb.load_data(folder)
    loaded = time.perf_counter()
    study = wb.Study(data, teacher, student)
    measures(study.evidence, study.teachers[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
    return loaded - began, time.perf_counter() - loaded, peak


def main() -> None:
    print(f"{describe_machine()}\n\n| images | load (s) | measure (s) | peak memory (GB) |")
    print("| --- | --- | --- | --- |")
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder, empty_cache():
            for number in range(count):
                path = Path(folder, CLASSES[number % 3], f"{number}.jpg")
                path.parent.mkdir(exist_ok=True)
                shape_picture(CLASSES[number % 3], number, (320, 240))[0].save(path)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                load, measures, peak = pool.apply(measure, [Path(folder)])
        print(f"| {count:,} | {load:.1f} | {measures:.0f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
