"""Initial values for a noise model of two components, where the held-out rows suggest one."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor

from ..utils.generator import TensorGenerator

_MAX_ROWS = 2000
_INITIAL_QUANTILES = (0.1, 0.9)
# The mean log density of a standard normal under itself.
_GAUSSIAN_SCORE = -np.log(2 * np.pi * np.e) / 2
# The nats per row by which two Gaussians must exceed that score.
_MIN_GAIN = 0.02


def initialize_mixture(
    latents: Tensor, outputs: Tensor, random: TensorGenerator
) -> Iterator[Tensor]:
    """Yield each initialization that some target supports, for latents and outputs (T, n).

    It is (4, 2, T, 1): the weights, offsets, derivatives in the output and variances of the two
    components, the lower component first.
    """
    stride = latents.shape[1] // _MAX_ROWS + 1
    targets = list(
        zip(*(x[:, ::stride].numpy(force=True) for x in (latents, outputs)), strict=True)
    )
    seed = random.draw_seed() % 2**32
    for initialize in (_initialize_parallel_modes, _initialize_constant_mode):
        is_supported, values = zip(*(initialize(z, f, seed) for z, f in targets), strict=True)
        if any(is_supported):
            yield torch.tensor(np.stack(values, 2)[..., None], device=latents.device)


def _initialize_parallel_modes(z: np.ndarray, f: np.ndarray, seed: int) -> tuple[bool, np.ndarray]:
    """Both components follow the output ``f``, at a fixed distance from each other."""
    separation, (weights, means, variances) = _fit_two_gaussians(z - f, seed)
    # Components with equal means only make heavy tails, which a single t already has.
    return separation > 1, np.array([weights, means, [1, 1], variances])


def _initialize_constant_mode(z: np.ndarray, f: np.ndarray, seed: int) -> tuple[bool, np.ndarray]:
    """The rarer component is independent of the output ``f``, as failed measurements are."""
    separation, (weights, means, variances) = _fit_two_gaussians(z, seed)
    major = weights.argmax()
    is_major = (np.abs(z - means[:, None]) / np.sqrt(variances[:, None])).argmin(0) == major
    residuals = (z - f)[is_major] if is_major.any() else z - f
    means[major] = np.median(residuals)
    variances[major] = np.median(np.abs(residuals - means[major])) ** 2 + 1e-6
    return separation > 3, np.array([weights, means, np.arange(2) == major, variances])


def _fit_two_gaussians(values: np.ndarray, seed: int) -> tuple[float, np.ndarray]:
    """Return the means' distance in stds, or 0 if one Gaussian suffices, and the fit, (3, 2)."""
    scale = values.std() or 1.0
    column = values[:, None] / scale
    initial_means = np.quantile(column, _INITIAL_QUANTILES, axis=0)
    mixture = GaussianMixture(
        2, means_init=initial_means, init_params="k-means++", random_state=seed
    ).fit(column)
    means = mixture.means_.ravel()
    variances = mixture.covariances_.ravel()
    is_better = mixture.score(column) > _GAUSSIAN_SCORE + _MIN_GAIN
    parameters = np.array([mixture.weights_, means * scale, variances * scale**2])
    return is_better * np.ptp(means) / variances.mean() ** 0.5, parameters[:, means.argsort()]
