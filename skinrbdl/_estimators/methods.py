"""The parameters that each posterior over the INR adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval, StrOptions

from .._core.networks.siren import SirenConfig
from .._core.posteriors.flow import Flow
from .._core.posteriors.laplace import Laplace
from .._core.posteriors.swag import SWAG
from .base import BayesianEstimator
from .parameters import (
    AUTO,
    POSITIVE_INTEGER,
    POSITIVE_REAL,
    Auto,
    convert_unless_auto,
    validate_layer_sizes,
)

_MAX_SAMPLES = 10_000


@dataclass(kw_only=True, repr=False, eq=False)
class INREstimator(BayesianEstimator):
    inr_layer_sizes: Sequence[int] | int | Auto = "auto"
    inr_schedule: str = "alternating"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "inr_layer_sizes": [AUTO, "array-like", POSITIVE_INTEGER],
        "inr_schedule": [StrOptions({"alternating", "joint"})],
    }

    def _get_inr_config(self) -> tuple[SirenConfig | None, bool]:
        sizes = validate_layer_sizes(self.inr_layer_sizes, "inr_layer_sizes")
        return SirenConfig(sizes or []), self.inr_schedule == "joint"


class LaplaceEstimator(INREstimator):
    def _create_method(self) -> Laplace:
        return Laplace()


@dataclass(kw_only=True, repr=False, eq=False)
class SamplingEstimator(INREstimator):
    n_samples: int = 60

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_samples": [Interval(Integral, 1, _MAX_SAMPLES, closed="both")]
    }


@dataclass(kw_only=True, repr=False, eq=False)
class SWAGEstimator(SamplingEstimator):
    swag_learning_rate: float | Auto = "auto"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "swag_learning_rate": [AUTO, Interval(Real, 0, 1, closed="right")]
    }

    def _create_method(self) -> SWAG:
        return SWAG(self.n_samples, convert_unless_auto(self.swag_learning_rate, float))


@dataclass(kw_only=True, repr=False, eq=False)
class FlowEstimator(SamplingEstimator):
    kl_weight: float = 1.0

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {"kl_weight": [POSITIVE_REAL]}

    def _create_method(self) -> Flow:
        return Flow(self.n_samples, float(self.kl_weight))
