"""The fitted model on tensors::

    latent_m(x) = network_m(x) + posterior_m(x) + Σ_t term_t(x)
    y ~ likelihood(latent_m(x))

A prediction is the mixture over the members m. ``build_predictive`` decides its variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import torch
from torch import Tensor

from .likelihoods.base import Likelihood, LikelihoodT
from .likelihoods.latent import FunctionDraws, FunctionSampler, Latent
from .likelihoods.predictive import build_predictive
from .posteriors.base import PosteriorT
from .terms.base import Inputs, LatentTerm, TermPrediction
from .utils.generator import RandomStream, create_stable_stream


@dataclass(frozen=True)
class Model(Generic[PosteriorT, LikelihoodT]):
    """All that prediction needs. It is immutable: an update returns a new one.

    Attributes
    ----------
    imputation_inflation : the fraction of the variance between a row's imputations that each
        gains. A few quantiles of a column omit its tails, and have no density between them.
    """

    posterior: PosteriorT
    likelihood: LikelihoodT
    member_weights: Tensor
    n_epochs: int
    terms: tuple[LatentTerm, ...] = ()
    imputation_inflation: float = 0.2

    @property
    def device(self) -> torch.device:
        return self.member_weights.device

    @property
    def active_terms(self) -> list[LatentTerm]:
        return [term for term in self.terms if term.is_active]

    @cached_property
    def chunk_rows(self) -> int:
        return self.posterior.network.get_chunk_size(self.posterior.elements_per_row)

    def predict(self, inputs: Inputs) -> Any:
        """Return the likelihood's ``Predictive`` at each row."""
        latent = self._predict_posterior(self.posterior.predict_latent, inputs)
        return self._build_predictive(latent, inputs)

    def predict_mean(self, inputs: Inputs) -> Tensor:
        """Return ``predict(inputs).mean()``, and skip the variance if the mean ignores it."""
        if self.likelihood.mean_depends_on_variance:
            predictive = self.predict(inputs)
        else:
            predict_outputs = self.posterior.predict_latent_mean
            latent = self._predict_posterior(lambda X: Latent(predict_outputs(X)), inputs)
            terms = [term.predict(inputs) for term in self.active_terms if term.has_mean]
            latent = Latent(add_term_means(latent.outputs, terms))
            predictive = self.likelihood.create_predictive(latent, self.member_weights)
        mean: Tensor = predictive.mean()
        return mean

    def predict_joint(self, inputs: Inputs, n_draws: int, seed: int) -> tuple[Any, FunctionSampler]:
        """Return ``predict(inputs)``, and a sampler of the functions that ``seed`` determines."""
        latent = self._predict_posterior(self.posterior.predict_joint_latent, inputs)
        predictive = self._build_predictive(latent, inputs)

        def sample_functions(rows: slice) -> FunctionDraws:
            return self._sample_functions(
                latent.select_rows(rows), inputs.select_rows(rows), self.active_terms, n_draws, seed
            )

        return predictive, sample_functions

    def create_stream(self, seed: int) -> RandomStream:
        """Return the generator for the draws of a user's ``seed``."""
        return create_stable_stream(seed)

    def _predict_posterior(self, predict: Callable[[Tensor], Latent], inputs: Inputs) -> Latent:
        """Apply ``predict`` to every imputation, and make each a component of the mixture."""
        X = inputs.imputations.flatten(0, 2)
        latent = predict(X.expand(len(self.member_weights), *X.shape))
        return latent.merge_imputations(len(inputs.imputations))

    def _build_predictive(self, latent: Latent, inputs: Inputs) -> Any:
        terms = [term.predict(inputs) for term in self.active_terms]
        variances = [term.variance for term in terms]
        if len(inputs.imputations) > 1:
            variances.append(self._compute_imputation_variance(latent, inputs))
        latent = latent._replace(outputs=add_term_means(latent.outputs, terms))
        likelihood = apply_term_noise(self.likelihood, terms)
        return build_predictive(latent, likelihood, self.member_weights, variances)

    def _compute_imputation_variance(self, latent: Latent, inputs: Inputs) -> Tensor:
        """Return (M, C, n), which is zero for complete rows."""
        means = latent.outputs[:, :, : self.likelihood.n_latent]
        means = means.unflatten(1, (len(inputs.imputations), -1)).mean(2)
        return self.imputation_inflation * means.var(1, correction=0)

    def _sample_functions(
        self, latent: Latent, inputs: Inputs, terms: Sequence[LatentTerm], n_draws: int, seed: int
    ) -> FunctionDraws:
        """Draw a member, a function of its posterior and one of each term, and add them up."""
        stream = self.create_stream(seed)
        to_tensor = self.member_weights.new_tensor
        weights = self.member_weights.numpy(force=True)
        members = to_tensor(stream.choice(len(weights), n_draws, p=weights)).long()
        samples = to_tensor(stream.random(n_draws) * latent.outputs.shape[1]).long()
        shape = (n_draws, self.likelihood.n_latent)
        # These serve the rows at which only the spread between the members adds variance.
        shared_z_scores = to_tensor(stream.standard_normal((*shape, 1)))
        offsets = shared_z_scores.new_zeros(*shape, len(inputs))
        variance = torch.zeros_like(offsets)
        if latent.covariance_factor is not None:
            factor = latent.covariance_factor.double()
            normals = to_tensor(stream.standard_normal((factor.shape[3], n_draws)))
            for member, sample in torch.stack([members, samples], 1).unique(dim=0).tolist():
                is_drawn = (members == member) & (samples == sample)
                offsets[is_drawn] = (normals[:, is_drawn].T @ factor[member, sample]).transpose(
                    0, 1
                )
            variance += factor.square().sum(3)[members, samples]
        for index, term in enumerate(terms, 1):
            offsets += term.sample(inputs, shape, [seed, index])
            variance += term.predict(inputs).variance
        z_scores = torch.where(variance > 0, offsets / variance.sqrt(), shared_z_scores)
        return FunctionDraws(members, samples, z_scores)


def add_term_means(outputs: Tensor, terms: Sequence[TermPrediction]) -> Tensor:
    """Add the terms' means to the latent part of ``outputs``, (M, O, n) or (M, S, O, n)."""
    for term in terms:
        if term.mean is not None:
            outputs = outputs.clone()
            outputs.movedim(0, -3)[..., : term.mean.shape[1], :] += term.mean
    return outputs


def apply_term_noise(likelihood: Likelihood, terms: Sequence[TermPrediction]) -> Likelihood:
    """Return the likelihood at the rows of ``terms``, with their factors on the noise variance."""
    log_factors = [term.log_noise for term in terms if term.log_noise is not None]
    return (
        likelihood.scale_row_noise(torch.stack(log_factors).sum(0)) if log_factors else likelihood
    )
