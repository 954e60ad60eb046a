"""The "time" term: drift since the nearest observed date."""

from typing import Self

import torch
from torch import Tensor

from ..networks.base import Network
from .base import SelectionContext
from .distances import FeatureDistance
from .random_walk import RandomWalkTerm, predict_latent_grid

_TREND_ROWS = 64
_N_GRID_TIMES = 11
# In grid steps: a fifth of the observed span, which is a typical forecast horizon.
_LAG = 2
# The fraction of the dates on each side that may be outliers, such as 9999-12-31.
_OUTLIER_FRACTION = 0.01


class TimeTerm(RandomWalkTerm):
    """A Brownian motion in each date, which changes as fast as the fitted trend has changed."""

    name = "time"
    power = 1

    @classmethod
    def select(cls, context: SelectionContext) -> Self | None:
        features = context.time_features
        if not features:
            return None
        rates = [_estimate_drift_rate(context.network, context.X, feature) for feature in features]
        return cls(FeatureDistance.from_rows(context.X, features), torch.stack(rates, 1))


def _estimate_drift_rate(network: Network, X: Tensor, feature: int) -> Tensor:
    """Return the outputs' mean squared change per unit of ``feature``, (C,)."""
    times = X[:, feature].unique()
    n_outliers = int(_OUTLIER_FRACTION * len(times))
    first = times[n_outliers]
    last = times[-1 - n_outliers]
    tables = X[:: len(X) // _TREND_ROWS + 1].repeat(_N_GRID_TIMES, 1, 1)
    tables[..., feature] = torch.linspace(first, last, _N_GRID_TIMES, device=X.device)[:, None]
    trend = predict_latent_grid(network, tables)
    change = (trend[:, :, _LAG:] - trend[:, :, :-_LAG]).square().mean((0, 2, 3))
    return (change / (last - first) * (_N_GRID_TIMES - 1) / _LAG).nan_to_num(0, 0)
