import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from .helpers import ESTIMATORS

pytestmark = pytest.mark.slow


@parametrize_with_checks([estimator_class() for estimator_class in ESTIMATORS])
def test_scikit_learn_checks_pass_with_default_parameters(estimator, check):
    check(estimator)
