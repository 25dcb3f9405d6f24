"""Scoring the validation groups, and fitting the blend and the calibration on them."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from matcher.data.sampling import GROUP_SIZE
from matcher.evaluation.metrics import group_metrics
from matcher.models.network import Network
from matcher.runtime.calibration import fit_logistic
from matcher.training.dataset.batches import make_batch, stage_inputs
from matcher.training.dataset.corpus import Corpus


@dataclass(frozen=True)
class Validation:
    loss: float
    table: np.ndarray  # [groups, METRICS]
    blend: list[float]

    @property
    def metrics(self) -> list[float]:
        return self.table.mean(axis=0).tolist()


def part_scores(network: Network, corpus: Corpus, seconds: float = math.inf) -> np.ndarray:
    """[candidates, parts]: the scores before they are blended. Past `seconds`, no new group starts."""
    network.eval()
    deadline = time.monotonic() + seconds
    rows = 256 if network.fuses or network.config.transformer else 1000
    cuts = np.unique(corpus.starts[:-1] // rows, return_index=True)[1]
    scores = []
    with torch.no_grad():
        for examples in np.split(np.arange(len(corpus)), cuts[1:]):
            owners, places = corpus.rows(examples)
            inputs = stage_inputs(network, make_batch(network, corpus, examples, owners, corpus.candidates[places]))
            scores.append(network.parts(*inputs).float().cpu().numpy())
            if time.monotonic() > deadline:
                break
    return np.concatenate(scores)


def validate(parts: np.ndarray, corpus: Corpus, given_blend: list[float] | None = None) -> Validation:
    """Fit the blend to the result of `part_scores`, unless one is given, and measure the blended scores."""
    blend, loss = _fit_blend(parts, corpus)
    blend = blend if given_blend is None else np.array(given_blend)
    scores = parts @ blend
    groups = (rows[~corpus.added[rows]] for rows in np.split(np.arange(len(scores)), corpus.starts[1:-1]))
    table = np.array([group_metrics(scores[rows], corpus.labels[rows].tolist()) for rows in groups])
    return Validation(loss, table, blend.tolist())


def fit_calibration(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The slope and bias from logit to probability, for lists in which one candidate in ten is right."""
    slope, bias = fit_logistic(scores[:, None], labels, np.array([1.0, -scores.mean()]), pull=0.1)
    odds = labels.mean() / (1 - labels.mean())
    # A slope below zero would order probabilities against scores.
    return max(float(slope), 1e-3), float(bias - np.log(odds * (GROUP_SIZE - 1)))


def _fit_blend(parts: np.ndarray, corpus: Corpus) -> tuple[np.ndarray, float]:
    """The positive weights under which right replies are likeliest. A score that has overfitted gets less."""
    scores, labels = torch.from_numpy(parts).double(), torch.from_numpy(corpus.labels).double()
    owners = torch.from_numpy(corpus.rows(np.arange(len(corpus)))[0])
    raw = torch.zeros(parts.shape[1], dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([raw], max_iter=40, line_search_fn="strong_wolfe")

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        logits = scores @ F.softplus(raw)
        peaks = logits.new_zeros(len(corpus)).scatter_reduce(0, owners, logits.detach(), "amax", include_self=False)
        logits = logits - peaks[owners]
        totals = logits.new_zeros(len(corpus)).index_add(0, owners, logits.exp())
        loss = (((totals.log()[owners] - logits) * labels).sum() + 0.5 * raw.square().sum()) / labels.sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    return F.softplus(raw).detach().numpy(), objective().item()
