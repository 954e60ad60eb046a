"""The base of the terms whose variance grows with the distance from the observed rows.

A network that has learned a straight line has no weights that could bend it, so its posterior
stays confident away from the rows. These terms add a random walk there, as in Kristiadi et al.
(2021), "An infinite-feature extension for Bayesian ReLU nets that fixes their asymptotic
overconfidence".
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from torch import Tensor

from ..networks.base import Network
from ..posteriors.linear_gaussian import DualParameters
from .base import Inputs, LatentTerm, TermPrediction
from .distances import Distance


@dataclass(frozen=True)
class RandomWalkTerm(LatentTerm):
    """A zero-mean process with the variance Σ_k rate_k · distance_k ** power.

    The posterior explains every observed row, so conditioning pins the walk to 0 there.

    Attributes
    ----------
    rate : (1 or C, k).
    """

    distance: Distance
    rate: Tensor

    power: ClassVar[int]
    has_mean = False

    def predict(self, inputs: Inputs) -> TermPrediction:
        return TermPrediction(self.rate @ self._compute_growth(inputs))

    def sample(self, inputs: Inputs, shape: tuple[int, int], seed: list[int]) -> Tensor:
        n_draws, n_latent = shape
        std = self.compute_std(inputs).expand(n_latent, -1, -1)
        return self.distance.sample_process(inputs.first_imputation, std, self.power, n_draws, seed)

    def condition_on_rows(
        self, inputs: Inputs, duals: DualParameters, member_weights: Tensor
    ) -> Self:
        return replace(self, distance=self.distance.add_rows(inputs.first_imputation))

    def compute_std(self, inputs: Inputs) -> Tensor:
        """Return the std that each of the k distances contributes, (1 or C, k, n)."""
        return (self.rate[..., None] * self._compute_growth(inputs)).sqrt()

    def _compute_growth(self, inputs: Inputs) -> Tensor:
        return self.distance.measure_rows(inputs.first_imputation).pow_(self.power)


def predict_latent_grid(network: Network, X: Tensor) -> Tensor:
    """Return the latent outputs, (M, C, ..., n), for a stack of tables ``X``, (..., n, d)."""
    outputs = network.predict_in_chunks(X.flatten(0, -2).expand(network.n_members, -1, -1))
    return outputs[:, : network.n_latent].unflatten(2, X.shape[:-1])
