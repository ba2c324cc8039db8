"""Finding a network's weights in a checkpoint, and loading them strictly."""

import re
from collections import Counter
from collections.abc import Container, Iterable

from torch import Tensor, nn

from workbench.errors import WorkbenchError, listing, unknown
from workbench.models.checkpoints import Checkpoint
from workbench.models.heads import Head, linear_layers, resize_head

WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
AVERAGED = re.compile(r"(?<![a-z])ema(?![a-z])", re.IGNORECASE)
COUNTERS = ("num_batches_tracked", "n_averaged")


def load_weights(
    network: nn.Module, name: str, checkpoint: Checkpoint, entry: str | None, may_lack_head: bool
) -> str:
    """Load in place, the head resized to the file's class count. Says which weights it took."""
    own = {
        _bare(key): key for key, value in network.state_dict().items() if isinstance(value, Tensor)
    }
    stored = {_bare(key): value for key, value in checkpoint.tensors.items()}
    learnt = {_bare(key) for key, _ in network.named_parameters()}
    prefix = _choose(_entries(learnt, stored), checkpoint.name, entry)
    found = _below(prefix, stored)
    if AVERAGED.search(prefix):  # an average of the parameters alone shares the model's buffers
        whole = _below(_entries(own, stored)[0], stored)
        found = {key: whole[key] for key in whole.keys() & own.keys() - learnt} | found
    _match_class_count(network, found)

    current = network.state_dict()
    missing = [key for key in own if key not in found and not key.endswith(COUNTERS)]
    missing = _without_ties(missing, found, {bare: current[key] for bare, key in own.items()})
    if may_lack_head:
        head = tuple(_bare(f"{path}.") for path in list(linear_layers(network))[-1:])
        missing = [key for key in missing if not key.startswith(head)]
    extra = [key for key in found if key not in own and not key.endswith(COUNTERS)]
    reshaped = [key for key in own if key in found and found[key].shape != current[own[key]].shape]
    if missing or extra or reshaped:
        faults = {"lacks": missing, "has no place for": extra, "has other shapes for": reshaped}
        detail = "; ".join(
            f"it {fault} {listing(keys, 2)}" for fault, keys in faults.items() if keys
        )
        likely = (
            "another width or input size" if not (missing or extra)
            else "a larger network" if not missing
            else "another architecture or library"
        )  # fmt: skip
        raise WorkbenchError(
            f"{checkpoint.name!r} doesn't fit {name} ({detail}), so it is probably from {likely}; "
            "give the architecture and arguments that it was trained with."
        )
    network.load_state_dict(
        current | {own[key]: value for key, value in found.items() if key in own}
    )
    place = f", entry {prefix[:-1]!r}" if prefix else ""
    return f"Weights from {checkpoint.name!r}{place}."


def _bare(key: str) -> str:
    """Without what DataParallel and torch.compile add, at any depth."""
    return WRAPPERS.sub("", key)


def _below(prefix: str, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)
    }


def _entries(own: Container[str], stored: Iterable[str]) -> list[str]:
    """The prefixes under which the file holds most of the network's keys."""
    votes: Counter[str] = Counter()
    for key in stored:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        votes.update(key[:start] for start in starts if key[start:] in own)
    most = max(votes.values(), default=0)
    return [prefix for prefix, count in votes.items() if count == most] or [""]


def _choose(prefixes: list[str], file: str, entry: str | None) -> str:
    names = [prefix[:-1] for prefix in prefixes]
    if entry is not None:
        wanted = _bare(f"{entry}.")
        matches = [p for p in prefixes if p == wanted] or [
            p for p in prefixes if f".{wanted}" in f".{p}"
        ]
        if not matches:
            raise unknown(f"set of weights in {file!r} called", entry, names)
    else:
        # A script that keeps a moving average reports that model's accuracy.
        averaged = [prefix for prefix in prefixes if AVERAGED.search(prefix)]
        matches = averaged if len(prefixes) == 2 and averaged else prefixes
    if len(matches) > 1:
        raise WorkbenchError(
            f"{file!r} holds several sets of weights ({listing(names)}); choose one with weights=."
        )
    return matches[0]


def _match_class_count(network: nn.Module, found: dict[str, Tensor]) -> None:
    layers: dict[str, Head] = linear_layers(network)
    if not layers:
        return
    built_for = len(list(layers.values())[-1].weight)
    for path, layer in layers.items():
        weight = found.get(_bare(f"{path}.weight"))
        if weight is None or weight.shape[1:] != layer.weight.shape[1:]:
            continue
        if len(layer.weight) == built_for != len(weight):
            resize_head(network, path, len(weight))


def _without_ties(
    missing: list[str], found: dict[str, Tensor], own: dict[str, Tensor]
) -> list[str]:
    """safetensors stores a tensor that two modules share only once."""
    loaded = {own[key].data_ptr() for key in found if key in own}
    return [key for key in missing if own[key].data_ptr() not in loaded]
