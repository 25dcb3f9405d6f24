"""Agglomerative clustering by the nearest-neighbour chain. SciPy has it too, but would double a plain install."""

import numpy as np


def average_linkage(similarities: np.ndarray, least: float) -> np.ndarray:
    """Each item's cluster, numbered from 0. Clusters merge while their mean similarity is at least `least`."""
    between = np.maximum(similarities, similarities.T)  # the chain ends only if they are exactly symmetric
    np.fill_diagonal(between, -np.inf)
    labels, sizes = np.arange(len(between)), np.ones(len(between), between.dtype)
    unfinished = set(labels.tolist())
    chain: list[int] = []

    def finish(cluster: int) -> None:
        between[cluster] = between[:, cluster] = -np.inf
        unfinished.remove(cluster)

    while unfinished:
        chain = chain or [min(unfinished)]
        last = chain[-1]
        nearest = int(between[last].argmax())
        if between[last, nearest] < least:
            finish(chain.pop())
        elif len(chain) > 1 and between[last, chain[-2]] == between[last, nearest]:
            *chain, kept, _ = chain
            mean = (between[kept] * sizes[kept] + between[last] * sizes[last]) / (sizes[kept] + sizes[last])
            between[kept] = between[:, kept] = mean
            sizes[kept] += sizes[last]
            labels[labels == last] = kept
            finish(last)
        else:
            chain.append(nearest)
    return np.unique(labels, return_inverse=True)[1]
