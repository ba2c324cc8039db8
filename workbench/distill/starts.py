"""The weights that a run and its control begin with."""

from workbench.distill.batches import Stream
from workbench.models.forgetting import with_random_weights
from workbench.models.model import Model
from workbench.names import STUDENT


def starting_model(stream: Stream) -> Model:
    student, recipe = stream.materials.frozen(STUDENT).model, stream.recipe
    return with_random_weights(STUDENT, student, recipe.seed) if recipe.afresh else student
