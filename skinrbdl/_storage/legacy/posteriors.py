"""The posteriors of formats 1 to 3."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ..._core.likelihoods.latent import Latent
from ..._core.posteriors.base import Posterior
from ..._core.posteriors.sfr import SFRPosterior
from ..._core.utils.generator import RandomStream

_MAX_CACHED_ELEMENTS = 2**23


class LegacySFRPosterior(SFRPosterior):
    """Draws its function basis with NumPy's ``Generator``, as formats 1 to 3 did."""

    def _create_function_stream(self) -> RandomStream:
        return np.random.default_rng(self.function_seed)


@dataclass(frozen=True)
class SampledPosterior(Posterior):
    """SWAG and the flow in formats 1 and 2: model averaging over ``samples`` of θ, (S, M, D)."""

    samples: Tensor

    def predict_latent(self, X: Tensor) -> Latent:
        network = self.network
        latent = slice(network.n_latent)
        outputs = network.compute_outputs(X)[:, None].repeat(1, len(self.samples), 1, 1)
        # The other outputs are the noise's, and stay at the trained weights.
        for sample, weights in enumerate(self._iter_weights()):
            outputs[:, sample, latent] = network.compute_outputs(X, weights)[:, latent]
        return Latent(outputs)

    @property
    def elements_per_row(self) -> int:
        return 4 * self.network.n_latent * len(self.samples)

    def _iter_weights(self) -> Iterable[Tensor]:
        if len(self.samples) * len(self.network.weights) > _MAX_CACHED_ELEMENTS:
            return map(self.network.compute_modulated_weights, self.samples)
        return self._cached_weights

    @cached_property
    def _cached_weights(self) -> list[Tensor]:
        return [self.network.compute_modulated_weights(theta) for theta in self.samples]
