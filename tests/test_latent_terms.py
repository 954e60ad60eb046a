"""The ``latent_terms`` parameter, and the covariance that the terms give to draws."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from torch import manual_seed, nn

from skinrbdl import INRLaplaceRegressor, SFRRegressor

from .helpers import (
    assert_same_predictions,
    compute_coverage,
    make_fast_estimator,
    make_small_estimator,
    make_table,
    make_target,
)


def make_dated_table(n_rows=200):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": random.normal(size=n_rows), "day": pd.date_range("2021", periods=n_rows)}
    )
    return X, X["x"].to_numpy() + np.arange(n_rows) / 100 + 0.1 * random.normal(size=n_rows)


def make_shop_table(shops, seed):
    """The effect of shop k is 3 sin(k), and the noise has a std of 0.3."""
    random = np.random.default_rng(seed)
    x = random.normal(size=len(shops))
    X = pd.DataFrame({"x": x, "shop": [f"shop{shop}" for shop in shops]})
    return X, x + 3 * np.sin(shops) + 0.3 * random.normal(size=len(shops))


def test_attribute_lists_terms_that_apply_to_table(estimator_class):
    X, signal = make_dated_table(60)
    y = make_target(estimator_class, signal)
    model = make_fast_estimator(estimator_class)
    assert model.fit(X, y).latent_terms_ == ("extrapolation", "time")
    assert model.fit(X[["x"]], y).latent_terms_ == ("extrapolation",)
    assert model.set_params(latent_terms=["time"]).fit(X, y).latent_terms_ == ("time",)
    assert model.set_params(latent_terms=()).fit(X, y).latent_terms_ == ()


def test_term_adds_variance_only_along_its_own_columns():
    X, y = make_dated_table()
    rows = X.iloc[[100, 100, 100]].reset_index(drop=True)
    rows.loc[1, "x"] = 12
    rows.loc[2, "day"] = pd.Timestamp("2022-07-01")
    baseline, extrapolation, time = (
        make_small_estimator(INRLaplaceRegressor, latent_terms=terms).fit(X, y).predict_std(rows)
        for terms in ((), ("extrapolation",), ("time",))
    )
    assert_allclose(extrapolation[[0, 2]], baseline[[0, 2]])
    assert_allclose(time[[0, 1]], baseline[[0, 1]])
    assert extrapolation[1] > 1.02 * baseline[1]
    assert time[2] > 1.02 * baseline[2]


def test_module_gets_input_distance_unless_disabled():
    manual_seed(0)
    X, y = make_table(INRLaplaceRegressor)
    model = make_fast_estimator(INRLaplaceRegressor, module=nn.Linear(3, 1))
    with_term = model.fit(X, y).predict_std(20 * X[:5])
    assert model.latent_terms_ == ("extrapolation",)
    assert (model.set_params(latent_terms=()).fit(X, y).predict_std(20 * X[:5]) < with_term).all()


@pytest.mark.parametrize(
    ("value", "message"),
    [(("time", "season"), "contains 'season'"), ((1,), "contains 1"), ("time", "Got 'time'")],
)
def test_invalid_value_is_named_in_error(value, message):
    with pytest.raises(ValueError, match=f"latent_terms.*{message}"):
        INRLaplaceRegressor(latent_terms=value).fit(*make_table(INRLaplaceRegressor))


def test_new_level_stays_imputed_without_levels_term():
    model = make_small_estimator(SFRRegressor, latent_terms=())
    model.fit(*make_shop_table(np.arange(8).repeat(25), 0))
    X, y = make_shop_table(np.full(40, 11), 1)
    model.partial_fit(X, y)
    assert model.latent_terms_ == ()
    assert_allclose(model.predict_std(X), model.predict_std(X.assign(shop="unseen")))
    assert model.predict_std(X).min() > 1


def test_update_without_terms_ignores_batching_beyond_training_range():
    X, y = make_table(SFRRegressor, 300)
    is_first = X[:, 0] < 0.5
    model = make_small_estimator(SFRRegressor, latent_terms=(), noise_distribution="gaussian")
    at_once = model.fit(X[is_first], y[is_first])
    in_batches = copy.deepcopy(at_once)
    later = np.flatnonzero(~is_first & (X[:, 0] < 1))[:24]
    at_once.partial_fit(X[later], y[later])
    for rows in np.split(later[::-1], 6):
        in_batches.partial_fit(X[rows], y[rows])
    assert_same_predictions(at_once, in_batches, X, tolerance=1e-6)


def test_draws_beyond_opposite_ends_of_column_are_not_correlated(regressor_class):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 1))
    y = X[:, 0] + 0.1 * random.normal(size=300)
    # The high precision removes the posterior, whose draws change the slope at both ends.
    model = make_small_estimator(regressor_class, n_members=1, prior_precision=1e12).fit(X, y)
    correlation = np.corrcoef(model.sample_y([[12], [13], [-12]], 4000, noise=False))
    assert correlation[0, 1] > 0.95
    assert abs(correlation[0, 2]) < 0.06


def test_draws_share_effect_within_added_level_only():
    model = make_small_estimator(SFRRegressor, latent_terms=("levels",))
    model.fit(*make_shop_table(np.arange(8).repeat(25), 0))
    model.partial_fit(*make_shop_table(np.arange(8, 48), 1))
    assert model.latent_terms_ == ("levels",)
    rows = pd.DataFrame({"x": 0.0, "shop": ["shop8", "shop8", "shop9"]})
    correlation = np.corrcoef(model.sample_y(rows, 4000, noise=False))
    assert correlation[0, 1] > 0.99
    assert correlation[0, 2] < 0.8
    assert 0.8 < compute_coverage(model, *make_shop_table(np.arange(8, 48).repeat(10), 2)) < 0.995
