"""The model of formats 1 to 3. Its predictions and seeded draws stay as they were."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..._core.likelihoods.latent import FunctionDraws, Latent
from ..._core.model import Model
from ..._core.terms.base import Inputs, LatentTerm
from ..._core.terms.distances import SubspaceDistance
from ..._core.terms.random_walk import RandomWalkTerm
from ..._core.utils.generator import RandomStream
from .likelihood import LegacyTransformedT


@dataclass(frozen=True, kw_only=True)
class LegacyModel(Model[Any, Any]):
    """Draws its terms with a low-rank covariance, from NumPy's ``Generator``.

    Attributes
    ----------
    direction_sketch : (R, size) the projection in draws of a ``SubspaceDistance``; else None.
    """

    direction_sketch: Tensor | None

    def create_stream(self, seed: int) -> RandomStream:
        return np.random.default_rng(seed)

    def _predict_posterior(self, predict: Callable[[Tensor], Latent], inputs: Inputs) -> Latent:
        latent = super()._predict_posterior(predict, inputs)
        if isinstance(self.likelihood, LegacyTransformedT):
            return self.likelihood.adjust_log_variance(latent, self.member_weights)
        return latent

    def _sample_functions(
        self, latent: Latent, inputs: Inputs, terms: Sequence[LatentTerm], n_draws: int, seed: int
    ) -> FunctionDraws:
        """Give each distance one factor column, and all the other added variance a shared one."""
        shared_variance = self._compute_imputation_variance(latent, inputs)
        for term in terms:
            if not isinstance(term, RandomWalkTerm):
                shared_variance = shared_variance + term.predict(inputs).variance
                continue
            columns = term.compute_std(inputs)
            if isinstance(term.distance, SubspaceDistance) and self.direction_sketch is not None:
                X = inputs.first_imputation
                columns = columns * term.distance.sketch_directions(X, self.direction_sketch)
            latent = latent.append_factor_columns(columns)
        latent = latent.append_factor_columns(shared_variance.sqrt()[:, None, :, None])
        return super()._sample_functions(latent, inputs, (), n_draws, seed)
