"""Evaluation of exported models and of pools. It needs no torch."""

from matcher.evaluation.comparison import Comparison
from matcher.evaluation.judges import Judged
from matcher.evaluation.pools import Confusion, PoolEvaluation, Threshold
from matcher.evaluation.run import Evaluation, evaluate

__all__ = ["Comparison", "Confusion", "Evaluation", "Judged", "PoolEvaluation", "Threshold", "evaluate"]
