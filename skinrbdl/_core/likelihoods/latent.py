"""The distribution of the latent outputs, which a posterior passes to a likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Latent(NamedTuple):
    """For each member, a mixture of S equally likely Gaussians over the outputs.

    Attributes
    ----------
    outputs : (M, S, O, n) the means.
    covariance_factor : (M, S, C, R, n) a factor of the covariance of the latent outputs, times
        the likelihood's probes; None for zero covariance.
    """

    outputs: Tensor
    covariance_factor: Tensor | None = None

    def select_rows(self, index: slice | Tensor) -> "Latent":
        factor = self.covariance_factor
        return Latent(self.outputs[..., index], None if factor is None else factor[..., index])

    def append_factor_columns(self, columns: Tensor) -> "Latent":
        """Append ``columns``, which broadcast to (M, S, C, any, n), to the covariance factor."""
        factor = self.covariance_factor
        if factor is None:
            return Latent(self.outputs, columns.expand(*self.outputs.shape[:2], -1, -1, -1))
        columns = columns.to(factor.dtype).expand(*factor.shape[:3], -1, -1)
        return Latent(self.outputs, torch.cat([factor, columns], 3))

    def merge_imputations(self, n_imputations: int) -> "Latent":
        """Convert consecutive blocks of rows, one for each imputation, to mixture components."""

        def merge_blocks(values: Tensor) -> Tensor:
            return values.unflatten(-1, (n_imputations, -1)).movedim(-2, 1).flatten(1, 2)

        if n_imputations == 1:
            return self
        factor = self.covariance_factor
        return Latent(merge_blocks(self.outputs), None if factor is None else merge_blocks(factor))


class FunctionDraws(NamedTuple):
    """Draws of the latent function at some rows.

    Attributes
    ----------
    members, samples : (n_draws,) the mixture component that each draw comes from.
    z_scores : (n_draws, C, n) each draw's offset from that component's mean, in its stds.
    """

    members: Tensor
    samples: Tensor
    z_scores: Tensor


#: Evaluates one fixed set of drawn functions at a slice of the rows.
FunctionSampler = Callable[[slice], FunctionDraws]


def make_diagonal_factor(variance: Tensor, probes: Tensor) -> Tensor:
    """Convert independent variances (M, C, n) and probes (M, C, R) to a covariance factor."""
    return (variance.sqrt()[:, :, None] * probes[..., None])[:, None]


def concatenate_latents(latents: list[Latent]) -> Latent:
    """Join the distributions of consecutive chunks of rows."""
    outputs = torch.cat([latent.outputs for latent in latents], -1)
    factors = [factor for _, factor in latents if factor is not None]
    return Latent(outputs, torch.cat(factors, -1) if factors else None)
