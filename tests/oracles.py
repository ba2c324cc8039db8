"""The measures computed the slow and obvious way, sharing no code with the package."""

import copy
from itertools import pairwise

import numpy as np
import torch


def hsic(k, m):
    """Song et al. (2012), equation 5."""
    n = len(k)
    k, m = k - np.diag(np.diag(k)), m - np.diag(np.diag(m))
    ones = np.ones(n)
    return (
        np.trace(k @ m)
        + (ones @ k @ ones) * (ones @ m @ ones) / ((n - 1) * (n - 2))
        - 2 / (n - 2) * (ones @ k @ m @ ones)
    ) / (n * (n - 3))


def cka(first, second, groups):
    x, y = (np.asarray(side, np.float64).reshape(len(side), -1) for side in (first, second))
    sums = np.zeros(3)
    for rows in groups:
        k, m = x[rows] @ x[rows].T, y[rows] @ y[rows].T
        sums += hsic(k, m), hsic(k, k), hsic(m, m)
    return sums[0] / np.sqrt(sums[1] * sums[2])


def output_of(network, path, inputs):
    kept = []
    handle = network.get_submodule(path).register_forward_hook(_keeping(kept))
    with torch.no_grad():
        network(inputs)
    handle.remove()
    return kept[-1]


def per_image_gradients(network, inputs, loss):
    """{module path: images × parameters}, from one backward pass per image."""
    network = copy.deepcopy(network).eval().requires_grad_(True)
    rows = []
    for place in range(len(inputs)):
        network.zero_grad()
        loss(network, inputs[place : place + 1], place).backward()
        row = {}
        for name, parameter in network.named_parameters():
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            row.setdefault(name.rpartition(".")[0], []).append(gradient.flatten().double())
        rows.append({path: torch.cat(parts) for path, parts in row.items()})
    return {path: torch.stack([row[path] for row in rows]) for path in rows[0]}


def task_variance(network, inputs, labels):
    """{module path: variance}, from the sum and the squares of each image's gradient."""
    network = copy.deepcopy(network).eval().requires_grad_(True)
    names, parameters = zip(*network.named_parameters(), strict=True)
    sums, squares = [torch.zeros_like(one) for one in parameters], np.zeros(len(names))
    for image, label in zip(inputs, labels, strict=True):
        # Twice over, because torch's batch norm can get a batch of one's gradient wrong.
        loss = torch.nn.functional.cross_entropy(
            _logits(network(image.repeat(2, 1, 1, 1))), label.repeat(2)
        )
        for place, gradient in enumerate(
            torch.autograd.grad(loss, parameters, materialize_grads=True)
        ):
            sums[place] += gradient
            squares[place] += gradient.double().square().sum().item()
    variance = {}
    for name, total, square in zip(names, sums, squares, strict=True):
        spread = (square - total.double().square().sum().item() / len(inputs)) / (len(inputs) - 1)
        variance[name.rpartition(".")[0]] = variance.get(name.rpartition(".")[0], 0) + spread
    return variance


def gradcam(network, layer, inputs, targets):
    """`layer` says only how the output is arranged, which `sits_where_it_says` checks apart."""
    kept = []
    handle = network.get_submodule(layer.path).register_forward_hook(_keeping(kept))
    score = _logits(network(inputs.clone().requires_grad_()))[range(len(inputs)), targets].sum()
    handle.remove()
    activations, gradients = (
        layer.as_grid(kept[-1]),
        layer.as_grid(torch.autograd.grad(score, kept[-1])[0]),
    )
    return torch.einsum("nchw,nc->nhw", activations, gradients.mean((2, 3))).relu().detach().numpy()


def sits_where_it_says(network, layer, image):
    """Whether the cells of each quarter of the grid depend most on that quarter of the input."""
    # Deep in a CNN every cell depends on everything; there, the shape alone leaves no doubt.
    is_plain = layer.axes == (0, 1, 2, 3) and layer.channels not in layer.grid
    stride = [side / cells for side, cells in zip(image.shape[2:], layer.grid, strict=True)]
    if min(layer.grid) < 2 or (is_plain and max(stride) < 1.35 * min(stride)):
        return True
    kept = []
    inputs = image.repeat(4, 1, 1, 1).requires_grad_()
    handle = network.get_submodule(layer.path).register_forward_hook(_keeping(kept))
    network(inputs.clone())
    handle.remove()
    grid = layer.as_grid(kept[-1])
    signs = torch.randn(grid.shape, generator=torch.Generator().manual_seed(0))
    score = sum(_quarters(grid * signs)[place][place].sum() for place in range(4))
    (gradient,) = torch.autograd.grad(score, inputs)
    energy = torch.stack([part.double().square().sum((1, 2, 3)) for part in _quarters(gradient)], 1)
    # Some quarters of an input matter more to every cell; only the pattern beyond that counts.
    energy = energy / energy.sum(1, keepdim=True)
    return (energy / energy.sum(0)).argmax(1).tolist() == [0, 1, 2, 3]


def continues(network, before, layer, image):
    """Whether most cells are nearest to the same cell of the layer before.

    Where attention has mixed everything, the residual stream still shows which cell is which.
    """
    if (before.channels, before.grid) != (layer.channels, layer.grid):
        return False
    old, new = (
        one.as_grid(output_of(network, one.path, image))[0].flatten(1).T for one in (before, layer)
    )
    return (torch.cdist(new, old).argmin(1) == torch.arange(len(old))).double().mean() > 0.5


def _quarters(grid):
    rows, columns = (side // 2 for side in grid.shape[2:])
    return [
        grid[:, :, down, across]
        for down in (slice(rows), slice(-rows, None))
        for across in (slice(columns), slice(-columns, None))
    ]


def _keeping(kept):
    def keep(module, given, output):
        is_sequence = isinstance(output, tuple | list)
        kept.append(output[0] if is_sequence else output)
        return type(output)((kept[-1].clone(), *output[1:])) if is_sequence else output.clone()

    return keep


def _logits(output):
    return getattr(output, "logits", output)


def check_student(study, network):
    """Raises unless the student's heatmaps, CKA and gradient variance are right.

    The study's teacher must be the same network, and it must have 16 images or fewer.
    """
    rows = list(range(len(study.images)))
    inputs = study.inputs("student", rows)
    labels = torch.tensor([study.classes.index(label) for label in study.images["label"]])
    stages, default = study.evidence.stages("student"), study.evidence.layer("student", None)
    for before, layer in pairwise([None, *dict.fromkeys([*stages, default])]):
        assert sits_where_it_says(network, layer, inputs[:1]) or (
            before and continues(network, before, layer, inputs[:1])
        ), f"{layer.path} is misplaced"

    expected = gradcam(network, default, inputs, labels)
    assert default.cells > 1, "the heatmap has one cell"
    assert expected.max() > 0, "every heatmap is empty"
    np.testing.assert_allclose(
        study.heatmaps("student", rows), expected, atol=0.02 * expected.max(), err_msg="heatmaps"
    )

    first, last = (output_of(network, layer.path, inputs) for layer in (stages[0], stages[-1]))
    found = study.layer_similarity().iloc[0, -1]
    np.testing.assert_allclose(
        found, cka(first, last, [rows]), atol=2e-3, equal_nan=False, err_msg="CKA"
    )

    sampled = study.gradient_norms().index.tolist()
    table = study.gradient_variance()["variance"]
    variance = task_variance(network, inputs[sampled], labels[sampled])
    if not np.allclose(table, list(variance.values()), 0.03, 1e-6 * table.max()):
        # In a very deep random network, rounding flips ReLUs in the reference too.
        variance = task_variance(
            copy.deepcopy(network).double(), inputs[sampled].double(), labels[sampled]
        )
    assert table.index.tolist() == list(variance)
    np.testing.assert_allclose(
        table,
        list(variance.values()),
        rtol=0.03,
        atol=1e-6 * table.max(),
        err_msg="gradient variance",
    )
