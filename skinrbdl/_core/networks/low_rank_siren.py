"""A SIREN with one hidden layer, evaluated per row and column of a weight matrix, not per element.

Each unit's phase is the sum of a row term A and a column term B, and
sin(A + B) = sin A cos B + cos A sin B. The outputs for a matrix are therefore one low-rank product.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

# The leading coordinates, a weight's layer and row, belong to the row term.
_N_ROW_COORDINATES = 2


class LowRankSiren:
    """``first_layer`` is (M, H, K + 1) and ``last_layer`` (M, 1, H + 1), with the biases last."""

    def __init__(self, grids: list[Tensor]) -> None:
        """``grids`` holds the coordinates of each weight tensor, (K, n_rows, n_columns)."""
        self.row_counts = [grid.shape[1] for grid in grids]
        self.column_counts = [grid.shape[2] for grid in grids]
        row_coordinates = torch.cat([grid[:, :, 0] for grid in grids], 1)
        column_coordinates = torch.cat([grid[:, 0] for grid in grids], 1)
        # The appended coordinate multiplies the bias, which belongs to the row term.
        self.row_coordinates = pad(row_coordinates, (0, 0, 0, 1), value=1)
        self.column_coordinates = pad(column_coordinates, (0, 0, 0, 1))
        self.row_coordinates[_N_ROW_COORDINATES:-1] = 0
        self.column_coordinates[:_N_ROW_COORDINATES] = 0

    def compute_outputs(self, first_layer: Tensor, last_layer: Tensor) -> Tensor:
        """Return the SIREN's output for every weight, (M, P)."""
        row_basis, column_basis = self._compute_bases(first_layer)
        scaled_row_basis = row_basis * last_layer[..., :-1].mT.repeat(1, 2, 1)
        outputs = [
            (left.mT @ right).flatten(1)
            for left, right in self._split_bases(scaled_row_basis, column_basis)
        ]
        return torch.cat(outputs, 1).add_(last_layer[..., -1])

    def vjp(
        self, first_layer: Tensor, last_layer: Tensor, gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Map the outputs' ``gradient``, (M, P), to the layers': (M, H, K + 1) and (M, H + 1)."""
        row_basis, column_basis = self._compute_bases(first_layer)
        bases = self._split_bases(row_basis, column_basis)
        segments = gradient.split([left.shape[2] * right.shape[2] for left, right in bases], 1)
        row_gradients = []
        column_gradients = []
        for segment, (left, right) in zip(segments, bases, strict=True):
            matrix = segment.unflatten(1, (left.shape[2], -1))
            row_gradients.append(right @ matrix.mT)
            column_gradients.append(left @ matrix)
        sin_a, cos_a = row_basis.chunk(2, 1)
        cos_b, sin_b = column_basis.chunk(2, 1)
        grad_sin_a, grad_cos_a = torch.cat(row_gradients, 2).chunk(2, 1)
        grad_cos_b, grad_sin_b = torch.cat(column_gradients, 2).chunk(2, 1)
        phase_gradient = (cos_a * grad_sin_a - sin_a * grad_cos_a) @ self.row_coordinates.T
        phase_gradient += (cos_b * grad_sin_b - sin_b * grad_cos_b) @ self.column_coordinates.T
        amplitude_gradient = (sin_a * grad_sin_a + cos_a * grad_cos_a).sum(2)
        last_gradient = torch.cat([amplitude_gradient, gradient.sum(1, keepdim=True)], 1)
        return phase_gradient * last_layer[..., :-1].mT, last_gradient

    def _compute_bases(self, first_layer: Tensor) -> tuple[Tensor, Tensor]:
        """Return [sin A; cos A], (M, 2H, all rows), and [cos B; sin B], (M, 2H, all columns)."""
        a = first_layer @ self.row_coordinates
        b = first_layer @ self.column_coordinates
        return torch.cat([a.sin(), a.cos()], 1), torch.cat([b.cos(), b.sin()], 1)

    def _split_bases(self, row_basis: Tensor, column_basis: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the row basis and the column basis of each weight tensor."""
        row_bases = row_basis.split(self.row_counts, 2)
        column_bases = column_basis.split(self.column_counts, 2)
        return list(zip(row_bases, column_bases, strict=True))
