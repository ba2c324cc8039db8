"""Check the smallest member of every timm family, with random weights, against plain computations.

    python -m benchmarks.timm_families docs/timm-families.md     # add families to redo only those

Each model is its own teacher on six images. `tests/oracles.py` says what "correct" means.
"""

import gc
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
from benchmarks.machine import empty_cache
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


def input_size(network: torch.nn.Module) -> tuple[int, int]:
    """The published size or, where that is large and the network takes another, a smaller one."""
    published = wb.load_model(network).preprocessing.size
    for side in (224, 240, 252, 256) if published[0] > 256 else ():
        with suppress(Exception), torch.no_grad():
            network.eval()(torch.zeros(1, 3, side, side))
            return side, side
    return published


def check(name: str, images: Path) -> tuple[str, str]:
    """The verdict, and the default heatmap layer or the reason."""
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=3)
    try:
        # Batch norm must fit these very images, or rounding errors grow until nothing compares.
        # The study leaves padding out of CKA, and the plain computation doesn't.
        model = wb.load_model(network, size=input_size(network), crop_mode="center")
        examples = model.preprocessing(
            [sample.source.picture() for sample in wb.load_data(images).samples()]
        )
        enlivened(network, examples.shape[1:], examples)
        study = wb.Study(images, model, model, sample_size=16)
        check_student(study, network)
    except wb.WorkbenchError as error:
        return "refused", str(error)
    except Exception as error:
        return "WRONG", f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    layer = study.evidence.layer("student", None)
    return "correct", f"`{layer.path}`, {layer.shape}; {len(study.layers('student'))} stages"


def write(table: Path, rows: dict[str, list[str]]) -> None:
    verdicts = [row[1] for row in rows.values()]
    counts = ", ".join(
        f"{verdicts.count(one)} {one.lower()}" for one in ("correct", "refused", "WRONG")
    )
    lines = [
        "# timm families",
        "",
        f"Of {len(rows)} families in timm {timm.__version__}: {counts}. "
        "[Benchmarks](benchmarks.md#architectures) gives the method.",
        "",
        "| family | smallest member | result | default heatmap layer, or the message |",
        "| --- | --- | --- | --- |",
        *(f"| {' | '.join([family, *rows[family]])} |" for family in sorted(rows)),
    ]
    table.write_text("\n".join(lines) + "\n", encoding="utf-8")


def main(table: Path, families: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    warnings.simplefilter("ignore")
    rows = {}
    if families and table.exists():
        stored = [line[2:-2].split(" | ") for line in table.read_text("utf-8").splitlines()[6:]]
        rows = {family: cells for family, *cells in stored}
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        images = write_shapes(Path(folder), 2, size=(160, 128))
        for family in families or timm.list_modules():
            name = smallest(family)
            rows[family] = [name, *check(name, images)]
            print(family, *rows[family], sep=" | ", flush=True)
            write(table, rows)
            gc.collect()


if __name__ == "__main__":
    typer.run(main)
