"""The interface of a column parser, which converts cells to one or more fields of a matrix."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ..cells import Cells

#: The code of a level that did not occur in the fit.
UNKNOWN = -1


class Field(NamedTuple):
    """The type of one column of the parsed matrix. A missing number is NaN.

    Attributes
    ----------
    kind : "number"; "time", a number along which forecasts extrapolate; or "code", a level's
        integer code.
    n_levels : the number of levels of a category, whose codes start at 0; otherwise 0.
    ordered : whether another field holds the ranks of those levels.
    """

    kind: Literal["number", "time", "code"]
    n_levels: int = 0
    ordered: bool = False


NUMBER = Field("number")
TIME = Field("time")
CODE = Field("code")


class ColumnParser(ABC):
    @classmethod
    @abstractmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        """Return a parser for ``cells``, or None if they are of another kind."""

    @property
    @abstractmethod
    def fields(self) -> list[Field]: ...

    @abstractmethod
    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        """Return an array of shape (n,) for each of ``fields``."""

    def extract_tokens(self, cells: Cells) -> list[csr_array]:
        """Return a matrix (n, n_buckets) for each type of token, such as words or bigrams."""
        return []

    def drop_levels(self) -> Self:
        """Return a parser that stores no level names, for a column whose codes are unused."""
        return self
