"""The "extrapolation" term's variance between and beyond the training rows."""

from typing import Self

import torch
from torch import Tensor

from ..calibration.precision import choose_precision
from ..networks.base import Network
from ..utils.memory import count_chunk_rows, iter_slices
from .base import SelectionContext
from .distances import MIN_SUBSPACE_ROWS, FeatureDistance, SubspaceDistance
from .random_walk import RandomWalkTerm, predict_latent_grid

# The perturbed rows that estimate the slopes, summed over the features.
_SLOPE_ROWS = 2048
# The candidate rates of ``InputDistanceTerm``, in units of the likelihood's ``latent_variance``.
_RATES = (2, 0.6, 0.2, 0.06, 0.02, 2e-3, 1e-9)


class NumericDistanceTerm(RandomWalkTerm):
    """The slope in each numeric feature is a Brownian motion, so the variance is slope² d³ / 3.

    Over one scale of the feature, the slope changes by its root mean square on the training rows.
    """

    name = "extrapolation"
    power = 3

    @classmethod
    def select(cls, context: SelectionContext) -> Self | None:
        if not context.numeric_features:
            return None
        distance = FeatureDistance.from_rows(context.X, context.numeric_features)
        slopes = _estimate_squared_slopes(context.network, context.X, distance.features)
        return cls(distance, slopes / 3)


class InputDistanceTerm(RandomWalkTerm):
    """For a user's module, whose input has no meaningful columns: one distance for a whole row."""

    name = "extrapolation"
    power = 1

    @classmethod
    def select(cls, context: SelectionContext) -> Self | None:
        """Take the highest rate that ties with the best on the held-out rows."""
        if context.is_table or context.validation is None or len(context.X) < MIN_SUBSPACE_ROWS:
            return None
        scorer, latent = context.validation
        distance = SubspaceDistance.from_rows(context.X)
        held_out = torch.stack(list(map(distance.measure_rows, scorer.held_out.X)))
        grid = [1 / (rate * scorer.likelihood.latent_variance) for rate in _RATES]
        precision = choose_precision(
            lambda value: scorer.score(latent, [held_out / value]), grid, scorer.n_rows
        )
        return cls(distance, held_out.new_full((1, 1), 1 / precision))


def _estimate_squared_slopes(network: Network, X: Tensor, features: Tensor) -> Tensor:
    """Permute each feature, and divide the outputs' mean squared change by its own: (C, k)."""
    n_rows = min(len(X), max(_SLOPE_ROWS // len(features), 8))
    index = torch.linspace(0, len(X) - 1, n_rows, device=X.device).long()
    rows = X[index]
    permuted_values = rows[index.double().cos().argsort()][:, features].T
    baseline = predict_latent_grid(network, rows[None])
    output_changes = []
    for chunk in iter_slices(len(features), count_chunk_rows(rows.numel())):
        tables = rows.repeat(len(features[chunk]), 1, 1)
        table_index = torch.arange(len(tables), device=X.device)
        tables[table_index, :, features[chunk]] = permuted_values[chunk]
        output_changes.append(
            (predict_latent_grid(network, tables) - baseline).square().mean((0, 3))
        )
    feature_changes = (permuted_values - rows[:, features].T).square().mean(1)
    return (torch.cat(output_changes, 1) / feature_changes).nan_to_num(0, 0)
