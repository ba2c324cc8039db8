"""Check the smallest member of every timm family, with random weights, against plain computations.

    python -m benchmarks.timm_families docs/timm-families.md     # or add family names to try a few

Each model is its own teacher on six images. `tests/oracles.py` says what "correct" means.
"""

import re
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import timm
import torch
import typer

import workbench as wb
from benchmarks.machine import describe_machine, empty_cache
from tests.oracles import check_student
from tests.toys import enlivened, write_shapes

LARGE = re.compile(r"large|huge|giant|gigantic|enormous|xl|so400m|_h_|_l_|101|152|200|269")


def smallest(family: str) -> str:
    """By parameter count, leaving out timm's own test models."""
    names = [name for name in timm.list_models(module=family) if not name.startswith("test_")]
    counts = {}
    for name in [name for name in names if not LARGE.search(name)] or names:
        with suppress(Exception), torch.device("meta"):
            counts[name] = sum(one.numel() for one in timm.create_model(name).parameters())
    return min(counts, key=counts.__getitem__, default=names[0])


def check(name: str, images: Path) -> tuple[str, str]:
    """The verdict, and the default heatmap layer or the reason."""
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=3)
    try:
        # Batch norm must fit these very images, or rounding errors grow until nothing compares.
        examples = wb.load_model(network).preprocessing(
            [sample.source.picture() for sample in wb.load_data(images).samples()]
        )
        enlivened(network, examples.shape[1:], examples)
        study = wb.Study(images, network, network, sample_size=16)
        check_student(study, network)
    except wb.WorkbenchError as error:
        return "refused", str(error)
    except Exception as error:
        return "WRONG", f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    layer = study.evidence.layer("student", None)
    return "correct", f"`{layer.path}`, {layer.shape}; {len(study.layers('student'))} stages"


def main(table: Path, families: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    warnings.simplefilter("ignore")
    rows = []
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        images = write_shapes(Path(folder), 2, size=(160, 128))
        for family in families or timm.list_modules():
            name = smallest(family)
            rows.append((family, name, *check(name, images)))
            print(*rows[-1], sep=" | ", flush=True)
    verdicts = [row[2] for row in rows]
    counts = ", ".join(
        f"{verdicts.count(one)} {one.lower()}" for one in ("correct", "refused", "WRONG")
    )
    lines = [
        "# timm families",
        "",
        f"Of {len(rows)} families in timm {timm.__version__}: {counts}. "
        "[Benchmarks](benchmarks.md#architectures) gives the method.",
        f"Measured on {describe_machine()}.",
        "",
        "| family | smallest member | result | default heatmap layer, or the message |",
        "| --- | --- | --- | --- |",
        *(f"| {' | '.join(row)} |" for row in rows),
    ]
    table.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
