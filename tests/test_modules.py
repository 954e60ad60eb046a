"""The ``module`` parameter: user-defined networks, trained or frozen."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import rotate
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from skinrbdl import INRLaplaceClassifier, INRLaplaceRegressor, SFRClassifier, SFRRegressor

from .helpers import (
    REAL_DEVICES,
    assert_same_predictions,
    assert_valid_predictions,
    make_small_estimator,
    make_table,
    stack_predictions,
)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def make_mlp(estimator_class):
    n_outputs = 3 if is_classifier(estimator_class()) else 1
    return nn.Sequential(
        nn.Linear(3, 32), nn.BatchNorm1d(32), nn.SiLU(), nn.Dropout(0.05), nn.Linear(32, n_outputs)
    )


def make_transformer(n_outputs):
    """Return a module for inputs of shape (n_rows, 3, 4)."""
    attention = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return nn.Sequential(attention, nn.Flatten(), nn.Linear(12, n_outputs))


def make_sequence_classification():
    X = np.random.default_rng(0).normal(size=(200, 3, 2))
    return X, X[:, 1, 0] + X[:, 2, 1] > 0


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_fit_trains_copy_of_module_reproducibly(estimator_class, device):
    module = make_mlp(estimator_class)
    original_state = copy.deepcopy(module.state_dict())
    X, y = make_table(estimator_class, 300)
    # A high learning rate would amplify a GPU's nondeterministic rounding.
    max_iter, learning_rate = {"cpu": (30, 0.1), "cuda": (50, 0.03)}[device]
    model = make_small_estimator(
        estimator_class,
        module=module,
        n_members=2,
        max_iter=max_iter,
        learning_rate=learning_rate,
        device=device,
    ).fit(X, y)
    assert model.score(X, y) > 0.75
    torch.testing.assert_close(module.state_dict(), original_state, rtol=0, atol=0)
    assert module.training
    assert all(parameter.grad is None for parameter in module.parameters())

    # Prediction disables dropout and uses running statistics, so it is independent of the batch.
    assert_allclose(
        stack_predictions(model, X[:1]), stack_predictions(model, X)[:, :1], rtol=1e-3, atol=1e-5
    )
    tolerance = 0 if device == "cpu" else 1e-2
    assert_same_predictions(clone(model).fit(X, y), model, X, tolerance)
    pickled = pickle.dumps(model)
    nn.init.zeros_(module[0].weight)
    assert_same_predictions(pickle.loads(pickled), model, X)


@pytest.mark.slow
def test_cnn_classifies_digits_and_has_higher_entropy_on_rotated_digits(classifier_class):
    digits = load_digits()
    X, X_test, y, y_test = train_test_split(digits.images[:, None], digits.target, random_state=0)
    module = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 10),
    )
    model = classifier_class(
        module=module, n_members=1, max_iter=10, learning_rate=0.01, random_state=0
    ).fit(X, y)
    assert model.score(X_test, y_test) > 0.96
    upright_entropy = model.predict_uncertainty(X_test).total.mean()
    for angle in (60, 90):
        X_rotated = rotate(X_test, angle, (2, 3), reshape=False, order=1)
        assert model.predict_uncertainty(X_rotated).total.mean() > 3 * upright_entropy


def test_frozen_module_outputs_are_preserved(estimator_class):
    module = make_mlp(estimator_class).eval().requires_grad_(False)
    X, _ = make_table(estimator_class)
    X = 5 + 3 * X
    outputs = module(torch.tensor(X).float()).double()
    if is_classifier(estimator_class()):
        expected = outputs.softmax(1).numpy()
        y = np.arange(len(X)) % 3
    else:
        expected = outputs[:, 0].numpy()
        y = expected + np.random.default_rng(0).normal(0, 0.1, len(X))
    point_estimate = estimator_class(
        module=module, freeze_module=True, prior_precision=1e15, random_state=0
    ).fit(X, y)
    assert_allclose(stack_predictions(point_estimate, X)[0], expected, atol=1e-4)
    assert len(point_estimate.member_weights_) == 1
    assert point_estimate.n_iter_ == 0

    model = estimator_class(module=module, freeze_module=True, random_state=0).fit(X, y)
    training_epistemic = model.predict_uncertainty(X).epistemic.mean()
    distant_epistemic = model.predict_uncertainty(10 * X).epistemic.mean()
    assert training_epistemic > 0
    if not is_classifier(model):
        assert distant_epistemic > training_epistemic
        assert model.predict_std(X).mean() == pytest.approx(0.1, rel=0.35)


def test_frozen_module_supports_partial_fit():
    X, y = make_table(SFRRegressor, 400)
    model = SFRRegressor(module=make_mlp(SFRRegressor), freeze_module=True, random_state=0)
    model.fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert model.score(X, y) > 0.8


def test_module_input_keeps_its_shape_and_is_standardized_globally():
    recorded_inputs = []
    module = nn.Sequential(nn.Flatten(), nn.Linear(6, 1))
    module.register_forward_pre_hook(lambda _, inputs: recorded_inputs.append(inputs[0]))
    X = np.random.default_rng(0).normal(size=(30, 2, 3)) * [0, 1, 50] + 7
    model = INRLaplaceRegressor(module=module, n_members=1, max_iter=1).fit(X, X[:, 0, 1])
    model.predict(X)
    assert_allclose(recorded_inputs[-1], (X - X.mean()) / X.std(), atol=1e-5)
    with pytest.raises(ValueError, match=r"shape \(2, 4\)"):
        model.predict(np.zeros((1, 2, 4)))


def test_attention_layer_is_supported(classifier_class):
    X = np.random.default_rng(0).normal(size=(150, 3, 4))
    y = X[:, 0, 0] > 0
    model = make_small_estimator(
        classifier_class, module=make_transformer(2), n_members=1, max_iter=60
    )
    assert model.fit(X, y).score(X, y) > 0.7
    assert torch.backends.mha.get_fastpath_enabled()


class RecurrentNetwork(nn.Module):
    """With ``explicit_state`` the layer gets time-major inputs and an initial state ``hx``."""

    def __init__(self, layer_class, explicit_state):
        super().__init__()
        self.embedding = nn.Linear(2, 6)
        self.head = nn.Linear(6, 2)
        self.explicit_state = explicit_state
        if layer_class is nn.GRUCell:
            self.layer = layer_class(6, 6)
        else:
            self.layer = layer_class(6, 6, batch_first=not explicit_state)

    def forward(self, x):
        x = self.embedding(x)
        if isinstance(self.layer, nn.GRUCell):
            state = None
            for step_input in x.unbind(1):
                state = self.layer(step_input, state)
            return self.head(state)
        if self.explicit_state:
            initial_state = torch.zeros(1, len(x), 6, device=x.device)
            return self.head(self.layer(x.transpose(0, 1), hx=initial_state)[0][-1])
        return self.head(self.layer(x)[0][:, -1])


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("estimator_class", [INRLaplaceClassifier, SFRClassifier])
@pytest.mark.parametrize(
    ("layer_class", "explicit_state"),
    [(nn.GRU, False), (nn.GRU, True), (nn.RNN, False), (nn.LSTM, False), (nn.GRUCell, False)],
)
def test_recurrent_layer_is_supported(estimator_class, layer_class, explicit_state, device):
    X, y = make_sequence_classification()
    module = RecurrentNetwork(layer_class, explicit_state)
    model = make_small_estimator(
        estimator_class, module=module, n_members=2, max_iter=30, learning_rate=0.03, device=device
    ).fit(X, y)
    assert model.score(X, y) > 0.9
    assert_valid_predictions(model, X)
    assert torch.backends.mkldnn.enabled
    assert torch.backends.cudnn.enabled


def make_lstm_with_dropout():
    return RecurrentNetwork(partial(nn.LSTM, num_layers=2, dropout=0.3), explicit_state=False)


def make_transformer_with_dropout():
    attention = nn.TransformerEncoderLayer(16, 2, 16, dropout=0.3, batch_first=True)
    return nn.Sequential(nn.Linear(2, 16), attention, nn.Flatten(), nn.Linear(48, 2))


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("n_members", [1, 2])
@pytest.mark.parametrize("make_module", [make_lstm_with_dropout, make_transformer_with_dropout])
def test_dropout_inside_layer_depends_only_on_random_state(make_module, n_members, device):
    X, y = make_sequence_classification()
    model = make_small_estimator(
        INRLaplaceClassifier,
        module=make_module(),
        n_members=n_members,
        max_iter=40,
        learning_rate=0.03,
        device=device,
    ).fit(X, y)
    torch.manual_seed(1)
    refitted = clone(model).fit(X, y)
    samples_after_fit = torch.rand(3, device=device)
    torch.manual_seed(1)
    assert samples_after_fit.equal(torch.rand(3, device=device))
    assert model.score(X, y) > 0.8
    assert_same_predictions(model, refitted, X, tolerance=0 if device == "cpu" else 1e-3)


class DataDependentLinear(nn.Linear):
    """Branches on a tensor's values, which vmap does not support."""

    def forward(self, x):
        outputs = super().forward(x)
        return outputs if outputs.isfinite().all() else outputs.nan_to_num()


def test_inr_trains_module_without_vmap_support():
    X, y = make_table(INRLaplaceClassifier)
    model = make_small_estimator(
        INRLaplaceClassifier, module=DataDependentLinear(3, 3), max_iter=60, learning_rate=0.05
    )
    assert model.fit(X, y).score(X, y) > 0.6


def test_sfr_rejects_module_without_vmap_support_before_training(monkeypatch):
    monkeypatch.setattr("skinrbdl._core.fit.train_members", None)
    with pytest.raises(ValueError, match=r"vmap and grad.*try an INR estimator"):
        SFRClassifier(module=DataDependentLinear(3, 3)).fit(*make_table(SFRClassifier))


def test_every_weight_matrix_is_reinitialized_per_member():
    X = np.random.default_rng(0).normal(size=(20, 3, 4))
    model = INRLaplaceRegressor(
        module=make_transformer(1), n_members=3, learning_rate=1e-9, max_iter=1
    )
    network = model.fit(X, X[:, 0, 0])._fitted.model.posterior.network
    for name, weights in zip(network.names, network.split_weights(network.weights), strict=True):
        if weights[0].ndim < 2:
            continue
        for member_weights in weights[1:]:
            assert not torch.allclose(weights[0], member_weights, atol=1e-3), name
            assert member_weights.std() == pytest.approx(weights[0].std(), rel=0.5)


@pytest.mark.parametrize("use_module", [False, True])
def test_autocast_does_not_change_predictions(estimator_class, use_module):
    X, y = make_table(estimator_class, 120)
    module = make_mlp(estimator_class) if use_module else None

    def fit_and_predict():
        model = make_small_estimator(estimator_class, module=module, max_iter=5).fit(X, y)
        if hasattr(model, "partial_fit"):
            model.partial_fit(X, y)
        return stack_predictions(model, X)

    with torch.autocast("cpu"):
        autocast_predictions = fit_and_predict()
    assert_allclose(autocast_predictions, fit_and_predict(), rtol=0, atol=0)


class AdditiveNoise(nn.Module):
    def forward(self, x):
        return x + 0.1 * (torch.randn_like(x) + torch.rand(x.shape)) if self.training else x


@pytest.mark.parametrize("n_members", [1, 2])
def test_stochastic_layers_do_not_share_generator_with_other_threads(n_members):
    X, y = make_table(INRLaplaceRegressor)
    module = nn.Sequential(AdditiveNoise(), make_mlp(INRLaplaceRegressor))
    model = make_small_estimator(
        INRLaplaceRegressor, module=module, n_members=n_members, max_iter=50
    )
    expected = clone(model).fit(X, y)
    samples = []
    torch.manual_seed(1)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(model.fit, X, y)
        while not wait([future], timeout=1e-4).done:
            samples.append(torch.rand(1))
    torch.manual_seed(1)
    assert samples
    assert samples == [torch.rand(1) for _ in samples]
    assert_same_predictions(future.result(), expected, X)


def test_out_of_distribution_entropy_is_high_until_partial_fit():
    def make_diagonal_classification(n_rows, seed, slope):
        X = np.random.default_rng(seed).normal(size=(n_rows, 2)) * [2, 0.1]
        return X @ [[1, slope], [1, -1]], X[:, 0] > 0

    module = nn.Sequential(nn.Linear(2, 16), nn.SiLU(), nn.Linear(16, 2))
    model = SFRClassifier(module=module, n_members=1, random_state=0)
    model.fit(*make_diagonal_classification(500, 0, slope=1))
    X_test, _ = make_diagonal_classification(300, 1, slope=1)
    X_shifted, y_shifted = make_diagonal_classification(300, 1, slope=-1)
    assert np.median(model.predict_uncertainty(X_test).total) < 0.05
    assert np.median(model.predict_uncertainty(X_shifted).total) > 0.5
    model.partial_fit(*make_diagonal_classification(500, 2, slope=-1))
    assert model.score(X_shifted, y_shifted) > 0.9
    assert np.median(model.predict_uncertainty(X_shifted).total) < 0.2


def test_additional_members_reinitialize_only_trainable_layers():
    module = nn.Sequential(nn.Linear(3, 4).requires_grad_(False), nn.Tanh(), nn.Linear(4, 1))
    model = INRLaplaceRegressor(module=module, n_members=2, learning_rate=1e-9, max_iter=1)
    network = model.fit(*make_table(INRLaplaceRegressor))._fitted.model.posterior.network
    first_state, second_state = network._trained_states
    torch.testing.assert_close(first_state, dict(module.named_parameters()))
    assert second_state["0.weight"].equal(module[0].weight)
    assert not torch.allclose(second_state["2.weight"], module[2].weight, atol=1e-3)


def test_frozen_backbone_keeps_running_statistics_and_is_stored_once():
    backbone = nn.Sequential(nn.Linear(3, 50), nn.BatchNorm1d(50), nn.Dropout(0.9), nn.Tanh())
    module = nn.Sequential(backbone.requires_grad_(False), nn.Linear(50, 1))
    X, _ = make_table(SFRRegressor, 300)
    model = make_small_estimator(SFRRegressor, module=module).fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.99
    constants = model._fitted.model.posterior.network.constants
    assert not constants["0.1.running_mean"].any()
    assert len(constants["0.0.weight"]) == 1


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(3, 5), r"one value for each class or target.*\(2, 3\).*\(2, 5\)"),
        (nn.Linear(3, 3).half(), "float32 or float64"),
        (
            nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3, track_running_stats=False)),
            "other rows",
        ),
        (nn.BatchNorm1d(3), "nothing to modulate"),
        (nn.Linear(3, 3).requires_grad_(False), "freeze_module=True"),
        (nn.Linear(4, 3), r"cannot take rows of shape \(3,\)"),
    ],
)
def test_invalid_module_raises_value_error(classifier_class, module, message):
    with pytest.raises(ValueError, match=message):
        classifier_class(module=module).fit(*make_table(classifier_class))


def test_module_rejects_nan_categories_and_heteroscedastic_noise():
    X, y = make_table(INRLaplaceClassifier)
    model = INRLaplaceRegressor(module=nn.Linear(3, 1))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.where(X > 2, np.nan, X), y)
    with pytest.raises(ValueError, match="'c' holds categories"):
        model.fit(pd.DataFrame(X, columns=list("abc")).assign(c="text"), y)
    with pytest.raises(ValueError, match="noise='constant'"):
        model.set_params(noise="input_dependent").fit(X, y)
