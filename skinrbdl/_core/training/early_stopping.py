"""Early stopping of each member: the checkpoint that it returns to when training ends."""

import torch
from torch import Tensor

_MAX_LOSS_INCREASE_FRACTION = 0.3


class EarlyStopping:
    """Saves each member's last state whose validation loss is near that member's minimum.

    Parameters
    ----------
    state : tensors (M, ...) that training modifies in place.
    initial_loss : (M,) the loss before training.
    tolerance : how far a saved loss may exceed the minimum, since a mixture averages out some
        overfitting. It is limited to a fraction of the member's improvement.
    """

    def __init__(self, state: list[Tensor], initial_loss: Tensor, tolerance: float) -> None:
        self._state = state
        self._initial_loss = initial_loss
        self._tolerance = tolerance
        self._checkpoint = [tensor.clone() for tensor in state]
        self._min_loss = torch.full_like(initial_loss, torch.inf)

    def record_loss(self, loss: Tensor) -> bool:
        """Save the members whose ``loss``, (M,), is near their minimum. Return whether any is."""
        improvement = self._initial_loss - self._min_loss
        tolerance = (_MAX_LOSS_INCREASE_FRACTION * improvement).clamp(0, self._tolerance)
        members = (loss < self._min_loss + tolerance).nonzero()[:, 0]
        self._min_loss = self._min_loss.fmin(loss)
        for saved, current in zip(self._checkpoint, self._state, strict=True):
            saved[members] = current[members]
        return len(members) > 0

    def restore_checkpoint(self) -> None:
        for saved, current in zip(self._checkpoint, self._state, strict=True):
            current.copy_(saved)
