"""What the lessons call: a prediction, something to move, an exercise, and a mystery."""

from workbench.course.exercises import check
from workbench.course.exploring import explore
from workbench.course.mysteries import Mystery
from workbench.course.predictions import Prediction

__all__ = ["Mystery", "Prediction", "check", "explore"]
