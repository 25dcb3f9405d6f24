"""Evaluation of exported models and of pools. It needs no torch."""

from matcher.evaluation.pools import PoolEvaluation, Threshold
from matcher.evaluation.run import Evaluation, evaluate

__all__ = ["Evaluation", "PoolEvaluation", "Threshold", "evaluate"]
