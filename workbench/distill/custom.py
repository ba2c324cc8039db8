"""Users' own losses and hints. Once registered, they work wherever the built-in ones do."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import cloudpickle
from torch import Tensor

from workbench.distill.hints import HINT_METHODS, HintLoss
from workbench.distill.hints.projector import Projected
from workbench.distill.losses import SOFT_LOSSES, SoftLoss
from workbench.distill.recipe import Recipe
from workbench.errors import WorkbenchError
from workbench.files import digest

Method = TypeVar("Method", bound=Callable[..., Any])

_BUILT_IN = {"loss": set(SOFT_LOSSES), "hint": set(HINT_METHODS)}
_registered: dict[tuple[str, str], list[Any]] = {}
"""Every definition of each (kind, name) so far."""
listeners: list[Callable[[], None]] = []
"""Called after each registration, so that open panels can offer the newcomer."""


def register_loss(name: str, *, per_image: bool = True) -> Callable[[Method], Method]:
    """Decorates `loss(student, teacher, classes)`, which then works as `Recipe(soft_loss=name)`.

    It is given both models' log soft labels at the temperature (images × classes), and each
    image's class, or the teacher's answer where there is no label. It returns a loss per image.

    Args:
        per_image: False if an image's loss depends on the rest of its batch.
    """
    return _registering("loss", name, SOFT_LOSSES, lambda loss: SoftLoss(loss, per_image))


def register_hint(
    name: str, *, projected: bool = False, per_image: bool = True
) -> Callable[[Method], Method]:
    """Decorates `hint(student, teacher)` or a `HintLoss`, to work as `Hint(method=name)`.

    The function is given both layers' outputs (images × channels × height × width) on one grid,
    and returns one number.

    Args:
        projected: first map the student's channels to the teacher's, with a learned projector.
        per_image: False if an image's loss depends on the rest of its batch.
    """

    def as_class(hint: Any) -> type[HintLoss]:
        if inspect.isclass(hint):
            if not issubclass(hint, HintLoss):
                raise WorkbenchError(f"{hint.__name__} is not a hint; derive it from wb.HintLoss.")
            return hint

        def loss(self: HintLoss, student: Tensor, teacher: Tensor) -> Tensor:
            return hint(student, teacher)

        base, method = (Projected, "compare") if projected else (HintLoss, "forward")
        return type(name, (base,), {method: loss, "per_image": per_image})

    return _registering("hint", name, HINT_METHODS, as_class)


def _definitions(recipe: Recipe) -> dict[str, list[Any]]:
    used = [("loss", recipe.soft_loss), *(("hint", hint.method) for hint in recipe.hints)]
    return {" ".join(key): _registered[key] for key in used if key in _registered}


def revisions(recipe: Recipe) -> dict[str, int]:
    """How often each of the recipe's custom methods has been defined in this process."""
    return {name: len(definitions) for name, definitions in _definitions(recipe).items()}


def source_digests(recipe: Recipe) -> dict[str, str]:
    """A hash of the code of each of its custom methods, where Python can find that."""
    found = {}
    for name, definitions in _definitions(recipe).items():
        with suppress(OSError, TypeError):
            found[name] = digest(inspect.getsource(definitions[-1]))
    return found


@contextmanager
def pickled_by_value() -> Iterator[None]:
    """By reference, the worker would go on with the version of a module that it first imported."""
    modules = {inspect.getmodule(definitions[-1]) for definitions in _registered.values()}
    with ExitStack() as stack:
        for module in filter(None, modules):
            if not module.__name__.startswith(("torch.", "workbench.")):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _registering(
    kind: str, name: str, registry: dict[str, Any], entry: Callable[[Any], Any]
) -> Callable[[Method], Method]:
    if not isinstance(name, str) or name in _BUILT_IN[kind]:
        raise WorkbenchError(
            f'A {kind} needs a name that is not built in, as in @wb.register_{kind}("mine").'
        )

    def register(method: Method) -> Method:
        registry[name] = entry(method)  # running the cell again replaces it
        _registered.setdefault((kind, name), []).append(method)
        for listener in list(listeners):
            listener()
        return method

    return register
