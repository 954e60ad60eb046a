"""Conditioning a linear-Gaussian model on a block of rows, under any likelihood."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ..likelihoods.base import Likelihood
from ..utils.linalg import add_outer_products, compute_cholesky

_MAX_ITERATIONS = 30
_TOLERANCE_NATS = 0.03
# The candidates of the line search. The last, 0, scores the current point.
_STEP_SIZES = [1, 0.7, 0.5, 0.25, 0.1, 0.03, 0.01, 1e-3, 1e-4, 0]


class DualParameters(NamedTuple):
    """The rows' weighted gradient α and curvature β at the posterior mode, each (M, C, n)."""

    alpha: Tensor
    beta: Tensor


@dataclass(frozen=True)
class LinearGaussian:
    """φ·u at the ``features`` φ, (M, C, m, n), of some rows, with u ~ N(mean, (gram + δI)⁻¹)."""

    mean: Tensor
    gram: Tensor
    prior_precision: float
    features: Tensor

    @cached_property
    def covariance(self) -> Tensor:
        """The covariance between the rows, (M, C, n, n)."""
        return self._whitened_features.mT @ self._whitened_features

    def condition_on_rows(self, duals: DualParameters) -> tuple[Tensor, Tensor]:
        """Return the updated ``mean`` and ``gram``."""
        whitened_shift = self._whitened_features @ duals.alpha[..., None]
        shift = torch.linalg.solve_triangular(self._cholesky.mT, whitened_shift, upper=True)
        gram = self.gram.clone()
        add_outer_products(gram, self.features, duals.beta)
        return self.mean + shift, gram

    @cached_property
    def _cholesky(self) -> Tensor:
        return compute_cholesky(self.gram, self.prior_precision)

    @cached_property
    def _whitened_features(self) -> Tensor:
        result: Tensor = torch.linalg.solve_triangular(self._cholesky, self.features, upper=False)
        return result


def predict_prequential(
    covariance: Tensor, prior_mean: Tensor, y: Tensor, weight: Tensor, likelihood: Likelihood
) -> tuple[Tensor, Tensor]:
    """Return each row's outputs and latent variance, conditioned only on the rows before it."""
    gradient, beta = _compute_weighted_derivatives(likelihood, prior_mean, y, weight)
    sqrt_beta, lower, innovations = _compute_innovations(covariance, gradient, beta)
    gains = lower.tril(-1).div_(sqrt_beta)
    outputs = prior_mean.clone()
    outputs[:, : likelihood.n_latent] += (gains @ innovations)[..., 0]
    variance = covariance.diagonal(dim1=2, dim2=3) - gains.square_().sum(3)
    return outputs, variance.clamp_min(0)


def find_mode(
    covariance: Tensor, prior_mean: Tensor, y: Tensor, weight: Tensor, likelihood: Likelihood
) -> DualParameters:
    """Return α, with the mode at ``prior_mean + covariance @ α``, and the stored curvature there.

    One Newton step overshoots on rows that the prior mean fits badly, so this iterates, with a
    line search for each member.
    """
    step_sizes = covariance.new_tensor(_STEP_SIZES)[:, None, None, None]
    members = torch.arange(len(prior_mean), device=prior_mean.device)
    alpha = shift = torch.zeros_like(covariance[..., 0])
    gradient, beta = _compute_weighted_derivatives(likelihood, prior_mean, y, weight)
    for _ in range(_MAX_ITERATIONS):
        sqrt_beta, lower, innovations = _compute_innovations(covariance, gradient - alpha, beta)
        step = sqrt_beta * torch.linalg.solve_triangular(lower.mT, innovations, upper=True)
        trial_alphas = alpha + step_sizes * step[..., 0]
        trial_shifts = shift + step_sizes * (covariance @ step)[..., 0]
        trial_outputs = prior_mean.repeat(len(step_sizes), 1, 1, 1)
        trial_outputs[:, :, : likelihood.n_latent] += trial_shifts
        log_likelihoods = (weight * likelihood.log_density(trial_outputs, y)).sum(2)
        scores = log_likelihoods - (trial_alphas * trial_shifts).sum((2, 3)) / 2
        best_scores, best = scores.max(0)
        alpha = trial_alphas[best, members]
        shift = trial_shifts[best, members]
        outputs = trial_outputs[best, members]
        previous_beta = beta
        gradient, beta = _compute_weighted_derivatives(likelihood, outputs, y, weight)
        # If the curvature is constant, the first step is exact.
        if torch.equal(beta, previous_beta) or (best_scores - scores[-1]).max() < _TOLERANCE_NATS:
            break
    return DualParameters(alpha, weight[:, None] * likelihood.compute_stored_curvature(outputs, y))


def _compute_weighted_derivatives(
    likelihood: Likelihood, outputs: Tensor, y: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    gradient, curvature = likelihood.compute_gradient_and_curvature(outputs, y)
    return weight[:, None] * gradient, weight[:, None] * curvature


def _compute_innovations(
    covariance: Tensor, gradient: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return √β, the Cholesky factor L of I + √β K √β, and L⁻¹ (gradient / √β)."""
    sqrt_beta = beta.clamp_min(1e-12).sqrt()[..., None]
    lower = compute_cholesky((sqrt_beta * covariance).mul_(sqrt_beta.mT), 1)
    innovations = torch.linalg.solve_triangular(lower, gradient[..., None] / sqrt_beta, upper=False)
    return sqrt_beta, lower, innovations
