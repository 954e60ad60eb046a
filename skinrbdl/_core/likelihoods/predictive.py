"""The one function that decides the predictive variance, for calibration and for prediction."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from .base import Likelihood
from .latent import Latent


def build_predictive(
    latent: Latent,
    likelihood: Likelihood,
    member_weights: Tensor,
    added_variances: Sequence[Tensor] = (),
    fold_members: Tensor | None = None,
) -> Any:
    """Return the likelihood's ``Predictive``, given the posterior's ``latent`` distribution.

    Each member's latent variance is the sum of its posterior's, ``added_variances``, and a multiple
    of the members' excess spread. The likelihood limits that sum, and adds its noise.

    Parameters
    ----------
    added_variances : those of the terms and of imputed inputs. Each broadcasts to (M, C, n).
    fold_members : (n_folds, members per fold) the members that predict the same rows, if not all.
    """
    variances = list(added_variances)
    if likelihood.ensemble_inflation and len(member_weights) > 1:
        outputs = latent.outputs.transpose(0, 1)
        means = outputs[:, :, : likelihood.n_latent].mean(0)
        noise = likelihood.compute_noise_variance(outputs).mean(0)
        spread = compute_excess_spread(means, noise, member_weights, fold_members)
        variances.append(likelihood.ensemble_inflation * spread)
    if variances:
        total = reduce(torch.add, variances).expand(len(member_weights), likelihood.n_latent, -1)
        latent = likelihood.add_latent_variance(latent, total)
    return likelihood.create_predictive(likelihood.limit_latent_variance(latent), member_weights)


def compute_excess_spread(
    means: Tensor, noise: Tensor, member_weights: Tensor, fold_members: Tensor | None = None
) -> Tensor:
    """Return by how much the variance of the members' ``means`` exceeds ``noise``, (M, C, n).

    The members are a small sample of the networks that fit the rows. Where they differ by more
    than the noise, their plain mixture has no density between or beyond them.
    """
    members = torch.arange(len(means), device=means.device)
    folds = members[None] if fold_members is None else fold_members
    weights = member_weights[folds][..., None, None]
    weights = weights / weights.sum(1, keepdim=True)
    offsets = means[folds] - (weights * means[folds]).sum(1, keepdim=True)
    # The floor is positive because calibration differentiates the square root of the result.
    excess = (weights * (offsets.square() - noise[folds])).sum(1).clamp_min(1e-60)
    return excess[members // folds.shape[1]]


def compute_ensemble_inflation(n_members: float) -> float:
    """Return the fraction by which a new draw's variance exceeds that among M Gaussian draws.

    By Student's t it is (M + 1) / (M − 3) − 1. That diverges below M = 5, whose value is kept.
    """
    return 4 / max(n_members - 3, 2)
