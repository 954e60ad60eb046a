"""Data augmentation in training, which smooths a classifier's decision boundaries."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from ..utils.generator import TensorGenerator
from .members import MemberConfig, stack_config_field

# The longest window on the noise pool, in rows. The pool is twice as long.
_NOISE_WINDOW_ROWS = 2048


def make_feature_augmentation(
    features: Tensor, members: list[MemberConfig], generator: TensorGenerator
) -> Callable[[], None]:
    """Return a function that augments the buffer ``features``, (M, F, n), in place.

    The last feature is the bias constant, and is left unchanged. Blending adds a multiple of
    another centered row, which has the covariance of the data: unlike independent noise, it
    preserves the small differences between correlated columns.
    """
    noise_std = stack_config_field(members, "input_noise", features)
    blend_weight = stack_config_field(members, "input_blend", features)
    has_blend = bool(blend_weight.any())
    inputs = features[:, :-1]
    noisy_chunks = inputs.split(_NOISE_WINDOW_ROWS, 2) if noise_std.any() else ()
    # A random window on a fixed pool replaces new draws, which would slow every step.
    pool_rows = 2 * _NOISE_WINDOW_ROWS if noisy_chunks else 0
    noise_pool = generator.draw_normal(inputs.shape[1], pool_rows)

    def augment_features() -> None:
        if has_blend:
            inputs.addcmul_(blend_weight, (inputs - inputs.mean(2, keepdim=True)).roll(1, 2))
        for chunk in noisy_chunks:
            start = generator.draw_seed() % _NOISE_WINDOW_ROWS
            chunk.addcmul_(noise_std, noise_pool[:, start : start + chunk.shape[2]])

    return augment_features


def make_batch_augmentation(
    members: list[MemberConfig], generator: TensorGenerator
) -> Callable[[Tensor], Tensor]:
    """Return the same augmentation for batches (M, n, ...), scaled by each element's batch std.

    One-dimensional rows are returned unchanged. Unlike an image's pixels, their elements need
    not be redundant, so augmentation would blur a sharp decision boundary.
    """

    @cache
    def allocate_buffer(
        n_rows: int, row_size: int, dtype: torch.dtype
    ) -> tuple[Tensor, Callable[[], None]]:
        shape = len(members), row_size + 1, n_rows
        buffer = torch.empty(shape, dtype=dtype, device=generator.device)
        return buffer[:, :-1].mT, make_feature_augmentation(buffer, members, generator)

    def augment_batch(X: Tensor) -> Tensor:
        if X.ndim <= 3 or not any(member.input_noise or member.input_blend for member in members):
            return X
        scaled_rows, augment_features = allocate_buffer(X.shape[1], X[0, 0].numel(), X.dtype)
        scale = X.flatten(2).std(1, correction=0, keepdim=True).add_(1e-6)
        torch.div(X.flatten(2), scale, out=scaled_rows)
        augment_features()
        return (scaled_rows * scale).contiguous().view(X.shape)

    return augment_batch
