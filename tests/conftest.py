import os
import sys
from unittest.mock import patch

import pytest
from hypothesis import settings

import workbench as wb
from tests.toys import Net, model, trained, write_shapes
from workbench import cli
from workbench.distill.hints import HINT_METHODS
from workbench.distill.losses import SOFT_LOSSES

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["WORKBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Whatever a test writes to the working folder, such as runs, stays out of the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "shapes"
    for split, count, seed in (("train", 40, 0), ("val", 14, 100), ("test", 10, 200)):
        write_shapes(root / split, count, seed, masks=root.parent / "masks" / split)
    return root


@pytest.fixture(scope="session")
def few(tmp_path_factory):
    """Twelve training images and six for validation, for tests that run large networks."""
    root = tmp_path_factory.mktemp("few")
    write_shapes(root / "train", 4, size=(90, 70))
    write_shapes(root / "val", 2, 100, size=(90, 70))
    return root


@pytest.fixture(scope="session")
def networks():
    return {
        "big": trained(Net(12, seed=1), 80),
        "other": trained(Net(8, seed=2), 40),
        "student": trained(Net(4, seed=3), 10),
    }


@pytest.fixture
def study(shapes, networks):
    data = wb.load_data(shapes, masks=shapes.parent / "masks")
    teachers = {name: model(networks[name]) for name in ("big", "other")}
    return wb.Study(data, teachers, model(networks["student"]))


@pytest.fixture
def unregistered():
    """Whatever a test registers is forgotten afterwards."""
    with patch.dict(HINT_METHODS), patch.dict(SOFT_LOSSES):
        yield


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs it in this process, and gives what it printed or its error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["workbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code or capsys.readouterr().out

    return run


@pytest.fixture(autouse=True)
def no_check_fails(caplog):
    """A diagnosis outlives a check that crashes, which a test must not."""
    yield
    assert [one.message for one in caplog.get_records("call") if "The check" in one.message] == []
