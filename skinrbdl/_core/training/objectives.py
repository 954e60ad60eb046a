"""The training loss of each task, and its validation loss for early stopping."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..likelihoods.categorical import subtract_one_hot
from ..likelihoods.distributions.student_t import StudentT
from ..likelihoods.regression import MIN_VARIANCE
from ..likelihoods.transform import UNBOUNDED, split_bounds

_INVERSE_TEMPERATURES = (1.0, 0.7, 0.5, 0.35)
# The candidate exponents of the predicted variance in the validation loss.
_VARIANCE_EXPONENTS = (0.0, 0.5, 1.0)
_MAX_LOG_VARIANCE = 30
# Few are enough, since each check starts from the noise level of the previous one.
_EM_STEPS_PER_CHECK = 2
_DEFAULT_DF = 8.0


class Objective(ABC):
    """A loss of outputs (M, O, n), given targets as the likelihood encodes them."""

    @abstractmethod
    def compute_gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return each row's gradient of the training loss in the outputs, as a new tensor."""

    @abstractmethod
    def compute_validation_loss(self, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """Return each member's loss, (M,), minimized over the temperature or the noise scale.

        Calibration fits those later. ``weight``, (M, n), sums to 1 for each member.
        """


class CrossEntropy(Objective):
    def compute_gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        return subtract_one_hot(outputs.softmax(1), y)

    def compute_validation_loss(self, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """Return twice the log of the Brier score, at the best temperature.

        The Brier score is robust to a single confident error. On this scale its changes are
        comparable to those of a regressor's NLL.
        """
        losses = [
            (self.compute_gradient(scale * outputs, y).square().sum(1) * weight).sum(1)
            for scale in _INVERSE_TEMPERATURES
        ]
        return torch.stack(losses).amin(0).double().add(1e-4).log() * 2


class StudentTLoss(Objective):
    """The negative log-likelihood of latent points and intervals under Student-t noise.

    Outputs after the T locations are log variances. Without them, one running log variance for
    each member and target tracks the batches. The location gradient of a row is weighted by its
    std to the power ``std_exponent``, (T, 1), so that noisy rows are fitted too (β-NLL; Seitzer
    et al., 2022).
    """

    def __init__(self, n_targets: int, noise: StudentT, std_exponent: Tensor) -> None:
        self.n_targets = n_targets
        self.noise = noise
        self.std_exponent = std_exponent.float()
        self._training_level = noise.df.new_zeros((), dtype=torch.float32)
        self._validation_level = self._training_level

    def compute_gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        location = outputs[:, : self.n_targets]
        log_variance = outputs[:, self.n_targets :]
        is_homoscedastic = not log_variance.numel()
        if is_homoscedastic:
            log_variance = self._training_level.expand_as(location)
        std = _to_std(log_variance)
        errors = (split_bounds(y, self.n_targets) - location).float()
        location_score, scale_score = self.noise.compute_scores(errors.div_(std))
        # This term prevents the variance from collapsing where the fit is exact.
        scale_score = scale_score.add_(std.pow(-2), alpha=MIN_VARIANCE)
        if is_homoscedastic:
            change = scale_score.mean(2, keepdim=True).clamp(max=1)
            self._training_level = self._training_level + change / 2
            return location_score.div_(std).neg_().to(outputs.dtype)
        weight = std.pow(self.std_exponent)
        weight = weight.div_(weight.mean(2, keepdim=True).neg_())
        return torch.cat([location_score.div_(std).mul_(weight), scale_score.mul_(-0.5)], 1)

    def compute_validation_loss(self, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """Return the NLL at the best level and exponent of the predicted variances."""
        location = outputs[:, : self.n_targets]
        predicted = outputs[:, self.n_targets :]
        if not predicted.numel():
            predicted = torch.zeros_like(location)
        weight = weight[:, None].float()
        center = (predicted * weight).sum(2, keepdim=True)
        exponents = predicted.new_tensor(_VARIANCE_EXPONENTS)[:, None, None, None]
        log_variance = (center + exponents * (predicted - center)).float()
        errors = (split_bounds(y, self.n_targets) - location).float()[:, None]
        losses, self._validation_level = fit_noise_level(
            errors, weight, self.noise, log_variance, self._validation_level, _EM_STEPS_PER_CHECK
        )
        # Compare densities: float32 may round a narrow interval to a point at some checks only.
        width = errors[-1] - errors[0]
        losses += torch.where((width > 0) & (width < UNBOUNDED / 2), width, 1).log()
        return (losses * weight).sum(3).amin(0).mean(1).double()


def fit_noise_level(
    errors: Tensor,
    weight: Tensor,
    noise: StudentT | None = None,
    log_variance: Tensor | None = None,
    level: Tensor | float = 0.0,
    n_steps: int = 8,
) -> tuple[Tensor, Tensor]:
    """Fit an offset of ``log_variance``, (..., n), by EM. Return each row's NLL, and the offset.

    ``errors``, (1 or 2, ..., n), are the points or intervals less their locations, and ``weight``
    sums to 1 along the rows.
    """
    noise = noise or StudentT(errors.new_tensor(_DEFAULT_DF))
    log_variance = torch.zeros_like(errors[0]) if log_variance is None else log_variance
    level = level + torch.zeros_like(log_variance[..., :1])
    for _ in range(n_steps):
        std = _to_std(log_variance + level)
        _, scale_score = noise.compute_scores(errors / std)
        ratio = ((1 + scale_score + MIN_VARIANCE / std.square()) * weight).sum(-1, keepdim=True)
        level = level + ratio.log().nan_to_num(0, 0, 0)
    std = _to_std(log_variance + level)
    bounds = errors / std
    return std.log() * (bounds[0] == bounds[-1]) - noise.log_probability(bounds), level


def _to_std(log_variance: Tensor) -> Tensor:
    return log_variance.clamp(-_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE).exp_().sqrt_()
