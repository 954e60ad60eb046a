"""The supervision for feature screening and target encoding."""

from typing import NamedTuple

import numpy as np

from .targets import ScoreFunction


class FoldTargets(NamedTuple):
    """Target scores, row weights and folds.

    Attributes
    ----------
    compute_scores : maps row weights to target scores.
    scores : (n, C), ``compute_scores(weight)``.
    weight : (n,).
    training_mask : (n_folds, n), True where a fold trains on a row.
    """

    compute_scores: ScoreFunction
    scores: np.ndarray
    weight: np.ndarray
    training_mask: np.ndarray

    def compute_fold_scores(self, fold_index: int) -> np.ndarray:
        """Return (n, C) scores whose training rows do not depend on the held-out targets."""
        is_training = self.training_mask[fold_index]
        return self.scores if is_training.all() else self.compute_scores(self.weight * is_training)
