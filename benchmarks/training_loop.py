"""Isolating the training loop of ``fit`` from its preprocessing and postprocessing."""

from contextlib import suppress
from functools import partial
from unittest.mock import patch

from skinrbdl._core import fit


def capture_training_loop(estimator, X, y):
    """Return a function that runs the training loop of ``fit(X, y)`` and returns its step count."""
    with (
        patch.object(fit, "train_members", side_effect=InterruptedError) as train_mock,
        suppress(InterruptedError),
    ):
        estimator.fit(X, y)
    return partial(fit.train_members, *train_mock.call_args.args)
