"""Scores to probabilities, by logistic regression."""

from collections.abc import Callable

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * np.asarray(logits, np.float64))


def fit_logistic(features: np.ndarray, labels: np.ndarray, prior: np.ndarray, pull: float = 1.0) -> np.ndarray:
    """Weights for `features` [rows, columns], then a bias. `pull` is the strength of an L2 penalty towards `prior`."""
    design = np.column_stack([features, np.ones(len(features))]).astype(np.float64)

    def loss(weights: np.ndarray) -> float:
        logits = design @ weights
        return float((np.logaddexp(0, logits) - labels * logits).sum() + pull / 2 * np.square(weights - prior).sum())

    def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        predicted = sigmoid(design @ weights)
        gradient = design.T @ (predicted - labels) + pull * (weights - prior)
        return gradient, (design.T * (predicted * (1 - predicted))) @ design + pull * np.eye(len(weights))

    return minimise(loss, derivatives, prior)


def minimise(
    loss: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: np.ndarray,
    tolerance: float = 1e-6,
) -> np.ndarray:
    """Newton's method. `derivatives` gives the gradient, and the Hessian or a positive definite approximation."""
    weights = np.array(start, np.float64)
    for _ in range(100):
        gradient, hessian = derivatives(weights)
        step, before = np.linalg.solve(hessian, gradient), loss(weights)
        # The full step overshoots while the weights are far from the minimum.
        while loss(weights - step) > before and np.abs(step).max() > 1e-7:
            step /= 2
        weights -= step
        if np.abs(step).max() < tolerance:
            break
    return weights
