"""Matrix products that stay on the calling thread.

NumPy gives a large one to its BLAS's threads. They then spin for a tenth of a second, and a request that finds one of
their cores busy waits for it. So a large product goes to ONNX Runtime, in a graph of that one operator.
"""

from functools import cache
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from .sessions import small_session

GRAPH = Path(__file__).with_name("product.onnx")
MOST_IN_NUMPY, MOST_WITH_ONE_VECTOR = 250_000, 450_000  # multiplications, above which OpenBLAS starts threads


def products(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each of the vectors [M, size] with each of the rows [N, size]: [M, N]. One vector [size] gives [N]."""
    is_one = vectors.size == rows.shape[1]
    if vectors.size * len(rows) <= (MOST_WITH_ONE_VECTOR if is_one else MOST_IN_NUMPY):
        return vectors.dot(rows.T)
    inputs = {"vectors": np.atleast_2d(np.asarray(vectors, np.float32)), "rows": np.asarray(rows, np.float32)}
    (result,) = _session().run(["products"], inputs)
    return result.reshape(*vectors.shape[:-1], -1)


@cache
def _session() -> InferenceSession:
    return small_session(GRAPH.read_bytes())
