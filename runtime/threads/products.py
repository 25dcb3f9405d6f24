"""Matrix products that stay on the calling thread."""

import numpy as np

# OpenBLAS uses threads for a product of more multiplications than about this. They then spin for a tenth of a
# second, and a request that finds one of their cores busy waits for it.
_MOST_AT_ONCE = 250_000
_FEWEST_ROWS = 4  # thinner blocks would read `other` so often that threads cost less


def product(rows: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`rows @ other`, a few rows at a time."""
    step = _MOST_AT_ONCE // max(1, other.size)
    if not _FEWEST_ROWS <= step < len(rows):
        return rows @ other
    return np.concatenate([rows[start : start + step] @ other for start in range(0, len(rows), step)])
