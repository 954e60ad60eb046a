"""Fitting a likelihood's calibration and the members' weights to the held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from ..likelihoods.base import LikelihoodT
from ..likelihoods.latent import Latent
from .scorer import ValidationScorer

_CONFIG_LOGIT_STD = 1.0
# The bound on each parameter's change, in its prior stds.
_MAX_PRIOR_STDS = 12


def fit_calibration(
    scorer: ValidationScorer[LikelihoodT], latent: Latent, prior_std: Sequence[float]
) -> ValidationScorer[LikelihoodT]:
    """Return the MAP scorer, under Gaussian priors centered on the calibration of ``scorer``.

    ``prior_std`` has one entry for each of the K parameters, and 0 fixes a parameter.
    """
    calibration = scorer.likelihood.calibration
    n_configs = len(scorer.config_logits)
    scale = calibration.new_tensor(prior_std).view(-1, *[1] * (calibration.ndim - 2))

    def apply_parameters(whitened: Tensor) -> ValidationScorer[LikelihoodT]:
        offset = scale * whitened[n_configs:].view(calibration.shape[1:])
        logits = _CONFIG_LOGIT_STD * whitened[:n_configs]
        likelihood = scorer.likelihood.offset_calibration(offset)
        return replace(scorer, likelihood=likelihood, config_logits=logits)

    def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        whitened = calibration.new_tensor(values).requires_grad_()
        with torch.enable_grad():
            penalty = whitened.square().sum() / (2 * scorer.n_rows)
            loss = penalty - apply_parameters(whitened).score(latent)
            (gradient,) = torch.autograd.grad(loss, whitened)
        return loss.item(), gradient.numpy(force=True)

    start = np.zeros(n_configs + calibration[0].numel())
    start[:n_configs] = scorer.config_logits.numpy(force=True) / _CONFIG_LOGIT_STD
    result = minimize(
        compute_loss_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-_MAX_PRIOR_STDS, _MAX_PRIOR_STDS)] * len(start),
        options={"maxiter": 40, "ftol": 1e-4, "gtol": 1e-3},
    )
    return apply_parameters(calibration.new_tensor(result.x))
