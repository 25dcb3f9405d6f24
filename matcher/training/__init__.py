"""Training. It needs the `train` extra."""

from matcher.training.run import TrainingResult, train

__all__ = ["TrainingResult", "train"]
