"""Standard tabular models as peers for the R datasets, with fixed hyperparameters.

They take the output of ``convert_text_columns``, and implement ``predict_proba`` or
``predict_quantiles``.
"""

import catboost
import lightgbm
import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

QUANTILE_LEVELS = np.arange(1, 20) / 20


def convert_text_columns(frame):
    """Convert dates to year, weekday and day-of-year columns, and other text to categoricals."""
    columns = {}
    calendar_columns = {}
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            columns[name] = column.astype(float)
            continue
        text = column.astype(object).fillna("missing").astype(str)
        if text.str.fullmatch(r"\d{4}-\d{2}-\d{2}").all():
            dates = pd.DatetimeIndex(text)
            columns[name] = dates.year + dates.day_of_year / 366
            calendar_columns[f"{name} weekday"] = dates.day_of_week
            calendar_columns[f"{name} day"] = dates.day_of_year
        else:
            columns[name] = text.astype("category")
    return pd.DataFrame(columns | calendar_columns, frame.index)


def get_categorical_columns(X):
    return list(X.select_dtypes("category"))


def make_column_encoder(X, categorical_encoder):
    numeric_encoder = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return ColumnTransformer(
        [
            ("numeric", numeric_encoder, list(X.select_dtypes("number"))),
            ("categorical", categorical_encoder, get_categorical_columns(X)),
        ]
    )


class TablePeer:
    """Base class. Default quantiles are the point prediction plus quantiles of ``residuals``."""

    def __init__(self, is_classification):
        self.is_classification = is_classification

    def make_splitter(self):
        splitter_class = StratifiedKFold if self.is_classification else KFold
        return splitter_class(5, shuffle=True, random_state=0)

    def predict_proba(self, X):
        return self.model.predict_proba(X)

    def predict(self, X):
        return self.model.predict(X)

    def predict_quantiles(self, X, levels):
        return np.add.outer(self.predict(X), np.quantile(self.residuals, levels))


class Linear(TablePeer):
    def fit(self, X, y):
        encoder = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            min_frequency=2,
            max_categories=500,
            sparse_output=False,
        )
        estimator = (
            LogisticRegressionCV(Cs=[0.01, 0.1, 1, 10], cv=3, scoring="neg_log_loss", max_iter=300)
            if self.is_classification
            else RidgeCV(np.logspace(-2, 4, 13))
        )
        self.model = make_pipeline(make_column_encoder(X, encoder), estimator).fit(X, y)
        self.residuals = y - self.predict(X)
        return self


class Forest(TablePeer):
    def fit(self, X, y):
        if self.is_classification:
            encoder = TargetEncoder(cv=self.make_splitter())
            estimator = RandomForestClassifier(min_samples_leaf=3)
        else:
            encoder = TargetEncoder(target_type="continuous", cv=self.make_splitter())
            estimator = RandomForestQuantileRegressor(min_samples_leaf=5, max_samples_leaf=None)
        estimator.set_params(n_estimators=200, max_features=0.4, random_state=0)
        self.model = make_pipeline(make_column_encoder(X, encoder), estimator).fit(X, y)
        return self

    def predict_proba(self, X):
        # Additive smoothing: a class with probability 0 in every tree has an infinite log loss.
        probabilities = super().predict_proba(X) + 0.001
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X):
        return self.model.predict(X, quantiles="mean")

    def predict_quantiles(self, X, levels):
        return self.model.predict(X, quantiles=list(levels))


class CatBoost(TablePeer):
    """Early stopping and the residuals use a validation set of 20% of the rows."""

    def fit(self, X, y):
        X, X_val, y, y_val = train_test_split(
            X, y, test_size=0.2, random_state=0, stratify=y if self.is_classification else None
        )
        self.model = self.make_model(y)
        self.model.set_params(thread_count=1, allow_writing_files=False)
        self.model.fit(
            X,
            y,
            get_categorical_columns(X),
            eval_set=(X_val, y_val),
            early_stopping_rounds=50,
            verbose=False,
        )
        if not self.is_classification:
            self.residuals = y_val - self.predict(X_val)
        return self

    def make_model(self, y):
        if not self.is_classification:
            return catboost.CatBoostRegressor()
        if y.max() == 1:
            return catboost.CatBoostClassifier()
        # With the defaults, a multiclass fit with categorical columns takes minutes.
        return catboost.CatBoostClassifier(
            learning_rate=0.1, one_hot_max_size=32, max_ctr_complexity=1
        )

    def predict_proba(self, X):
        return self.model.predict_proba(X, thread_count=1)

    def predict(self, X):
        return self.model.predict(X, thread_count=1)


class CatBoostQuantiles(CatBoost):
    """Fits all ``QUANTILE_LEVELS`` jointly. ``predict`` returns the mean of the quantiles."""

    def make_model(self, y):
        loss = "MultiQuantile:alpha=" + ",".join(map(str, QUANTILE_LEVELS))
        # This loss has no automatic learning_rate, and rarely converges at the default of 0.03.
        return catboost.CatBoostRegressor(loss_function=loss, learning_rate=0.1)

    def predict(self, X):
        return self.predict_quantiles(X, QUANTILE_LEVELS).mean(1)

    def predict_quantiles(self, X, levels):
        assert np.array_equal(levels, QUANTILE_LEVELS)
        return np.sort(super().predict(X))


class BaggedLightGBM(TablePeer):
    """The mean of five boosters, with early stopping and residuals on their validation folds."""

    def fit(self, X, y):
        booster_class = (
            lightgbm.LGBMClassifier if self.is_classification else lightgbm.LGBMRegressor
        )
        self.boosters = []
        self.residuals = np.empty(len(y))
        for train, validation in self.make_splitter().split(X, y):
            model = booster_class(
                num_leaves=15, learning_rate=0.05, n_estimators=1000, random_state=0
            )
            model.set_params(subsample=0.8, subsample_freq=1, colsample_bytree=0.7)
            model.set_params(min_child_samples=10, n_jobs=1, verbose=-1).fit(
                X.iloc[train],
                y[train],
                eval_X=X.iloc[validation],
                eval_y=y[validation],
                callbacks=[lightgbm.early_stopping(30, verbose=False)],
            )
            self.boosters.append(model)
            self.residuals[validation] = y[validation] - model.predict(X.iloc[validation])
        return self

    def predict_proba(self, X):
        return np.mean([model.predict_proba(X) for model in self.boosters], 0)

    def predict(self, X):
        return np.mean([model.predict(X) for model in self.boosters], 0)


PEERS = {
    "linear": Linear,
    "forest": Forest,
    "LightGBM": BaggedLightGBM,
    "CatBoost": CatBoost,
    "CatBoost quantiles": CatBoostQuantiles,
}
