"""The prior variance of coefficients that only updates estimate."""

import torch
from torch import Tensor

#: The factor on the prior variance of a coefficient that no row has informed yet. Its first rows
#: then change that coefficient, and not the rest of the model.
UNINFORMED_VARIANCE_FACTOR = 16.0
# The start, the end and the size of the grid of log variances.
_LOG_VARIANCE_GRID = (-9, 14, 47)
_LOG_VARIANCE_PRIOR_STD = 2.0


def estimate_prior_variance(precisions: Tensor, squared_sums: Tensor) -> float:
    """Return the MAP prior variance of independent coefficients, under a hyperprior around 1.

    The rows give each coefficient a precision b, and a b-weighted sum of residuals whose square is
    in ``squared_sums``.
    """
    logs = torch.linspace(*_LOG_VARIANCE_GRID, dtype=torch.float64, device=squared_sums.device)
    variances = logs.exp()[:, None]
    precisions = precisions.flatten()
    data_fit = squared_sums.flatten() / (precisions + 1 / variances)
    log_evidence = (data_fit - (precisions * variances).log1p()).sum(1)
    return float(variances[(log_evidence - (logs / _LOG_VARIANCE_PRIOR_STD).square()).argmax()])
