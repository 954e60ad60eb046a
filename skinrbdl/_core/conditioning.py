"""Conditioning an SFR model and its terms on rows, under any likelihood.

``fit_model`` conditions on the held-out rows with this, and ``update_model`` on new rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .likelihoods.base import Likelihood
from .model import Model, add_term_means, apply_term_noise
from .posteriors.linear_gaussian import LinearGaussian, find_mode
from .posteriors.sfr import Projection, SFRPosterior
from .terms.base import Inputs
from .utils.memory import iter_slices


class Block(NamedTuple):
    """Rows that are conditioned on together.

    Attributes
    ----------
    y, weight : (M, T, n) the encoded targets, and (M, n).
    imputation_variance : (M, C, n) the variance of the outputs between a row's imputations.
    """

    inputs: Inputs
    y: Tensor
    weight: Tensor
    projection: Projection
    imputation_variance: Tensor

    def select_rows(self, rows: slice) -> "Block":
        return Block(
            self.inputs.select_rows(rows),
            self.y[..., rows],
            self.weight[:, rows],
            self.projection.select_rows(rows),
            self.imputation_variance[..., rows],
        )


class BlockPrior(NamedTuple):
    """The model's distribution at a block's rows, before it is conditioned on them.

    Attributes
    ----------
    linear : SFR's part.
    covariance, mean : (M, C, n, n) and (M, O, n), of SFR and the terms together.
    likelihood : with the terms' noise factors at these rows.
    weight : (M, n) the rows' weights, lowered for outliers and for imputed inputs.
    """

    linear: LinearGaussian
    covariance: Tensor
    mean: Tensor
    likelihood: Likelihood
    weight: Tensor


class Conditioner:
    """Replaces ``model`` by its posterior, one block of rows at a time."""

    def __init__(self, model: Model[SFRPosterior, Any]) -> None:
        self.model = model

    def condition_on_rows(self, inputs: Inputs, y: Tensor, weight: Tensor) -> None:
        """Condition on rows in random order, with encoded ``y``, (M, T, n), and ``weight``."""
        for rows in iter_slices(len(inputs), self.model.posterior.projection_rows):
            chunk = self._project_rows(inputs.select_rows(rows), y[..., rows], weight[:, rows])
            for block_rows in iter_slices(len(chunk.inputs), self.model.posterior.block_rows):
                block = chunk.select_rows(block_rows)
                self._condition_on_block(block, self._compute_prior(block))

    def _project_rows(self, inputs: Inputs, y: Tensor, weight: Tensor) -> Block:
        posterior = self.model.posterior
        X = inputs.mean_imputation.double()
        X = X.expand(len(y), *X.shape[1:])
        projection = posterior.project_rows(X)
        variance = torch.zeros_like(projection.residual_variance)
        if len(inputs.imputations) > 1:
            outputs = [
                posterior.network.compute_outputs(x.expand_as(X)) for x in inputs.imputations
            ]
            variance, mean = torch.var_mean(torch.stack(outputs), 0, correction=0)
            variance = variance[:, : posterior.network.n_latent]
            projection = projection._replace(outputs=mean)
        return Block(inputs, y, weight, projection, variance)

    def _compute_prior(self, block: Block) -> BlockPrior:
        posterior = self.model.posterior
        linear = posterior.to_linear_gaussian(block.projection)
        terms = [term for term in self.model.active_terms if term.has_mean]
        covariance = sum(
            (term.compute_covariance(block.inputs) for term in terms), linear.covariance
        )
        predictions = [term.predict(block.inputs) for term in terms]
        likelihood = apply_term_noise(self.model.likelihood, predictions)
        mean = add_term_means(posterior.compute_mean(block.projection), predictions)
        # Residuals from the network, and not from the GP, give weights that ignore the rows' order.
        outputs = add_term_means(block.projection.outputs, predictions)
        error_variance = sum(
            (term.variance for term in predictions), self._get_error_variance(block)
        )
        robust_weight = likelihood.compute_robust_weight(outputs, block.y, error_variance)
        # The variance between imputations acts as additional noise.
        _, beta = likelihood.compute_gradient_and_curvature(outputs, block.y)
        noise_ratio = 1 + (beta * block.imputation_variance).amax(1)
        weight = block.weight * robust_weight / noise_ratio
        return BlockPrior(linear, covariance, mean, likelihood, weight)

    def _get_error_variance(self, block: Block) -> Tensor:
        """Return the network's error variance beyond the calibrated noise, (M, C, n)."""
        return torch.zeros_like(block.imputation_variance)

    def _condition_on_block(self, block: Block, prior: BlockPrior) -> None:
        """Find the joint mode. SFR and each term then keep their own posterior covariance."""
        model = self.model
        duals = find_mode(prior.covariance, prior.mean, block.y, prior.weight, prior.likelihood)
        posterior = model.posterior.replace_statistics(*prior.linear.condition_on_rows(duals))
        terms = tuple(
            term.condition_on_rows(block.inputs, duals, model.member_weights)
            if term.is_active
            else term
            for term in model.terms
        )
        self.model = replace(model, posterior=posterior, terms=terms)
