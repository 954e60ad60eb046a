"""The sections of the estimators' docstrings, each written once."""

import dataclasses
import inspect
from typing import Any, TypeVar

Estimator = TypeVar("Estimator", bound=type[Any])

_PARAMETERS = {
    "hidden_layer_sizes": """tuple of int or "auto", default="auto"
    The hidden widths of the built-in network. "auto" gives four layers of 32 units to a
    regressor and two to a classifier. Above 20,000 training rows both get four of 48. Many
    outputs widen the layers, up to 64.""",
    "activation": """{"silu", "gelu", "relu", "tanh"}, default="silu"
    The activation of the built-in network.""",
    "encoding": """{"mixed", "plain", "binned"}, default="mixed"
    How the built-in network reads a numeric column: as it is, or also cut into
    piecewise-linear bins. "mixed" alternates the two among the members, starting with
    "plain", and lets the held-out rows weight them.""",
    "regularize": """bool, default=True
    Whether training uses weight decay, prunes useless columns and, for classes, augments
    the inputs. The papers' models use none of them.""",
    "module": """torch.nn.Module, default=None
    Your own network in place of the built-in one, with one output for each class or
    target. It is copied and never changed. See :ref:`modules`.""",
    "freeze_module": """bool, default=False
    Keep ``module`` as it is, as the only member, and fit only the posterior.""",
    "n_members": """int, default=10
    The number of networks in the ensemble. Fewer are faster, and a little
    less accurate. 1 is the papers' model.""",
    "prior_precision": """float or "auto", default="auto"
    The inverse of the prior variance of the weights. A lower value makes the model less
    confident away from the data, and does not change the trained networks. "auto"
    takes the lowest value on a grid whose held-out score ties with the best.""",
    "latent_terms": """tuple of str or "auto", default="auto"
    The Gaussian processes that may be added to the networks' outputs: any of "extrapolation",
    "time" and "levels". "auto" allows all of them, and ``()`` leaves only the networks and
    their posterior. See :ref:`latent_terms`.""",
    "max_iter": """int or "auto", default="auto"
    The number of epochs to train for. Early stopping then restores each member's last
    checkpoint with a near-best validation loss. "auto" trains while that loss improves, up to a
    limit that grows with the rows.""",
    "batch_size": """int or "auto", default="auto"
    The rows in a training step. "auto" follows the number of rows.""",
    "learning_rate": """float or "auto", default="auto"
    The peak learning rate; it is raised somewhat while ``max_iter="auto"`` budgets few steps.
    "auto" is lower for ``module`` than for the built-in network.""",
    "device": """str, default="cpu"
    "cpu", "cuda", "cuda:1" and so on, or "auto" for CUDA where there is a GPU.""",
    "random_state": """int, RandomState instance or None, default=None
    Pass an int for the same model on every fit.""",
    "verbose": """bool, default=False
    Whether to show a progress bar.""",
    "inr_layer_sizes": """tuple of int or "auto", default="auto"
    The hidden widths of the INR, the tiny network that carries the uncertainty of the
    weights. A wider one is less confident between the rows, and slower to fit. "auto" is one layer
    of 16 units for ten members and of 64 for one; it has fewer, down to 8, for many outputs or
    features, and 8 for ``module``.""",
    "inr_schedule": """{"alternating", "joint"}, default="alternating"
    Whether the INR takes one step per 64 steps of the network, or one at every step.""",
    "n_samples": """int, default=60
    The draws from the posterior that give its spread, shared among the members and made at fit.""",
    "swag_learning_rate": """float or "auto", default="auto"
    The constant rate of the trajectory, at most 1, as a fraction of a Newton step. "auto"
    is 0.5.""",
    "kl_weight": """float, default=1.0
    The weight of the KL term in the ELBO. Below 1 the posterior is narrower.""",
    "n_inducing": """int or "auto", default="auto"
    The number of inducing points, the inputs at which the model summarizes its rows. More let
    updates learn finer detail, and cost time and size. "auto" is 248 to 400 for one target, by
    the number of rows. It is fewer for more outputs, and at most 112 for a classifier.""",
    "predictive_mean": """{"network", "gp"}, default="network"
    The network's output, corrected by the rows that it was not trained on, or the sparse
    GP's own mean. New rows move either.""",
    "target_range": """(low, high) or "auto", default="auto"
    The least and greatest possible target, with None for no bound. A target may equal a
    bound. "auto" infers bounds from point masses, and keeps a target's sign. Several
    targets take one value or a list of one each. See :ref:`targets`.""",
    "target_step": """float or "auto", default="auto"
    The spacing of a count or a rating; 0 means continuous. "auto" finds it where values
    recur. Several targets take one value or a list of one each.""",
    "noise": """{"auto", "constant", "input_dependent"}, default="auto"
    Whether the noise varies with the input. "auto" is input-dependent for the built-in
    network and constant for ``module``. "constant" also keeps the target on a linear scale.""",
    "noise_distribution": """{"skew_t", "gaussian"}, default="skew_t"
    "skew_t" fits a nonlinear scale for the target, heavy tails, skew and a second mode. It is
    close to a Gaussian where the rows show none of them. "gaussian" fits none.""",
    "class_weight": """dict or "balanced", default=None
    Multiplies each row's weight, in training, stopping and calibration alike. The
    probabilities are then those of the reweighted classes.""",
}

_ATTRIBUTES = {
    "classes_": """ndarray of shape (n_classes,)
    The labels, sorted.""",
    "target_range_": """tuple of (float or None, float or None)
    The bounds in use. Where y has two axes, a list with one entry for each target.""",
    "target_step_": """float
    The step in use, or 0. Where y has two axes, a list with one entry for each target.""",
    "prior_precision_": """float
    The prior precision in use.""",
    "latent_terms_": """tuple of str
    The latent terms in use, sorted. "levels" appears once ``partial_fit`` has met a new level.""",
    "member_weights_": """ndarray of shape (n_members,)
    The members' weights in the average.""",
    "inducing_points_": """ndarray of shape (n_inducing, n_features)
    The inducing points in the units of X, with NaN in columns that hold no numbers.""",
    "n_kept_rows_": """int
    The rows in the replay buffer during the warm-up; 0 after it.""",
    "n_iter_": """int
    The epochs that were run.""",
}

_INPUT_ATTRIBUTES = """n_features_in_ : int
    The number of columns seen in ``fit``.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, where X had names that are all strings."""

_REGRESSOR_EXAMPLE = """>>> from sklearn.datasets import load_diabetes
>>> from skinrbdl import {name}
>>> X, y = load_diabetes(return_X_y=True)
>>> model = {name}(random_state=0).fit(X[:350], y[:350])
>>> low, high = model.predict_interval(X[350:], coverage=0.9).T
>>> print(((low < y[350:]) & (y[350:] < high)).mean() > 0.8)
True"""

_CLASSIFIER_EXAMPLE = """>>> from sklearn.datasets import load_iris
>>> from skinrbdl import {name}
>>> X, y = load_iris(return_X_y=True)
>>> model = {name}(random_state=0).fit(X, y)
>>> model.predict(X[[0, 60, 120]])
array([0, 1, 2])
>>> model.predict_std(X[:5]).shape
(5, 3)"""


def add_docstring_sections(cls: Estimator) -> Estimator:
    """Add the sections Parameters, Attributes and Examples to the docstring of ``cls``."""
    names = {field.name for field in dataclasses.fields(cls)}
    parameters = [f"{name} : {text}" for name, text in _PARAMETERS.items() if name in names]
    attributes = [f"{name} : {text}" for name, text in _ATTRIBUTES.items() if hasattr(cls, name)]
    example = _CLASSIFIER_EXAMPLE if hasattr(cls, "classes_") else _REGRESSOR_EXAMPLE
    sections = {
        "Parameters": parameters,
        "Attributes": [*attributes, _INPUT_ATTRIBUTES],
        "Examples": [example.format(name=cls.__name__)],
    }
    blocks = ["\n".join([title, "-" * len(title), *lines]) for title, lines in sections.items()]
    cls.__doc__ = "\n\n".join([inspect.cleandoc(cls.__doc__ or ""), *blocks])
    return cls
