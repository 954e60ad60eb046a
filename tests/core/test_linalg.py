"""The banded matrix products against dense ones."""

import pytest
from torch.testing import assert_close

from skinrbdl._core.utils.linalg import add_outer_products, multiply_lower

from .dense import draw_normal


@pytest.mark.parametrize("size", [5, 64, 65, 333])
def test_banded_products_match_dense_products(size):
    lower = draw_normal(2, 3, size, size).tril()
    columns = draw_normal(2, 3, size, 7)
    beta = draw_normal(2, 3, 7).square()
    assert_close(multiply_lower(lower, columns), lower @ columns)
    gram = lower.clone()
    add_outer_products(gram, columns, beta)
    assert_close(gram.tril(), (lower + columns * beta[:, :, None] @ columns.mT).tril())
