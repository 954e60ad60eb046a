"""Cross-validation that evaluates uncertainty in gaps of the training data."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from ._preprocessing.schema import parse_numeric_column
from ._preprocessing.table import Table

__all__ = ["GapSplit"]

# Added before truncating a gap's bounds, so that a third of 9 rows does not round down to 2.
_ROUNDING_TOLERANCE = 1e-9


class GapSplit(BaseCrossValidator):
    """One split for each feature, testing on the rows in the middle of its range.

    A model that is overconfident between clusters of data scores well on random splits and
    poorly on these (Foong et al., 2019, "In-between uncertainty in Bayesian neural networks").

    Parameters
    ----------
    features : sequence of int or str, default=None
        The numeric columns to create gaps in, by index or by name. None selects all columns.
    test_size : float, default=1/3
        The fraction of the rows in each gap. Rows where the feature is missing are always in
        the training set.

    Examples
    --------
    >>> import numpy as np
    >>> from skinrbdl.model_selection import GapSplit
    >>> X = np.array([[0, 5], [1, 2], [2, 4], [3, 0], [4, 3], [5, 1]])
    >>> [test for _, test in GapSplit().split(X)]
    [array([2, 3]), array([1, 4])]
    """

    def __init__(
        self, features: Sequence[int | str] | None = None, *, test_size: float = 1 / 3
    ) -> None:
        self.features = features
        self.test_size = test_size

    def get_n_splits(self, X: ArrayLike | None = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features), default=None
            Required if ``features`` is None.
        y, groups : object
            Ignored.

        Returns
        -------
        n_splits : int
            The number of features.
        """
        if self.features is not None:
            return len(self.features)
        if X is None:
            raise ValueError(
                "With features=None, GapSplit creates one split per column of X; got X=None."
            )
        return Table.from_input(X, allow_nd=False).shape[1]

    def _iter_test_indices(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[np.ndarray]:
        check_scalar(
            self.test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        table = Table.from_input(X, allow_nd=False)
        features = range(table.shape[1]) if self.features is None else self.features
        for feature in features:
            values = parse_numeric_column(table, table.find_column(feature))
            observed_indices = np.flatnonzero(~np.isnan(values))
            sorted_indices = observed_indices[np.argsort(values[observed_indices], kind="stable")]
            n_observed = len(sorted_indices)
            start = int(n_observed * (1 - self.test_size) / 2 + _ROUNDING_TOLERANCE)
            stop = int(n_observed * (1 + self.test_size) / 2 + _ROUNDING_TOLERANCE)
            if not 0 < start < stop:
                raise ValueError(
                    f"Column {feature!r} has {n_observed} non-missing values, too few for a gap "
                    f"with test_size={self.test_size}."
                )
            yield sorted_indices[start:stop]
