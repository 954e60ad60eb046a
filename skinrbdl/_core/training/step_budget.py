"""The rule that ends training: the step budget grows only while the validation loss falls.

Most real tables are noisy, and need a small fraction of the steps that a precise table needs.
"""

import math

from .schedule import Schedule

# In nats per row: about 2% of a regressor's error.
_MIN_IMPROVEMENT = 0.02
# After an improvement, the budget is at least this multiple of the steps taken.
_EXTENSION_FACTOR = 2
# The remaining budget is dropped once every member has overfitted for this many checks.
_MAX_CHECKS_WITHOUT_CHECKPOINT = 10
_MIN_CHECKS = 4
_MAX_CHECKS = 24
# The steps between checks are this number, plus enough to train on a multiple of the rows checked.
_MIN_CHECK_INTERVAL = 6
_TRAINED_ROWS_PER_CHECKED_ROW = 3


class StepBudget:
    """The step at which training ends, and the step of the next validation check.

    The learning rate decays toward the last step, and rises again when the budget grows. Training
    therefore ends after a decay of the rate has brought no improvement, or when every member
    keeps overfitting.
    """

    def __init__(self, schedule: Schedule, n_held_out: int) -> None:
        self.n_steps = schedule.min_steps
        self.next_check = 0
        self._schedule = schedule
        self._first_loss = math.nan
        self._loss_threshold = math.inf
        self._checks_without_checkpoint = 0
        amortizing_steps = _TRAINED_ROWS_PER_CHECKED_ROW * n_held_out // schedule.batch_size
        self._min_interval = min(
            _MIN_CHECK_INTERVAL + amortizing_steps, math.ceil(self.n_steps / _MIN_CHECKS)
        )
        self._set_next_check()

    def record_loss(self, loss: float, has_checkpoint: bool = True) -> None:
        """Update the budget, given the loss at ``next_check`` and whether any member was saved."""
        self._checks_without_checkpoint = (
            0 if has_checkpoint else self._checks_without_checkpoint + 1
        )
        if self._checks_without_checkpoint >= _MAX_CHECKS_WITHOUT_CHECKPOINT:
            self.n_steps = self.next_check
        elif loss < self._loss_threshold:
            if math.isnan(self._first_loss):
                self._first_loss = loss
            # Precise tables have plateaus, so each nat gained adds the initial budget again.
            steps_for_gain = round(self._schedule.min_steps * (1 + self._first_loss - loss))
            n_steps = max(self.n_steps, _EXTENSION_FACTOR * self.next_check, steps_for_gain)
            self.n_steps = min(n_steps, self._schedule.max_steps)
            self._loss_threshold = loss - _MIN_IMPROVEMENT
        self._set_next_check()

    def _set_next_check(self) -> None:
        interval = max(self._min_interval, self.n_steps // _MAX_CHECKS)
        self.next_check = min(self.next_check + interval, self.n_steps)
