"""The whole fit on tensors, from encoded rows and their folds to a calibrated model."""

import math
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .calibration.scorer import Validation, ValidationScorer
from .conditioning import Conditioner
from .model import Model
from .networks.builders import MLPBuilder, NetworkBuilder, NetworkInputs
from .networks.members import MemberConfig
from .networks.siren import SirenConfig
from .posteriors.base import InferenceMethod, PosteriorContext
from .posteriors.sfr import SFRPosterior
from .posteriors.sfr_fit import set_update_precision
from .tasks.base import Task
from .terms import select_terms
from .terms.base import Inputs, SelectionContext
from .training.folds import Folds
from .training.loop import train_members
from .training.schedule import Schedule
from .training.split import Rows, Split, make_split
from .utils.devices import disable_autocast
from .utils.generator import TensorGenerator
from .utils.memory import MemoryEstimate, check_memory_limit
from .utils.threads import limit_to_one_thread

# Calibration repeatedly differentiates through every draw of every output of each held-out row.
_MAX_SCORED_OUTPUTS = 2**19
_MIN_SCORED_ROWS = 32
_CALIBRATION_BYTES_PER_OUTPUT = 1500


@dataclass(frozen=True)
class FitConfig:
    """Every setting of a fit. None means that the data decide.

    Attributes
    ----------
    configs : the member configurations, which the members take in turn.
    term_names : the latent terms that the fit may select.
    """

    task: Task[Any]
    builder: NetworkBuilder
    configs: list[MemberConfig]
    inr: SirenConfig | None
    trains_inr_jointly: bool
    method: InferenceMethod
    term_names: Collection[str]
    n_members: int
    n_epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    prior_precision: float | None
    verbose: bool

    @property
    def n_configs(self) -> int:
        return min(len(self.configs), self.n_members)

    @property
    def n_folds(self) -> int:
        return math.ceil(self.n_members / self.n_configs)


class FitData(NamedTuple):
    """The rows of a fit, with unencoded targets.

    Attributes
    ----------
    validation_rows : the user's, which replace the held-out folds.
    numeric_features, time_features : the indices of those features in a table.
    """

    rows: Rows
    folds: Folds
    validation_rows: Rows | None
    numeric_features: list[int]
    time_features: list[int]


def fit_model(config: FitConfig, data: FitData, random: TensorGenerator) -> Model[Any, Any]:
    """Train the members, then fit their posteriors, the calibration and the latent terms."""
    task = config.task
    rows = data.rows
    n_members = config.n_members
    is_small = config.builder.is_small_fit(rows.X)
    with disable_autocast(random.device), limit_to_one_thread() if is_small else nullcontext():
        # 1. Choose the likelihood, encode the targets, and assign the folds to the members.
        likelihood, objective = task.create_likelihood(rows, n_members, random)
        validation_rows = data.validation_rows
        if validation_rows is not None:
            likelihood = likelihood.extend_support(validation_rows.y)
            validation_rows = validation_rows._replace(y=likelihood.encode(validation_rows.y))
        encoded = rows._replace(y=likelihood.encode(rows.y))
        split = make_split(
            encoded, data.folds, validation_rows, n_members, config.n_configs, random
        )

        # 2. Build the networks, and check the memory of every later step before training.
        members = [
            config.configs[i].scale_input_noise(split.n_train) for i in split.configs.tolist()
        ]
        network = config.builder.build_network(
            NetworkInputs(rows.X, split.n_train, config.n_configs, split.feature_mask),
            members,
            likelihood.n_outputs,
            task.get_output_scaling(likelihood),
            config.inr,
            random,
        )
        schedule = _create_schedule(config, split.n_train)
        n_outputs = n_members * likelihood.n_latent
        scored = split.truncate_held_out(max(_MAX_SCORED_OUTPUTS // n_outputs, _MIN_SCORED_ROWS))
        n_scored = 0 if scored.held_out is None else scored.held_out.X.shape[1]
        calibration_bytes = _CALIBRATION_BYTES_PER_OUTPUT * n_outputs * n_scored
        check_memory_limit(
            *network.estimate_training_memory(schedule.batch_size),
            *config.method.estimate_memory(network, len(rows.X), n_scored),
            MemoryEstimate(calibration_bytes, "the calibration", "Lower n_members."),
        )

        # 3. Train.
        n_epochs = 0
        if not task.is_pretrained:
            tolerance = task.stopping_tolerance
            n_steps = train_members(
                network, members, objective, tolerance, split, schedule, random, config.verbose
            )
            n_epochs = math.ceil(n_steps / (split.n_train // schedule.batch_size))

        # 4. Calibrate the point estimates, since the posterior depends on the noise level.
        scorer = None
        if scored.held_out is not None:
            scorer = ValidationScorer.from_split(scored, scored.held_out, likelihood)
            outputs = network.predict_in_chunks(scored.held_out.X)
            scorer = task.calibrate_outputs(scorer, outputs, random)
            likelihood = scorer.likelihood

        # 5. Fit the posterior. SFR then conditions on the held-out rows too.
        context = PosteriorContext(
            network, likelihood, split, scorer, config.prior_precision, random, task.is_pretrained
        )
        posterior, held_out_latent = config.method.fit(context)
        equal_weights = rows.weight.new_full((n_members,), 1 / n_members)
        model: Model[Any, Any] = Model(posterior, likelihood, equal_weights, n_epochs)
        is_updatable = isinstance(posterior, SFRPosterior)
        if is_updatable:
            model = model if task.is_pretrained else _condition_on_held_out(model, split, random)
            model = replace(model, posterior=set_update_precision(model.posterior))

        # 6. Calibrate again, now with the posterior's variance.
        validation = None
        if scorer is not None and held_out_latent is not None:
            scorer = task.calibrate_latent(scorer, held_out_latent)
            validation = Validation(scorer, held_out_latent)
            model = replace(
                model, likelihood=scorer.likelihood, member_weights=scorer.member_weights
            )
        n_calibration_rows = scorer.n_rows if scorer else len(rows.X)
        # A pretrained network was not stopped on these rows, so their number limits nothing.
        n_calibration_rows = math.inf if task.is_pretrained else n_calibration_rows
        final_rows = rows._replace(X=data.folds.insert_final_features(rows.X))
        likelihood = task.finalize_likelihood(model, final_rows, validation, n_calibration_rows)

        # 7. Select the latent terms.
        selection = SelectionContext(
            network=network,
            X=rows.X,
            numeric_features=data.numeric_features,
            time_features=data.time_features,
            is_table=isinstance(config.builder, MLPBuilder),
            is_updatable=is_updatable,
            validation=None if task.is_pretrained else validation,
        )
        return replace(
            model, likelihood=likelihood, terms=select_terms(config.term_names, selection)
        )


def _create_schedule(config: FitConfig, n_train: int) -> Schedule:
    default_learning_rate = min(config.task.learning_rate, config.builder.max_learning_rate)
    return Schedule.from_row_count(
        n_train,
        config.n_epochs,
        config.batch_size,
        config.learning_rate or default_learning_rate,
        config.task.steps_per_sqrt_row,
        config.builder.min_steps,
        config.trains_inr_jointly,
    )


def _condition_on_held_out(
    model: Model[Any, Any], split: Split, random: TensorGenerator
) -> Model[Any, Any]:
    """Condition each member on its own fold. The user's validation rows are never fitted."""
    index = split.held_out_index
    if index is None:
        return model
    X, y, weight = split.gather_batch(index[:, random.draw_permutation(index.shape[1])])
    conditioner = Conditioner(model)
    conditioner.condition_on_rows(Inputs(X[None], X.new_empty(X.shape[1], 0)), y, weight)
    return conditioner.model
