"""Where networks run."""

import os
from contextlib import AbstractContextManager, nullcontext

import torch

from workbench.errors import WorkbenchError, first_line


def best_device() -> torch.device:
    """WORKBENCH_DEVICE if it is set; else CUDA (this process's, under torchrun), MPS or the CPU."""
    if chosen := os.environ.get("WORKBENCH_DEVICE"):
        try:
            return torch.zeros(1, device=chosen).device
        except (RuntimeError, AssertionError) as error:
            raise WorkbenchError(
                f"WORKBENCH_DEVICE={chosen} can't be used ({first_line(error)}); "
                "unset it, or set it to cpu."
            ) from None
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def seed_device(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type that training computes in, where that is not float32."""
    if device.type != "cuda":
        return None
    has_bfloat = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat else torch.float16


def mixed_precision(device: torch.device) -> AbstractContextManager:
    half = half_precision(device)
    return torch.autocast(device.type, half) if half else nullcontext()
