"""A recipe's loss, for those who keep their own training script."""

from collections.abc import Mapping

from torch import Tensor, nn

from workbench.distill.objective import Lesson, Objective, label_weights
from workbench.distill.readings import Tap, pairs_of
from workbench.distill.recipe import FEWEST_COMPARED, Recipe
from workbench.distill.schedules import phase_at
from workbench.distill.soft_targets import SoftTargets
from workbench.distill.teaching import Outputs, consult, taught
from workbench.errors import WorkbenchError, listing
from workbench.models.architectures import unwrapped
from workbench.models.classifier import Classifier
from workbench.models.loading import load_model
from workbench.names import STUDENT

Inputs = Tensor | Mapping[str, Tensor]


class RecipeLoss(nn.Module):
    """`loss(images, labels)` runs teachers and student, and gives the recipe's total.

    Its parameters are the hints' projectors; give them to your optimiser too. Batches, views, the
    optimiser and when to stop stay yours, so those settings of the recipe have no effect.

    Args:
        teachers: a module, or modules by name. Frozen copies are taken.
        student: the module that you train, which may be wrapped in DistributedDataParallel.
        images, labels: a first batch, on the student's device, that fits the projectors, scales the
            hints and gives the teachers' purity. Images are one tensor for all models, or a tensor
            for each by name; a label of −1 is none.
    """

    def __init__(
        self,
        recipe: Recipe,
        teachers: nn.Module | Mapping[str, nn.Module],
        student: nn.Module,
        images: Inputs,
        labels: Tensor,
    ) -> None:
        super().__init__()
        named = (
            dict(teachers)
            if isinstance(teachers, Mapping)
            else {(*recipe.teachers, "teacher")[0]: teachers}
        )
        self.recipe = _checked(recipe.but(teachers=recipe.teachers or list(named)), named)
        if self.recipe.batch_loss and len(labels) < FEWEST_COMPARED:
            raise WorkbenchError(
                f"{self.recipe.batch_loss!r} compares images; give a first batch of 3 or more."
            )
        self._models = {
            name: _snapshot(name, network, _of(images, name))
            for name, network in (named | {STUDENT: student}).items()
        }
        if len({model.output_count for model in self._models.values()}) > 1:
            raise WorkbenchError(
                "The models have different numbers of outputs; give them the same classes."
            )
        self._pairs = pairs_of(self.recipe, self._models.__getitem__)
        logits = {
            name: consult(self._models[name], _of(images, name), labels, [])[None].cpu().numpy()
            for name in self.recipe.teachers
        }
        self.objective = Objective(SoftTargets(self.recipe, logits), self._pairs)
        self.objective.calibrate(self._models[STUDENT], self._lesson(images, labels))
        self._models[STUDENT].stand_in_for(student, unwrapped(student))
        self.terms: dict[str, Tensor] = {}
        """Each term of the last call, before weighting and detached, for your log."""
        self.train()

    def forward(self, images: Inputs, labels: Tensor, progress: float | None = None) -> Tensor:
        """`progress` runs from 0 to 1 over your training; only a schedule needs it."""
        recipe = self.recipe
        is_scheduled = (
            recipe.temperature_schedule == "staged" or recipe.weight_schedule == "four-stage"
        )
        if is_scheduled and not (progress is not None and 0 <= progress <= 1):
            raise WorkbenchError("The recipe has a schedule; give progress=step / total_steps.")
        phase = phase_at(recipe, progress or 0.0, self.objective.soft.purity)
        terms = self.objective.terms(
            self._models[STUDENT], self._lesson(images, labels), phase.temperature
        )
        self.terms = {name: term.detach() for name, term in terms.items()}
        return self.objective.total(terms, phase)

    def _lesson(self, images: Inputs, labels: Tensor) -> Lesson:
        def ask(name: str, view: int, taps: list[Tap]) -> Outputs:
            return consult(self._models[name], _of(images, name), labels, taps)

        weights = label_weights(labels, self._models[STUDENT].output_count)
        return taught(Lesson(_of(images, STUDENT), labels, weights), self.recipe, self._pairs, ask)


def _of(images: Inputs, name: str) -> Tensor:
    if isinstance(images, Mapping) and name not in images:
        raise WorkbenchError(f"There are images for {listing(images)} but not {name!r}; add them.")
    return images[name] if isinstance(images, Mapping) else images


def _snapshot(name: str, network: nn.Module, images: Tensor) -> Classifier:
    channels = "grey" if images.shape[1] == 1 else "rgb"
    size = (images.shape[2], images.shape[3])
    model = load_model(network, size=size, mean=0, std=1, channels=channels)
    snapshot = Classifier(name, model, images.device)
    snapshot.may_halve_precision = False  # that is for the user's own autocast to decide
    return snapshot


def _checked(recipe: Recipe, teachers: Mapping[str, nn.Module]) -> Recipe:
    faults = {
        "feedback weights need the validation accuracy": recipe.weight_schedule == "feedback",
        "teacher_views needs the photos": recipe.teacher_views > 1,
        "mixup needs to make the batches": recipe.mixup > 0,
        "an attack needs the images' normalisation": recipe.attack > 0,
        "specialty and soft_classes need the class names": recipe.specialty or recipe.soft_classes,
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise WorkbenchError(
            f"A loss alone can't follow this recipe: {fault}; change it with recipe.but(...)."
        )
    if absent := set(recipe.teachers) - set(teachers):
        raise WorkbenchError(
            f"The recipe's teachers include {listing(sorted(absent))}; give each by that name."
        )
    if recipe.weight_schedule == "four-stage" and not recipe.hints:
        raise WorkbenchError("Four-stage training needs a hint; name one with hints=.")
    return recipe
