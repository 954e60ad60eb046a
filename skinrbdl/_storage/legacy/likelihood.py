"""The regression likelihood of formats 1 to 3."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..._core.likelihoods.latent import Latent
from ..._core.likelihoods.predictive import compute_excess_spread
from ..._core.likelihoods.regression import TransformedT


@dataclass(frozen=True, kw_only=True)
class LegacyTransformedT(TransformedT):
    """Clamps the network's log variances, and raises them where the members disagree.

    Attributes
    ----------
    log_variance_range : (2, M, T, 1) their minimum and maximum on the held-out rows.
    noise_inflation : the multiple of their variance between the members that is added to them.
    """

    log_variance_range: Tensor
    noise_inflation: float

    def adjust_log_variance(self, latent: Latent, member_weights: Tensor) -> Latent:
        if not self.is_heteroscedastic:
            return latent
        outputs = latent.outputs.transpose(0, 1).clone()
        log_variance = self.get_log_variance(outputs).clamp_(*self.log_variance_range)
        centered = log_variance[0] - self.log_variance_center
        spread = compute_excess_spread(centered, torch.zeros_like(centered), member_weights)
        log_variance += self.noise_inflation * self._parameters["power"][:, 0] * spread
        return latent._replace(outputs=outputs.transpose(0, 1))
