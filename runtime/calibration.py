"""Scores to probabilities, by logistic regression."""

import numpy as np


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * np.asarray(logits, np.float64))


def fit_logistic(features: np.ndarray, labels: np.ndarray, prior: np.ndarray, pull: float = 1.0) -> np.ndarray:
    """Weights for `features` [rows, columns], then a bias. Few rows, or separable ones, stay near `prior`."""
    design = np.column_stack([features, np.ones(len(features))]).astype(np.float64)

    def loss(weights: np.ndarray) -> float:
        logits = design @ weights
        return float((np.logaddexp(0, logits) - labels * logits).sum() + pull / 2 * np.square(weights - prior).sum())

    weights = np.array(prior, np.float64)
    for _ in range(100):
        predicted = sigmoid(design @ weights)
        gradient = design.T @ (predicted - labels) + pull * (weights - prior)
        hessian = (design.T * (predicted * (1 - predicted))) @ design + pull * np.eye(len(weights))
        step = np.linalg.solve(hessian, gradient)
        # Newton's step overshoots while the logits are far from the labels.
        before = loss(weights)
        while loss(weights - step) > before and np.abs(step).max() > 1e-7:
            step /= 2
        weights -= step
        if np.abs(step).max() < 1e-6:
            break
    return weights
