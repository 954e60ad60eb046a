"""The limits on the training steps, the batch size and the learning rate schedule."""

import math
from dataclasses import dataclass

_WARM_UP_FRACTION = 0.05
_DECAY_FRACTION = 0.75
_ALTERNATING_INR_INTERVAL = 64
_MIN_BATCH_SIZE = 64
# The batch size doubles at each of these row counts.
_BATCH_SIZE_THRESHOLDS = (2_000, 100_000, 400_000)
# The initial step budget as a fraction of the maximum. Noisy tables need about that many steps.
_INITIAL_BUDGET_FRACTION = 0.08
# The peak learning rate is proportional to the step budget raised to minus this power.
_BUDGET_EXPONENT = 0.25


@dataclass(frozen=True)
class Schedule:
    """``StepBudget`` chooses the number of steps between ``min_steps`` and ``max_steps``."""

    min_steps: int
    max_steps: int
    batch_size: int
    learning_rate: float
    inr_interval: int

    @classmethod
    def from_row_count(
        cls,
        n_rows: int,
        n_epochs: int | None,
        batch_size: int | None,
        learning_rate: float,
        steps_per_sqrt_row: float,
        min_steps: int,
        trains_inr_jointly: bool,
    ) -> "Schedule":
        """Derive the steps and the batch size from ``n_rows``, unless they are given."""
        if batch_size is None:
            n_doublings = sum(n_rows > threshold for threshold in _BATCH_SIZE_THRESHOLDS)
            batch_size = _MIN_BATCH_SIZE * 2**n_doublings
        batch_size = min(batch_size, n_rows)
        if n_epochs is None:
            two_epochs = 2 * n_rows // batch_size
            max_steps = max(round(steps_per_sqrt_row * math.sqrt(n_rows)), two_epochs, min_steps)
            min_steps = max(round(_INITIAL_BUDGET_FRACTION * max_steps), min_steps)
        else:
            min_steps = max_steps = n_epochs * (n_rows // batch_size)
        inr_interval = 1 if trains_inr_jointly else _ALTERNATING_INR_INTERVAL
        return cls(min_steps, max_steps, batch_size, learning_rate, inr_interval)

    def compute_learning_rate(self, step: int, n_steps: int) -> float:
        """Return a trapezoidal rate that reaches 0 after ``n_steps``; fewer have a higher peak."""
        progress = step / (n_steps + 1)
        fraction = min(progress / _WARM_UP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION)
        return self.learning_rate * fraction * (self.max_steps / n_steps) ** _BUDGET_EXPONENT
