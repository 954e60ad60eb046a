"""The untuned peer models for the UCI datasets, wrapped in scikit-learn's interface.

Regressors implement ``predict(X, return_std=True)``. Every peer receives standardized, imputed
and one-hot encoded columns, and regressors receive a standardized target.
"""

import copy
from itertools import pairwise

import numpy as np
import torch
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

# The exact Gaussian process is skipped on datasets with more rows.
MAX_GP_ROWS = 1100


def fit_encoder(X):
    """Return a transformer fitted on ``X`` that standardizes, imputes and one-hot encodes."""
    if isinstance(X, np.ndarray):
        return StandardScaler().fit(X)
    numeric_encoder = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
    )
    return make_column_transformer(
        (numeric_encoder, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(X)


class Peer:
    """Base class that encodes ``X`` and standardizes a regression target.

    Subclasses implement ``fit_encoded(X, y)`` and ``predict_encoded(X)``. The latter returns
    probabilities, shape (n_samples, n_classes), or a mean and a std, each of shape (n_samples,).
    """

    def __init__(self, is_classification, seed):
        self.is_classification = is_classification
        self.seed = seed

    def fit(self, X, y):
        if not self.is_classification:
            self.y_mean = y.mean()
            self.y_std = y.std()
            y = (y - self.y_mean) / self.y_std
        self.encoder = fit_encoder(X)
        self.fit_encoded(self.encoder.transform(X), y)
        return self

    def predict_proba(self, X):
        return self.predict_encoded(self.encoder.transform(X))

    def predict(self, X, return_std):
        mean, std = self.predict_encoded(self.encoder.transform(X))
        return self.y_mean + self.y_std * mean, self.y_std * std

    def split_validation_set(self, X, y):
        """Return X_train, X_val, y_train and y_val."""
        stratify = y if self.is_classification else None
        return train_test_split(X, y, test_size=0.15, random_state=self.seed, stratify=stratify)


def build_mlp(widths, activation):
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def to_tensor(array):
    return torch.as_tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


def train_network(network, compute_loss, X, y, seed, max_epochs=400, n_iter_no_change=30):
    """Train ``network`` in a standard PyTorch loop, with Adam and early stopping.

    Training stops after more than ``n_iter_no_change`` epochs without a lower validation loss.
    Return the indices of the training rows and the minimum validation loss.
    """
    split = train_test_split(np.arange(len(X)), test_size=0.15, random_state=seed)
    train, validation = map(to_tensor, split)
    batch_size = 64 if len(X) < 2000 else 256
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3, weight_decay=1e-4)
    losses = []
    for epoch in range(max_epochs):
        network.train()
        for batch in train[torch.randperm(len(train))].split(batch_size):
            optimizer.zero_grad()
            compute_loss(network(X[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            losses.append(compute_loss(network.eval()(X[validation]), y[validation]).item())
        if losses[-1] <= min(losses):
            best_state = copy.deepcopy(network.state_dict())
        if epoch - np.argmin(losses) > n_iter_no_change:
            break
    network.load_state_dict(best_state)
    return train, min(losses)


def unpack_mean_and_variance(outputs):
    return outputs[..., 0], nn.functional.softplus(outputs[..., 1]) + 1e-6


def compute_gaussian_loss(outputs, y):
    mean, variance = unpack_mean_and_variance(outputs)
    return nn.functional.gaussian_nll_loss(mean, y, variance)


class DeepEnsemble(Peer):
    """Five ReLU networks (Lakshminarayanan et al., 2017)."""

    device = "cpu"

    def fit_encoded(self, X, y):
        torch.manual_seed(self.seed)
        widths = (50, 50, int(y.max()) + 1) if self.is_classification else (50, 50, 20, 2)
        loss = nn.functional.cross_entropy if self.is_classification else compute_gaussian_loss
        X = to_tensor(X).to(self.device)
        y = to_tensor(y).to(self.device)
        self.networks = [
            build_mlp((X.shape[1], *widths), nn.ReLU).to(self.device) for _ in range(5)
        ]
        for member_index, network in enumerate(self.networks):
            train_network(network, loss, X, y, 5 * self.seed + member_index)

    @torch.no_grad()
    def predict_encoded(self, X):
        outputs = torch.stack([network(to_tensor(X).to(self.device)) for network in self.networks])
        outputs = outputs.double().cpu()
        if self.is_classification:
            return outputs.softmax(2).mean(0).numpy()
        means, variances = (moment.numpy() for moment in unpack_mean_and_variance(outputs))
        return means.mean(0), np.sqrt(variances.mean(0) + means.var(0))


class LaplaceTorch(Peer):
    """A Kronecker-factored Laplace approximation over all the weights of one network."""

    def fit_encoded(self, X, y):
        from laplace import Laplace

        torch.manual_seed(self.seed)
        X = to_tensor(X)
        y = to_tensor(y)
        if self.is_classification:
            self.network = build_mlp((X.shape[1], 50, 50, int(y.max()) + 1), nn.Tanh)
            train, _ = train_network(self.network, nn.functional.cross_entropy, X, y, self.seed)
            self.laplace = Laplace(self.network, "classification", "all", "kron")
        else:
            y = y[:, None]
            self.network = build_mlp((X.shape[1], 50, 50, 20, 1), nn.ReLU)
            train, self.noise_variance = train_network(
                self.network, nn.functional.mse_loss, X, y, self.seed
            )
            self.laplace = Laplace(
                self.network, "regression", "all", "kron", sigma_noise=self.noise_variance**0.5
            )
        self.loader = DataLoader(TensorDataset(X[train], y[train]), batch_size=512)
        self.laplace.fit(self.loader)
        self.laplace.optimize_prior_precision(pred_type="glm", method="marglik")

    def predict_encoded(self, X):
        batch_size = 256 if self.is_classification else 512
        outputs = [self.laplace(batch) for batch in to_tensor(X).split(batch_size)]
        if self.is_classification:
            return torch.cat(outputs).double().numpy()
        means, variances = zip(*outputs, strict=True)
        mean = torch.cat(means).flatten().numpy()
        variance = torch.cat(variances).flatten().numpy()
        return mean, np.sqrt(variance + self.noise_variance)


class CatBoost(Peer):
    def fit_encoded(self, X, y):
        from catboost import CatBoostClassifier, CatBoostRegressor

        parameters = {
            "verbose": 0,
            "thread_count": 1,
            "random_seed": self.seed,
            "allow_writing_files": False,
        }
        if self.is_classification:
            self.model = CatBoostClassifier(**parameters)
        else:
            self.model = CatBoostRegressor(
                loss_function="RMSEWithUncertainty", iterations=2000, **parameters
            )
        X, X_val, y, y_val = self.split_validation_set(X, y)
        self.model.fit(X, y, eval_set=(X_val, y_val), early_stopping_rounds=100)

    def predict_encoded(self, X):
        if self.is_classification:
            return self.model.predict_proba(X)
        mean, variance = self.model.predict(X).T
        return mean, np.sqrt(variance)


class NGBoost(Peer):
    def fit_encoded(self, X, y):
        from ngboost import NGBRegressor

        learning_rate = 0.02 if len(X) < 2000 else 0.1
        self.model = NGBRegressor(
            n_estimators=1000, learning_rate=learning_rate, verbose=False, random_state=self.seed
        )
        X, X_val, y, y_val = self.split_validation_set(X, y)
        self.model.fit(X, y, X_val, y_val, early_stopping_rounds=50)

    def predict_encoded(self, X):
        distribution = self.model.pred_dist(X, max_iter=self.model.best_val_loss_itr + 1)
        return distribution.loc, distribution.scale


class GaussianProcess(Peer):
    def fit_encoded(self, X, y):
        kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel(0.1)
        self.model = GaussianProcessRegressor(kernel).fit(X, y)

    def predict_encoded(self, X):
        return self.model.predict(X, return_std=True)


class ScikitLearnMLP(Peer):
    def fit_encoded(self, X, y):
        self.model = MLPClassifier(random_state=self.seed).fit(X, y)

    def predict_encoded(self, X):
        return self.model.predict_proba(X)


PEERS = {
    "ensemble": DeepEnsemble,
    "CatBoost": CatBoost,
    "NGBoost": NGBoost,
    "laplace-torch": LaplaceTorch,
    "GP": GaussianProcess,
    "MLPClassifier": ScikitLearnMLP,
}


def is_applicable(model_name, dataset):
    if model_name == "GP":
        return not dataset.is_classification and len(dataset.y) <= MAX_GP_ROWS
    return model_name != ("NGBoost" if dataset.is_classification else "MLPClassifier")
