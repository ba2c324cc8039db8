"""Each use, measured against its control as its notebook says."""

import pytest

from tests.notebooks.running import NAMES, run

USES = [name for name in NAMES if name.startswith("further-uses/")]
CLAIMS = ("domains", "robustness", "privacy", "new_classes", "few_labels", "reverse")


@pytest.mark.parametrize(("name", "claims"), list(zip(USES, CLAIMS, strict=True)))
def test_a_further_use(name, claims, tmp_path):
    run(name, tmp_path, claims)
