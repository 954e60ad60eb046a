"""Random tensors from a private generator, identical on every device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

RandomStream = np.random.RandomState | np.random.Generator


class TensorGenerator:
    """Draws with NumPy on the CPU, and never uses a process-wide generator."""

    def __init__(
        self, seed: int | Sequence[int] | np.random.Generator, device: torch.device
    ) -> None:
        self.generator = np.random.default_rng(seed)
        self.device = device

    def create_child(self) -> "TensorGenerator":
        """Return an independent generator, and leave this one's stream unchanged."""
        return TensorGenerator(self.generator.spawn(1)[0], self.device)

    def draw_normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self._to_tensor(self.generator.standard_normal(shape)).to(dtype)

    def draw_uniform(self, *shape: int) -> Tensor:
        """Draw from U(-1, 1)."""
        return self._to_tensor(self.generator.uniform(-1, 1, shape)).float()

    def draw_permutation(self, length: int) -> Tensor:
        return self._to_tensor(self.generator.permutation(length))

    def draw_integers(self, high: int, *shape: int) -> Tensor:
        return self._to_tensor(self.generator.integers(high, size=shape))

    def draw_seed(self) -> int:
        return int(self.generator.integers(2**63))

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def create_stable_stream(seed: int | Sequence[int]) -> RandomStream:
    """Return a generator whose draws are the same in every NumPy release.

    NumPy guarantees that for ``RandomState``'s distributions and for PCG64's bits, and not for
    ``Generator``. Prediction uses no other, so that a stored model repeats its seeded draws.
    """
    return np.random.RandomState(np.random.PCG64(seed))
