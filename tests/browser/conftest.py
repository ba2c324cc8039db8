import pytest

from tests.browser.jupyterlab import CHROMIUM, browsing, serving
from tests.toys import require


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    require(CHROMIUM, "needs Chromium on PATH, or its path in WORKBENCH_CHROMIUM")
    home = tmp_path_factory.mktemp("home")
    (home / "jupyter_config_dir").mkdir()
    careless = "c.IdentityProvider.token = ''\nc.ServerApp.ip = '127.0.0.2'\n"
    (home / "jupyter_config_dir" / "jupyter_server_config.py").write_text(
        careless, encoding="utf-8"
    )
    with serving(home) as server:
        yield server


@pytest.fixture
def page(server):
    with browsing() as page:
        yield page
