import numpy as np
import pytest

from matcher.runtime.threads.products import product


@pytest.mark.parametrize("rows", [0, 1, 1302, 1303, 3000])
@pytest.mark.parametrize("other", [(192,), (192, 0), (192, 60), (192, 1400)])
def test_a_product_in_blocks_is_the_whole_product(rows, other):
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal(shape, np.float32) for shape in ((rows, 192), other))
    np.testing.assert_allclose(product(left, right), left @ right, atol=1e-3)
