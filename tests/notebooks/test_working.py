"""The notebooks that work starts from, and what holds for every notebook."""

import re
import shutil

import numpy as np
import pytest
from scipy.io import savemat

from tests.notebooks.running import NAMES, NOTEBOOKS, read, run
from tests.toys import pretrained, real_photos

MODELS = ("resnet50", "resnet18")
CLAIMS = {
    "01-start-here": "start_here",
    "02-your-own-study": "",
    "03-diagnose-my-student": "diagnosing",
    "04-choose-hints-and-temperature": "choosing",
    "05-prepare-an-audit": "auditing",
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_working_notebook(name, tmp_path):
    run(name, tmp_path, CLAIMS[name])


@pytest.mark.parametrize("name", list(CLAIMS)[2:])
def test_it_takes_the_users_own_models_as_its_first_cell_shows(name, tmp_path, shapes):
    shutil.copytree(shapes, tmp_path / "photos")
    (tmp_path / "log.csv").write_text("loss\n" + "1\n0.9\n" * 20, encoding="utf-8")
    checkpoints = (
        "import timm, torch\n"
        "for file in ('teacher.pth', 'student.pth'):\n"
        "    torch.save(timm.create_model('resnet10t', num_classes=3).state_dict(), file)"
    )
    smaller = [(f'"{one}", checkpoint', '"resnet10t", size=48, checkpoint') for one in MODELS]
    edits = [("\n# study = ", "\nstudy = "), ("\n#  ", "\n"), ("\n# )", "\n)"), *smaller]
    cells = run(name, tmp_path, first=checkpoints, edits=edits)
    assert "resnet10t" in cells[1].source and cells[-1].outputs


@pytest.mark.parametrize("source", ["folder", "torchvision"])
def test_real_photos(source, tmp_path):
    """Few of them; and in place of the download, in the files that torchvision would unpack."""
    pretrained("resnet50.a1_in1k"), pretrained("mobilenetv3_small_100.lamb_in1k")
    kinds = sorted(real_photos("flowers").glob("*/"))
    photos = [
        (place, one) for place, kind in enumerate(kinds) for one in sorted(kind.iterdir())[:16]
    ]
    unpacked = tmp_path / "data" / "flowers-102"
    for number, (place, photo) in enumerate(photos, 1):
        for copy in (
            unpacked / f"jpg/image_{number:05}.jpg",
            tmp_path / f"own/{place}x/{number}.jpg",
        ):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, copy)
    numbers = np.arange(1, len(photos) + 1)
    savemat(unpacked / "imagelabels.mat", {"labels": [place + 1 for place, _ in photos]})
    savemat(unpacked / "setid.mat", {"trnid": numbers[::2], "valid": numbers[1::2]})
    unchecked = (
        "from torchvision.datasets import Flowers102 as F\n"
        "F._check_integrity, F.classes = lambda self: True, F.classes[:5]"
    )
    edits = [("FOLDER = None", "FOLDER = 'own'")] if source == "folder" else []
    run("06-real-photos", tmp_path, "real_photos", unchecked, edits)


@pytest.mark.parametrize("name", NAMES)
def test_it_is_stored_without_outputs_and_its_links_lead_to_notebooks(name):
    cells = read(name).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    for target in re.findall(r"\]\(([^)]*\.ipynb)\)", " ".join(cell.source for cell in cells)):
        assert ((NOTEBOOKS / name).parent / target).is_file()
