"""Updating an SFR model with new rows, whose distribution may differ from that of the fit."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .calibration.noise_tracking import NoiseTracker, PrequentialErrors
from .conditioning import Block, BlockPrior, Conditioner
from .likelihoods.latent import Latent
from .likelihoods.predictive import build_predictive
from .likelihoods.transform import split_bounds
from .model import Model
from .posteriors.linear_gaussian import predict_prequential
from .posteriors.relocation import move_inducing_points
from .posteriors.sfr import SFRPosterior
from .terms.base import Inputs
from .utils.generator import TensorGenerator


@dataclass(frozen=True)
class StreamState:
    """What updates need and prediction does not.

    Attributes
    ----------
    seed : drawn at fit. It seeds every random choice of an update.
    n_rows : the distinct rows that updates have conditioned on.
    uncovered_cusum : the CUSUM statistic of rows that the inducing points do not cover.
    noise_tracker : None for a classifier, and before a regressor's first update.
    """

    seed: int
    n_rows: int = 0
    uncovered_cusum: float = 0.0
    noise_tracker: NoiseTracker | None = None

    def create_generator(self, device: torch.device) -> TensorGenerator:
        """Return a generator whose stream changes with ``n_rows``."""
        return TensorGenerator([self.seed, self.n_rows], device)


def update_model(
    model: Model[SFRPosterior, Any], stream: StreamState, inputs: Inputs, y: Tensor, weight: Tensor
) -> tuple[Model[SFRPosterior, Any], StreamState]:
    """Condition on shuffled rows with unencoded targets ``y``, (n, T), and ``weight``, (n,)."""
    likelihood = model.likelihood.extend_support(y)
    # A term gets the same random features whichever batch activates it.
    random = TensorGenerator(stream.seed, model.device).create_child()
    terms = tuple(term.allocate_for_rows(inputs, likelihood, random) for term in model.terms)
    conditioner = _StreamConditioner(replace(model, likelihood=likelihood, terms=terms), stream)
    n_members = len(model.member_weights)
    encoded = likelihood.encode(y).T.expand(n_members, -1, -1)
    conditioner.condition_on_rows(inputs, encoded, weight.expand(n_members, -1))
    likelihood = conditioner.model.likelihood.update_row_count(weight)
    return replace(conditioner.model, likelihood=likelihood), conditioner.stream


class _StreamConditioner(Conditioner):
    """Before it conditions on rows, moves inducing points to them and recalibrates the noise."""

    def __init__(self, model: Model[SFRPosterior, Any], stream: StreamState) -> None:
        super().__init__(model)
        self.stream = stream

    def _project_rows(self, inputs: Inputs, y: Tensor, weight: Tensor) -> Block:
        chunk = super()._project_rows(inputs, y, weight)
        # Use the curvature at zero: at a confident output it understates a row's information.
        neutral_outputs = chunk.projection.outputs.clone()
        neutral_outputs[:, : self.model.likelihood.n_latent] = 0
        _, beta = self.model.likelihood.compute_gradient_and_curvature(neutral_outputs, y)
        posterior, cusum = move_inducing_points(
            self.model.posterior,
            inputs.mean_imputation[0],
            chunk.projection.residual_variance,
            beta,
            self.stream.uncovered_cusum,
            self.stream.create_generator(self.model.device),
        )
        n_rows = self.stream.n_rows + len(inputs)
        self.stream = replace(self.stream, n_rows=n_rows, uncovered_cusum=cusum)
        if posterior is self.model.posterior:
            return chunk
        self.model = replace(self.model, posterior=posterior)
        return super()._project_rows(inputs, y, weight)

    def _get_error_variance(self, block: Block) -> Tensor:
        """On a new row the network may be off by the targets' variance of 1, plus its prior."""
        return 1 + block.projection.prior_variance / self.model.posterior.mean_precision

    def _condition_on_block(self, block: Block, prior: BlockPrior) -> None:
        if prior.likelihood.has_noise:
            model = self.model
            self._recalibrate_noise(block.inputs, self._predict_prequential(block, prior))
            if self.model is not model:
                prior = self._compute_prior(block)
        super()._condition_on_block(block, prior)

    def _predict_prequential(self, block: Block, prior: BlockPrior) -> PrequentialErrors:
        posterior = self.model.posterior
        outputs, variance = predict_prequential(
            prior.covariance, prior.mean, block.y, prior.weight, prior.likelihood
        )
        # That variance is under ``mean_precision``. Predictions report the one under
        # ``prior_precision``, so the difference must count as noise.
        excess_fraction = max(1 - posterior.mean_precision / posterior.prior_precision, 0)
        sfr_variance = prior.linear.covariance.diagonal(dim1=2, dim2=3)
        variance -= excess_fraction * variance.minimum(sfr_variance)
        residual_variance = block.projection.residual_variance / posterior.prior_precision
        predictive = build_predictive(
            Latent(outputs[:, None]),
            prior.likelihood,
            self.model.member_weights,
            [variance, residual_variance, block.imputation_variance],
        )
        # A repeated row repeats its noise, so the weights are scaled to the effective sample size.
        weight = block.weight[0]
        counts = weight * (weight.sum() / weight.square().sum())
        bounds = split_bounds(block.y[0], prior.likelihood.n_latent)
        return PrequentialErrors(predictive.base, bounds, counts)

    def _recalibrate_noise(self, inputs: Inputs, errors: PrequentialErrors) -> None:
        """A term models the noise of the rows it covers. The others set the global level."""
        for index, term in enumerate(self.model.terms):
            updated, counts = term.condition_on_errors(inputs, errors)
            errors = errors._replace(counts=counts)
            if updated is not term:
                terms = (*self.model.terms[:index], updated, *self.model.terms[index + 1 :])
                self.model = replace(self.model, terms=terms)
        tracker = self.stream.noise_tracker or NoiseTracker.from_likelihood(self.model.likelihood)
        tracker, log_factor = tracker.condition_on_errors(errors)
        self.stream = replace(self.stream, noise_tracker=tracker)
        if log_factor.any():
            # Without this discount, the earlier rows would outweigh any number of noisier ones.
            posterior = self.model.posterior
            gram = posterior.gram / log_factor.relu().exp()[..., None]
            self.model = replace(
                self.model,
                posterior=posterior.replace_statistics(posterior.coefficients, gram),
                likelihood=self.model.likelihood.scale_noise_variance(log_factor),
            )
