"""Peak memory of all the measures, in a process of its own for each number of images."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from benchmarks.machine import empty_cache
from benchmarks.speed.bench import CLASSES, RESNET18, RESNET50, Row, network, under
from tests.toys import write_shapes
from workbench.diagnose.measures import measures

IMAGES = (320, 3200)


def _peak(folder: Path) -> float:
    study = wb.Study(folder, network(RESNET50), network(RESNET18))
    measures(study.evidence, study.teachers[0])
    study.gradient_variance(study.teachers[0])
    status = Path("/proc/self/status").read_text(encoding="utf-8")  # ru_maxrss is inherited
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e9


def memory(repeats: int) -> Iterator[Row]:
    for count in IMAGES:
        with tempfile.TemporaryDirectory() as folder, empty_cache():
            write_shapes(Path(folder), count // CLASSES, names="abcde", size=(640, 480))
            peak = float(subprocess.check_output([sys.executable, "-m", __name__, folder]))
        yield under(f"peak memory, ResNet-50 → ResNet-18, {count:,} images", peak, "GB", 3)


if __name__ == "__main__":
    print(_peak(Path(sys.argv[1])))
