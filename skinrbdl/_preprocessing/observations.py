"""Validated rows, with their targets, weights and groups."""

from typing import NamedTuple

import numpy as np

from .table import Table
from .targets import Targets


class Observations(NamedTuple):
    """``y`` is not yet encoded. ``groups`` (n,) are the integer codes of the user's groups."""

    table: Table
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None = None

    def apply_class_weight(self, targets: Targets, name: str) -> "Observations":
        """Multiply by the class weights, drop rows of weight 0, and check the remaining ``y``."""
        weight = targets.apply_class_weight(self.y, self.weight)
        data = self._replace(weight=weight).drop_zero_weight_rows()
        if len(data.y):
            targets.check_values(data.y, name)
        return data

    def drop_zero_weight_rows(self) -> "Observations":
        if self.weight.all():
            return self
        rows = np.flatnonzero(self.weight)
        groups = None if self.groups is None else self.groups[rows]
        return Observations(self.table[rows], self.y[rows], self.weight[rows], groups)
