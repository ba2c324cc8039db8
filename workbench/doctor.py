"""`workbench doctor`: what is wrong with an installation. It must work when imports don't."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement

from workbench.errors import WorkbenchError, first_line
from workbench.files import bundled, cache_folder, without_cache
from workbench.progress import reporting_to

DISTRIBUTION = "distillation-workbench"
PIP = f'"{sys.executable}" -m pip install'
EXTENSIONS = {
    "@jupyter-widgets/jupyterlab-manager": "jupyterlab_widgets",
    "anywidget": "anywidget",
    "jupyterlab-plotly": "plotly",
}
LEAST_FREE_BYTES = 1024**3


@dataclass(frozen=True)
class Result:
    subject: str
    is_fine: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok ' if self.is_fine else 'FIX'}  {self.subject}: {self.text}"


def _packages() -> str:
    wanted = [Requirement(line) for line in metadata.requires(DISTRIBUTION) or ()]
    needed = [one for one in wanted if not one.marker]
    installed = {one: next(iter(metadata.distributions(name=one.name)), None) for one in needed}
    unmet = [
        f'"{one}"'
        for one, found in installed.items()
        if found is None or not one.specifier.contains(found.version, prereleases=True)
    ]
    if unmet:
        raise WorkbenchError(f"Some are missing or too old. Run: {PIP} {' '.join(unmet)}")
    return f"workbench {metadata.version(DISTRIBUTION)} and the {len(needed)} that it needs"


def _torch() -> str:
    import torch

    import_module("torchvision")  # which fails beside a torch that it wasn't built for
    from workbench.models.devices import best_device

    device = best_device()
    torch.ones(2, device=device).sum().item()
    if device.type == "cpu" and shutil.which("nvidia-smi") and not torch.cuda.is_available():
        return f"{torch.__version__} on the CPU; for the NVIDIA GPU, see pytorch.org/get-started"
    return f"{torch.__version__} on {device}, with {torch.get_num_threads()} threads"


def _extensions() -> str:
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_page_config

    page = get_page_config(jupyter_path("labextensions"))
    installed = {extension["name"] for extension in page["federated_extensions"]}
    for extension, package in EXTENSIONS.items():
        if extension not in installed:
            raise WorkbenchError(
                f"JupyterLab lacks {extension}. Run: {PIP} --force-reinstall --no-deps {package}"
            )
        if extension in page["disabledExtensions"]:
            raise WorkbenchError(
                f"One is switched off. Run: jupyter labextension enable {extension}"
            )
    return "widgets and charts are enabled"


def _kernel() -> str:
    from jupyter_client.kernelspec import get_kernel_spec

    spec = get_kernel_spec("python3")
    program = Path(spec.argv[0])
    # Jupyter starts a bare "python" with the interpreter that it runs in itself.
    if program.is_absolute() and program.parent != Path(sys.executable).parent:
        raise WorkbenchError(
            f"Notebooks would run in another Python, {program}. Remove {spec.resource_dir}, or "
            f'run: "{sys.executable}" -m ipykernel install --sys-prefix'
        )
    return "notebooks run in this Python"


def _writable(folder: Path, remedy: str) -> str:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WorkbenchError(f"{folder} can't be written to ({error.strerror}); {remedy}") from None
    if (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
        raise WorkbenchError(f"{folder} has {free / 1e6:,.0f} MB free; make it 1 GB, or {remedy}")
    return f"{folder}, with {free / 1e9:,.0f} GB free"


def _demo() -> str:
    """Through the bundled files, the training process and ONNX Runtime."""
    from workbench.demo import kit
    from workbench.distill.recipe import Recipe
    from workbench.study import Study

    if not any(bundled("notebooks").glob("course/*.ipynb")):
        raise FileNotFoundError("the notebooks are missing")
    data = kit.scenes(train=64)
    few = replace(data, val=data.val[:32], test=())
    with tempfile.TemporaryDirectory() as folder, without_cache(), reporting_to(lambda *_: None):
        study = Study(few, kit.model("resnet"), kit.model("student"), runs=folder)
        study.distill(Recipe(epochs=1)).export(Path(folder, "student.onnx"))
    return "measured, trained and exported"


REINSTALL = "Install the workbench again, in a new environment."
CHECKS: dict[str, tuple[Callable[[], str], str]] = {
    "packages": (_packages, REINSTALL),
    "PyTorch": (_torch, f"Install a matching pair: {PIP} --force-reinstall torch torchvision"),
    "JupyterLab": (_extensions, f"Run: {PIP} --force-reinstall jupyterlab"),
    "kernel": (_kernel, f"Run: {PIP} --force-reinstall ipykernel"),
    "cache": (lambda: _writable(cache_folder(), "set WORKBENCH_CACHE to another."), ""),
    "this folder": (lambda: _writable(Path.cwd(), "start from another."), ""),
    "a small study": (_demo, f"Mend anything above first. Otherwise: {REINSTALL}"),
}
"""Each check, and what to do if it fails in a way that it doesn't explain itself."""


def examine() -> Iterator[Result]:
    for subject, (check, remedy) in CHECKS.items():
        try:
            yield Result(subject, True, check())
        except WorkbenchError as error:
            yield Result(subject, False, str(error))
        except Exception as error:
            yield Result(subject, False, f"{type(error).__name__}: {first_line(error)}. {remedy}")
