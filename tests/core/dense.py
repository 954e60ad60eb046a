"""Small float64 problems, and slow references that share no code with the fast ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch.func import jacrev

from skinrbdl._core.calibration.scorer import ValidationScorer
from skinrbdl._core.likelihoods.categorical import Categorical
from skinrbdl._core.likelihoods.regression import GAUSSIAN_DF, PARAMETERS, TransformedT
from skinrbdl._core.likelihoods.transform import Transform
from skinrbdl._core.networks.embedding import Embedding
from skinrbdl._core.networks.mlp import StackedMLP
from skinrbdl._core.networks.siren import SirenConfig
from skinrbdl._core.posteriors.base import PosteriorContext
from skinrbdl._core.posteriors.sfr_fit import SFR
from skinrbdl._core.terms.base import Inputs, SelectionContext
from skinrbdl._core.training.folds import assign_folds
from skinrbdl._core.training.split import Rows, make_split
from skinrbdl._core.utils.generator import TensorGenerator

CPU = torch.device("cpu")
# The member count wherever a dense reference differentiates each member.
M = 2
# The estimators' default member count.
N_MEMBERS = 10
INR = SirenConfig((3, 2))
FUNCTIONS = {
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "relu": torch.relu,
    "tanh": torch.tanh,
}


def make_generator(seed=0):
    return TensorGenerator(seed, CPU)


def draw_normal(*shape, seed=0):
    return make_generator(seed).draw_normal(*shape, dtype=torch.float64)


def to_tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def make_equal_weights(count):
    return torch.full((count,), 1 / count, dtype=torch.float64)


def expand_to_members(X):
    return X.expand(M, *X.shape)


def perturb_siren(siren):
    """Return the INR in float64, with θ moved from its initial value so that ξ is not 1."""
    theta = siren.theta.double()
    return replace(siren, theta=theta + 0.2 * draw_normal(*theta.shape), initial_theta=theta)


def make_mlp(
    n_outputs=2, n_latent=2, activation="silu", inr=INR, binned=(False, True), hidden=(5, 4)
):
    """Return a network of three inputs with random weights, and one member per ``binned`` entry."""
    bin_heights = [2.0 * is_binned for is_binned in dict.fromkeys(binned)]
    column_mask = torch.ones(len(binned), 3, dtype=torch.bool)
    embedding = Embedding.fit(draw_normal(60, 3).float(), bin_heights, column_mask)
    network = StackedMLP.initialize(
        embedding, hidden, activation, n_outputs, n_latent, inr, make_generator()
    )
    weights = 0.6 * draw_normal(len(network.weights), seed=1)
    return replace(network, weights=weights, inr=inr and perturb_siren(network.inr))


@dataclass(frozen=True)
class StubNetwork:
    """Every member computes ``function``, which maps (M, n, d) to (M, n, n_latent)."""

    function: Callable
    n_latent: int = 1
    n_members: int = N_MEMBERS

    def predict_in_chunks(self, X):
        return self.function(X.double()).mT

    def get_chunk_size(self, elements_per_row):
        return 1000


def compute_dense_siren(siren, theta):
    """Return one member's raw INR output for every weight."""
    hidden = siren.coordinates.T
    start = 0
    for depth, (fan_in, fan_out) in enumerate(pairwise(siren.widths)):
        layer = theta[start : start + fan_out * (fan_in + 1)].view(fan_out, -1)
        start += layer.numel()
        hidden = (hidden @ layer[:, :-1].T + layer[:, -1]) * (siren.omega if depth == 0 else 1)
        if depth < len(siren.widths) - 2:
            hidden = hidden.sin() if siren.activation == "sine" else hidden.relu()
    return hidden[:, 0]


def compute_dense_layers(network, member, theta=None):
    """Return one member's modulated layers, each (fan_out, fan_in + 1)."""
    layers = [view[member] for view in network.split_weights(network.weights)]
    siren = network.inr
    if siren is None:
        return layers
    theta = siren.theta[member] if theta is None else theta
    initial_output = compute_dense_siren(siren, siren.initial_theta[member])
    xi = 1 + compute_dense_siren(siren, theta) - initial_output
    layer_factors = xi.split([layer[:, :-1].numel() for layer in layers])
    return [
        torch.cat([layer[:, :-1] * factors.view(len(layer), -1), layer[:, -1:]], 1)
        for layer, factors in zip(layers, layer_factors, strict=True)
    ]


def compute_dense_outputs(network, member, layers, X):
    """Return one member's outputs, (O, n)."""
    embedding = network.embedding
    config = member % len(embedding.source)
    hidden = X[:, embedding.source[config]].T * embedding.slope[member] + embedding.offset[member]
    hidden = hidden.clamp(embedding.low[config].double(), embedding.high[config].double())[:-1]
    for depth, layer in enumerate(layers):
        hidden = layer[:, :-1] @ hidden + layer[:, -1:]
        if depth < len(layers) - 1:
            hidden = FUNCTIONS[network.activation](hidden)
    return hidden


def compute_dense_inr_jacobian(network, X):
    """Return the latent outputs' Jacobian in θ, (M, C, n, D)."""

    def compute_latents(theta, member):
        layers = compute_dense_layers(network, member, theta)
        return compute_dense_outputs(network, member, layers, X)[: network.n_latent]

    thetas = network.inr.theta
    return torch.stack([jacrev(compute_latents)(thetas[member], member) for member in range(M)])


def compute_dense_kernel(network, A, B):
    """Return the tangent kernel, (M, C, len(A), len(B)), from the Jacobian in every weight."""

    def compute_latents(layers, member, X):
        return compute_dense_outputs(network, member, layers, X)[: network.n_latent]

    def compute_jacobian(member, X):
        blocks = jacrev(compute_latents)(compute_dense_layers(network, member), member, X)
        return torch.cat([block.flatten(2) for block in blocks], 2)

    return torch.stack(
        [compute_jacobian(member, A) @ compute_jacobian(member, B).mT for member in range(M)]
    )


def compute_dense_nystrom(network, Z, X):
    """Return the Nyström approximation of the tangent kernel on the points Z, (M, C, n, n)."""
    cross = compute_dense_kernel(network, Z, X)
    return cross.mT @ torch.linalg.solve(compute_dense_kernel(network, Z, Z), cross)


def solve_dense_alpha(covariance, residuals, beta):
    """Return (K + diag(1 / β))⁻¹ ``residuals``, the dual coefficients of a GP regression."""
    system = covariance + torch.diag_embed(1 / beta)
    return torch.linalg.solve(system, residuals[..., None])[..., 0]


def condition_dense_gp(kernel, targets, beta):
    """Condition on the first rows of ``kernel``. Return the mean and covariance of the others.

    These are the SFR poster's eq. 1 and 2, for ``targets`` with the noise variance 1 / β.
    """
    n_rows = targets.shape[-1]
    cross = kernel[..., :n_rows, n_rows:]
    gain = torch.linalg.solve(kernel[..., :n_rows, :n_rows] + torch.diag_embed(1 / beta), cross)
    return (gain * targets[..., None]).sum(-2), kernel[..., n_rows:, n_rows:] - cross.mT @ gain


def get_diagonal(matrices):
    return matrices.diagonal(dim1=-2, dim2=-1)


def compute_dense_fourier_features(model, clamped, offsets):
    """Return the features of the ``FourierModel`` docstring, (F, n), one offset type at a time."""
    input_frequencies, offset_frequencies = model.frequencies.double()
    n_columns = clamped.shape[1]
    input_phases = clamped @ input_frequencies[:n_columns] / n_columns**0.5
    total = 0
    for offset, base_phases in zip(offsets, model.phases, strict=True):
        phases = input_phases + base_phases
        total += (phases + offset @ offset_frequencies[: offset.shape[1]]).sin() - phases.sin()
    return total.T / total.shape[1] ** 0.5


def make_transform(latents=(0, 1), values=(0, 1), **support):
    return Transform(to_tensor(latents), to_tensor(values), **support)


def make_likelihood(
    transforms, n_members=M, n_components=1, likelihood_type=TransformedT, **fields
):
    """Return Gaussian noise of variance 0.3 + 0.7 exp(0.7 h), unless ``fields`` override it."""
    n_targets = len(transforms)
    defaults = {
        "is_heteroscedastic": True,
        "log_variance_center": torch.zeros(n_members, n_targets, 1).double(),
        "min_df": GAUSSIAN_DF,
        "max_skew": 0.0,
        "robust_df": torch.inf,
    }
    calibration = torch.zeros(n_members, len(PARAMETERS), n_components, n_targets, 1).double()
    likelihood = likelihood_type(n_targets, calibration, tuple(transforms), **defaults | fields)
    return likelihood.offset_parameters(
        level=math.log(0.7), floor=math.log(0.3), power=0.7, ceiling=50
    )


def make_unit_noise(transform=None, n_members=N_MEMBERS, **fields):
    """Return the likelihood of one target with a constant noise variance of 1."""
    transforms = [transform or make_transform()]
    return make_likelihood(transforms, n_members, is_heteroscedastic=False, **fields)


def make_fold_split(rows, n_members=N_MEMBERS, n_configs=2, groups=None):
    """Return a cross-validation split, stratified by the first target."""
    groups = torch.arange(len(rows.X)) if groups is None else groups
    folds = assign_folds(rows.y[:, 0], groups, math.ceil(n_members / n_configs), make_generator())
    return make_split(rows, folds, None, n_members, n_configs, make_generator())


def make_scorer(likelihood, X, y, weight=None):
    """Return the uncalibrated scorer of five folds, for one unencoded target ``y``, (n,)."""
    weight = torch.ones(len(y)).double() if weight is None else weight
    split = make_fold_split(Rows(X, likelihood.encode(y[:, None]), weight))
    return ValidationScorer.from_split(split, split.held_out, likelihood)


def make_context(task, n_rows=12, precision=2.0, inr=INR, hidden=(5, 4)):
    """Return two untrained members on weighted rows, with no held-out rows."""
    if task == "classification":
        calibration = expand_to_members(to_tensor([0.2, 0.1, -0.3, 0.0]))[..., None]
        likelihood = Categorical.initialize(3, M, make_generator()).offset_calibration(calibration)
        y = torch.arange(n_rows)[:, None] % 3
    elif task == "counts":
        likelihood = make_likelihood([make_transform(low=0.0, step=1.0), make_transform(high=0.0)])
        latents = draw_normal(n_rows, seed=3)
        y = torch.stack([transform(latents) for transform in likelihood.transforms], 1)
        y = likelihood.encode(y)
    else:
        is_heteroscedastic = {"regression": True, "homoscedastic": False}[task]
        likelihood = make_likelihood([make_transform()] * 2, is_heteroscedastic=is_heteroscedastic)
        y = draw_normal(n_rows, 2, seed=3)
    network = make_mlp(likelihood.n_outputs, likelihood.n_latent, inr=inr, hidden=hidden)
    indices = torch.arange(n_rows)
    rows = Rows(draw_normal(n_rows, 3, seed=2), y, 1 + indices.double() % 3)
    folds = assign_folds(y[:, 0], indices, 0, make_generator())
    split = make_split(rows, folds, None, M, M, make_generator())
    return PosteriorContext(network, likelihood, split, None, precision, make_generator())


def compute_dense_curvature(context):
    """Return minus the Hessian of the weighted log-likelihood in the latents, (M, C, n, C, n)."""
    X, y, weight = context.split.rows
    outputs = context.network.compute_outputs(expand_to_members(X))
    n_latent = context.network.n_latent

    def compute_loss(latents):
        all_outputs = torch.cat([latents, outputs[:, n_latent:]], 1)
        return -(weight * context.likelihood.log_density(all_outputs, expand_to_members(y.T))).sum()

    hessian = torch.autograd.functional.hessian(compute_loss, outputs[:, :n_latent])
    return torch.stack([hessian[member, :, :, member] for member in range(M)])


def fit_single_gp(context, n_points, network_mean):
    """Return an SFR posterior whose variance and mean have the same prior precision."""
    posterior, _ = SFR(n_points, network_mean).fit(context)
    return replace(posterior, prior_precision=posterior.mean_precision)


def predict_moments(posterior, X):
    """Return an SFR posterior's latent mean and variance, each (M, C, n)."""
    outputs, factor = posterior.predict_latent(expand_to_members(X))
    variance = factor[:, 0].square().sum(2) / posterior.probes.square().sum(2)[..., None]
    return outputs[:, 0, : variance.shape[1]], variance


def compute_dual_parameters(context, rows):
    """Return the network's latent outputs, and the weighted α and β there, each (M, C, n)."""
    outputs = context.network.compute_outputs(expand_to_members(rows.X))
    y = expand_to_members(rows.y.T)
    alpha, _ = context.likelihood.compute_gradient_and_curvature(outputs, y)
    beta = context.likelihood.compute_stored_curvature(outputs, y)
    return outputs[:, : alpha.shape[1]], alpha * rows.weight, beta * rows.weight


def make_inputs(X, added_kinds=()):
    """Return rows without missing values. The last columns of X, (n, ...), are the added ones."""
    return Inputs.from_encoded(X[None], added_kinds)


def make_selection_context(X, network=None, **fields):
    """Return the context of an updatable model on a table, unless ``fields`` override it."""
    context = SelectionContext(
        network=network,
        X=X,
        numeric_features=[],
        time_features=[],
        is_table=True,
        is_updatable=True,
        validation=None,
    )
    return context._replace(**fields)
