"""Measures of how far a row is from the training rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..utils.generator import create_stable_stream
from ..utils.memory import count_chunk_rows, iter_slices

# A feature has a scale of 1 and is logarithmic far from its center, so the grid can be short.
_N_CELLS = 513
_INITIAL_GRID_LIMIT = 10.0
_MAX_GRID_LIMIT = 30.0
# The distances between which a sampled random walk has independent increments.
_WALK_KNOTS = np.r_[0, np.geomspace(0.01, 100, 32)]

_MAX_PCA_ROWS = 3000
_MAX_PCA_ELEMENTS = 2**24
_MAX_COMPONENTS = 48
_MAX_STORED_ELEMENTS = 2**20
# The variance of a direction in which the rows are constant, as a fraction of the mean variance.
_MIN_VARIANCE_FRACTION = 1e-3
_INLIER_QUANTILE = 0.95
# In an update, each row beyond the threshold raises its logarithm by about this much.
_THRESHOLD_STEP = 0.05
#: The fewest rows that a ``SubspaceDistance`` is fitted on.
MIN_SUBSPACE_ROWS = 32


class Distance(ABC):
    """k distances from the observed rows. All are 0 for a row like them."""

    @abstractmethod
    def measure_rows(self, X: Tensor) -> Tensor:
        """Return (k, n) for ``X``, (n, ...)."""

    @abstractmethod
    def add_rows(self, X: Tensor) -> Self:
        """Return the distance from the observed rows and the rows of ``X`` together."""

    @abstractmethod
    def sample_process(
        self, X: Tensor, std: Tensor, power: int, n_draws: int, seed: list[int]
    ) -> Tensor:
        """Draw the sum of k processes whose variance grows as distance ** ``power``.

        ``std``, (C, k, n), is their marginal std. The result is (n_draws, C, n).
        """


@dataclass(frozen=True)
class FeatureDistance(Distance):
    """The distance of each of k features from its nearest observed value.

    Attributes
    ----------
    features : (k,) their indices.
    is_observed : (k, cells) which cells of an even grid from −grid_limit to grid_limit hold a row.
    """

    features: Tensor
    is_observed: Tensor
    grid_limit: float = _INITIAL_GRID_LIMIT

    @classmethod
    def from_rows(cls, X: Tensor, features: list[int]) -> Self:
        is_observed = X.new_zeros(len(features), _N_CELLS, dtype=torch.bool)
        return cls(torch.tensor(features, device=X.device), is_observed).add_rows(X)

    def measure_rows(self, X: Tensor) -> Tensor:
        return self._measure_both_sides(X)[0].amin(0)

    def add_rows(self, X: Tensor) -> Self:
        magnitude = float(torch.maximum(X.amax(0), -X.amin(0))[self.features].max())
        excess = min(magnitude, _MAX_GRID_LIMIT) - self.grid_limit
        n_added = max(math.ceil(excess / self._cell_width), 0)
        result = replace(
            self,
            is_observed=pad(self.is_observed, (n_added, n_added)),
            grid_limit=self.grid_limit + n_added * self._cell_width,
        )
        for rows in iter_slices(len(X), count_chunk_rows(len(self.features))):
            result.is_observed.scatter_(1, result._find_cells(X[rows])[1], True)
        return result

    def sample_process(
        self, X: Tensor, std: Tensor, power: int, n_draws: int, seed: list[int]
    ) -> Tensor:
        """Start an independent random walk at each edge of the observed values of each feature.

        In a gap, the walks from its two edges are blended in proportion to their precision.
        """
        distances, edges = self._measure_both_sides(X)
        blend = (-power * distances.log()).softmax(0).sqrt()
        sides, features, rows = (distances.isfinite() & (distances.amin(0) > 0)).nonzero().T
        walks = torch.stack([features, sides, edges[sides, features, rows].long()], 1)
        draws = std.new_zeros(n_draws, len(std), len(X))
        for walk in walks.unique(dim=0):
            feature, side, edge = walk.tolist()
            index = rows[(walks == walk).all(1)]
            basis = _compute_walk_basis(distances[side, feature, index], power)
            stream = create_stable_stream([*seed, feature, side, edge])
            increments = std.new_tensor(stream.standard_normal((n_draws, len(std), len(basis))))
            scale = std[:, feature, index] * blend[side, feature, index]
            draws[..., index] += increments @ basis * scale
        return draws

    @property
    def _cell_width(self) -> float:
        return 2 * self.grid_limit / (self.is_observed.shape[1] - 1)

    @cached_property
    def _nearest_observed(self) -> Tensor:
        """The nearest observed cell below and above each cell, or an infinity: (2, k, cells)."""
        cells = torch.arange(self.is_observed.shape[1], device=self.is_observed.device).float()
        below = cells.where(self.is_observed, -torch.inf).cummax(1).values
        above = cells.where(self.is_observed, torch.inf).flip(1).cummin(1).values.flip(1)
        return torch.stack([below, above])

    def _measure_both_sides(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distances to the nearest observed cell on each side, and those cells."""
        position, cell = self._find_cells(X)
        edges = self._nearest_observed.gather(2, cell.expand(2, -1, -1))
        return (position - edges).abs_().sub_(0.5).relu_().mul_(self._cell_width), edges

    def _find_cells(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features in units of cells, and their cell indices, each (k, n)."""
        position = (X[:, self.features].T + self.grid_limit) / self._cell_width
        return position, position.round().clamp(0, self.is_observed.shape[1] - 1).long()


def _compute_walk_basis(distance: Tensor, power: int) -> Tensor:
    """Return unit columns, (G, n), whose inner products are the correlations of a random walk.

    The walk is ∫ (distance − s)₊ ** ((power − 1) / 2) dW(s): Brownian motion for a power of 1,
    and its integral for 3.
    """
    knots = distance.new_tensor(_WALK_KNOTS)[:, None]
    integrals = (distance - knots).relu().pow((power + 1) / 2)
    return normalize(integrals.diff(dim=0) / knots.diff(dim=0).sqrt(), dim=0, eps=1e-300)


@dataclass(frozen=True)
class SubspaceDistance(Distance):
    """(d / threshold − 1)₊, for the squared Mahalanobis distance d under probabilistic PCA.

    An input such as a noisy image can be unusual while each of its elements is in range. See
    Tipping and Bishop (1999).

    Attributes
    ----------
    center : (size,).
    axes : (q, size), orthonormal.
    variances : (q + 1,) along each axis, and then along every other direction.
    threshold : the d that few observed rows exceed.
    sketch_size : the dimension in which draws compare the directions of rows.
    """

    center: Tensor
    axes: Tensor
    variances: Tensor
    threshold: float = 1.0
    sketch_size: int = 32

    @classmethod
    def from_rows(cls, X: Tensor) -> Self:
        size = X[0].numel()
        max_rows = max(min(_MAX_PCA_ROWS, _MAX_PCA_ELEMENTS // size), 2 * MIN_SUBSPACE_ROWS)
        rows = X[:: len(X) // max_rows + 1].flatten(1)
        # Rows are closer to their own axes than new rows are, so a third sets the threshold.
        fitted = torch.cat([rows[1::3], rows[2::3]])
        center = fitted.mean(0)
        _, singular_values, axes = torch.linalg.svd(fitted - center, full_matrices=False)
        q = min(_MAX_COMPONENTS, size - 1, len(fitted) // 4, _MAX_STORED_ELEMENTS // size)
        eigenvalues = singular_values.double().square() / len(fitted)
        variances = torch.cat([eigenvalues[:q], eigenvalues[q:].sum()[None] / (size - q)])
        min_variance = _MIN_VARIANCE_FRACTION * (float(eigenvalues.sum()) / size or 1.0)
        result = cls(center, axes[:q].clone(), variances.clamp_min(min_variance))
        return replace(result, threshold=_compute_threshold(result._compute_squares(rows[::3])))

    def measure_rows(self, X: Tensor) -> Tensor:
        return (self._compute_squares(X)[None] / self.threshold - 1).relu()

    def add_rows(self, X: Tensor) -> Self:
        """Move the threshold toward that of ``X``, in proportion to its number of rows."""
        squares = self._compute_squares(X)
        surplus = float((squares > self.threshold).sum()) - (1 - _INLIER_QUANTILE) * len(X)
        max_step = abs(math.log(_compute_threshold(squares) / self.threshold))
        step = min(max(_THRESHOLD_STEP * surplus, -max_step), max_step)
        return replace(self, threshold=self.threshold * math.exp(step))

    def sample_process(
        self, X: Tensor, std: Tensor, power: int, n_draws: int, seed: list[int]
    ) -> Tensor:
        """The correlation of two rows is about the cosine of their directions from the center."""
        stream = create_stable_stream(seed)
        sketch = std.new_tensor(stream.standard_normal((self.sketch_size, len(self.center))))
        normals = std.new_tensor(stream.standard_normal((n_draws, len(std), self.sketch_size)))
        return normals @ self.sketch_directions(X, sketch) * std[:, 0]

    def sketch_directions(self, X: Tensor, sketch: Tensor) -> Tensor:
        """Return each row's direction from the center as a unit column, (len(sketch), n)."""
        return normalize(sketch @ (X.flatten(1) - self.center).T, dim=0)

    def _compute_squares(self, X: Tensor) -> Tensor:
        axes = self.axes.double()
        axis_variances, residual_variance = self.variances.split([len(axes), 1])
        results = []
        for rows in iter_slices(len(X), count_chunk_rows(len(self.center))):
            offsets = X[rows].flatten(1).double() - self.center
            squares = (offsets @ axes.T).square()
            residual = (offsets.square().sum(1) - squares.sum(1)).relu()
            results.append(squares @ (1 / axis_variances) + residual / residual_variance)
        return torch.cat(results)


def _compute_threshold(squares: Tensor) -> float:
    return max(float(squares.quantile(_INLIER_QUANTILE)), 1.0)
