import numpy as np
import pytest

from matcher.runtime.graphs.products import products


@pytest.mark.parametrize("rows", [0, 3, 9000])
@pytest.mark.parametrize("shape", [(64,), (0, 64), (1, 64), (7, 64)])
def test_small_and_large_products_are_numpys(rows, shape):
    rng = np.random.default_rng(0)
    vectors, table = rng.random(shape, np.float32), rng.random((rows, 64), np.float32)
    found = products(vectors, table)
    assert found.shape == (*shape[:-1], rows)
    np.testing.assert_allclose(found, vectors @ table.T, rtol=1e-5)
