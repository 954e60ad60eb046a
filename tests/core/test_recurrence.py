"""Unfused recurrent layers against torch's default kernels, in float64."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.func import jvp
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_map

from skinrbdl._core.networks.isolation import configure_backends, enable_func_transforms

from ..helpers import REAL_DEVICES

LAYER_FACTORIES = [
    nn.RNN,
    partial(nn.RNN, nonlinearity="relu", batch_first=True),
    partial(nn.GRU, num_layers=2, bidirectional=True, dropout=0.5),
    partial(nn.GRU, bias=False),
    partial(nn.LSTM, num_layers=2, bidirectional=True, batch_first=True),
    partial(nn.LSTM, proj_size=2),
]
CELL_FACTORIES = [
    nn.RNNCell,
    partial(nn.RNNCell, nonlinearity="relu"),
    nn.GRUCell,
    partial(nn.GRUCell, bias=False),
    nn.LSTMCell,
]


def assert_value_and_derivative(function, device):
    """Compare the unfused ``jvp`` of ``function`` with its value and finite differences."""
    x, direction = torch.randn(2, 5, 5, 3, dtype=torch.float64, device=device)
    with configure_backends(True, x.device), enable_func_transforms(recurrent=True):
        value, derivative = jvp(function, (x,), (direction,))
    upper = function(x + 1e-6 * direction)
    lower = function(x - 1e-6 * direction)
    finite_difference = tree_map(lambda a, b: (a - b) / 2e-6, upper, lower)
    torch.testing.assert_close(value, function(x), rtol=0, atol=1e-12)
    torch.testing.assert_close(derivative, finite_difference, rtol=0, atol=1e-7)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("make_layer", LAYER_FACTORIES)
def test_unfused_layer_matches_values_and_finite_differences(make_layer, device):
    torch.manual_seed(0)
    layer = make_layer(3, 4).to(device, torch.float64).eval()
    assert_value_and_derivative(layer, device)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("make_cell", CELL_FACTORIES)
def test_unfused_cell_matches_values_and_finite_differences(make_cell, device):
    torch.manual_seed(0)
    cell = make_cell(3, 4).to(device, torch.float64)
    assert_value_and_derivative(lambda x: cell(x[1], cell(x[0])), device)


@pytest.mark.parametrize("make_layer", LAYER_FACTORIES)
def test_unfused_layer_matches_values_on_packed_sequence(make_layer):
    torch.manual_seed(0)
    layer = make_layer(3, 4).double().eval()
    packed = pack_padded_sequence(torch.randn(5, 4, 3, dtype=torch.float64), [5, 3, 3, 1])
    with enable_func_transforms(recurrent=True):
        outputs, state = layer(packed)
    expected, expected_state = layer(packed)
    torch.testing.assert_close((outputs.data, state), (expected.data, expected_state))


def test_unfused_layer_rejects_dropout_between_layers():
    with (
        enable_func_transforms(recurrent=True),
        pytest.raises(NotImplementedError, match="dropout"),
    ):
        nn.GRU(3, 4, num_layers=2, dropout=0.5)(torch.ones(5, 2, 3))
