"""Loading datasets from a directory of CSV files, and their published train/test splits."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skinrbdl.model_selection import GapSplit

# Wine's target is an integer quality score that the literature treats as a regression target.
INTEGER_REGRESSION_DATASETS = {"wine"}
# An integer target with at most this many distinct values is treated as class labels.
MAX_INTEGER_CLASSES = 20
# The datasets that are also evaluated on gap splits.
GAP_DATASETS = ("yacht", "energy", "concrete")
# A regression dataset with more rows has 5 random splits instead of 20.
MAX_ROWS_FOR_ALL_SPLITS = 20_000


@dataclass(frozen=True)
class Dataset:
    name: str
    X: np.ndarray | pd.DataFrame
    y: np.ndarray
    is_classification: bool

    @classmethod
    def from_frame(cls, name, frame):
        """Use the last column as the target: class labels if it is text or a few integers."""
        X = frame.iloc[:, :-1]
        y = frame.iloc[:, -1].to_numpy()
        has_labels = y.dtype == object or (not (y % 1).any() and len(set(y)) <= MAX_INTEGER_CLASSES)
        is_classification = has_labels and name not in INTEGER_REGRESSION_DATASETS
        if X.shape == X.select_dtypes("number").shape and X.notna().all(axis=None):
            X = X.to_numpy(float)
        y = np.unique(y, return_inverse=True)[1] if is_classification else y.astype(float)
        return cls(name, X, y, is_classification)

    def select_rows(self, indices):
        """Return ``(X, y)`` at the positional ``indices``."""
        X = self.X.iloc[indices] if hasattr(self.X, "iloc") else self.X[indices]
        return X, self.y[indices]


@cache
def load_directory(directory):
    """Return the datasets in ``directory`` by name, in ascending order of row count."""
    paths = [*Path(directory).glob("*.csv"), *Path(directory).glob("*.csv.gz")]
    if not paths:
        raise SystemExit(
            f"--data must be a directory with .csv or .csv.gz files; found none in {directory}. "
            "benchmarks/README.rst lists their sources."
        )
    datasets = [Dataset.from_frame(path.name.split(".")[0], pd.read_csv(path)) for path in paths]
    datasets.sort(key=lambda dataset: len(dataset.y))
    return {dataset.name: dataset for dataset in datasets}


def make_random_splits(dataset):
    """Return (train, test) index pairs.

    Regression uses the 90/10 splits of Hernández-Lobato and Adams (2015), and classification
    uses stratified 85/15 splits.
    """
    indices = np.arange(len(dataset.y))
    if dataset.is_classification:
        return [
            train_test_split(indices, test_size=0.15, stratify=dataset.y, random_state=seed)
            for seed in range(10)
        ]
    rng = np.random.RandomState(1)
    n_splits = 5 if len(indices) > MAX_ROWS_FOR_ALL_SPLITS else 20
    n_train = round(0.9 * len(indices))
    return [np.split(rng.permutation(indices), [n_train]) for _ in range(n_splits)]


def make_splits(dataset, protocol):
    """Return (train, test) index pairs: gap splits if ``protocol`` is "gap", else random ones."""
    return list(GapSplit().split(dataset.X)) if protocol == "gap" else make_random_splits(dataset)
