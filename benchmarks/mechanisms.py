"""The ablation of every mechanism that adds, scales or limits variance, or shifts the mean.

All of them act after training, so each case trains its networks once and reuses the weights.
"""

import math
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from skinrbdl._core import fit, terms
from skinrbdl._core.calibration import noise_tracking, optimization, precision
from skinrbdl._core.likelihoods.base import Likelihood
from skinrbdl._core.likelihoods.categorical import Categorical
from skinrbdl._core.likelihoods.regression import TransformedT
from skinrbdl._core.model import Model
from skinrbdl._core.posteriors import sfr_fit
from skinrbdl._core.tasks import classification, regression

from .mechanism_cases import list_protocols
from .report import format_table
from .results import run_jobs
from .scoring import get_estimator_class

BASELINE = "default"
STANDARD_PROTOCOLS = ("real tables", "few rows", "gap splits")


class Ablation(NamedTuple):
    """``patches`` holds the (owner, attribute, replacement) triples that disable a mechanism."""

    protocols: tuple[str, ...]
    patches: list[tuple]
    task: str | None = None


def remove_term(term_type):
    return [(term_type, "select", classmethod(lambda cls, context: None))]


def override_fields(part_type, **fields):
    """Return a patch that sets ``fields`` in every new instance of a frozen dataclass."""
    initialize = part_type.__init__

    def initialize_and_override(self, *args, **kwargs):
        initialize(self, *args, **kwargs)
        vars(self).update(fields)

    return [(part_type, "__init__", initialize_and_override)]


def fit_sfr_with_one_precision(self, context, fit_sfr=sfr_fit.SFR.fit):
    posterior, latent = fit_sfr(self, context)
    return replace(posterior, mean_precision=posterior.prior_precision), latent


ABLATIONS = {
    "numeric distance term": Ablation(
        (*STANDARD_PROTOCOLS, "beyond the range"), remove_term(terms.NumericDistanceTerm)
    ),
    "time term": Ablation(("later rows",), remove_term(terms.TimeTerm)),
    "input distance term": Ablation(("shifted inputs",), remove_term(terms.InputDistanceTerm)),
    "Fourier term": Ablation(("sorted streams",), remove_term(terms.FourierTerm)),
    "Fourier term's noise": Ablation(
        ("sorted streams",), override_fields(terms.FourierTerm, noise_model=None), "regression"
    ),
    "level term": Ablation(("sorted streams",), remove_term(terms.LevelTerm)),
    "ensemble inflation": Ablation(
        STANDARD_PROTOCOLS, override_fields(TransformedT, ensemble_inflation=0.0), "regression"
    ),
    "imputation inflation": Ablation(
        ("missing values", "unseen levels"), override_fields(Model, imputation_inflation=0.0)
    ),
    "variance limit": Ablation(
        (*STANDARD_PROTOCOLS, "shifted inputs"),
        override_fields(TransformedT, variance_limit=math.inf)
        + override_fields(Categorical, max_std_margin=math.inf),
    ),
    "small-sample correction": Ablation(
        ("few rows", "pure noise"),
        override_fields(TransformedT, n_effective_rows=math.inf)
        + override_fields(Categorical, shrinkage_rows=0.0),
    ),
    "calibration beyond the noise level": Ablation(
        STANDARD_PROTOCOLS,
        [
            (regression, "_PRIOR_STD", {"level": 1.5, "floor": 2.0}),
            (regression, "_GAIN_STD", 0.0),
            (regression, "initialize_mixture", lambda *args: []),
            (classification, "_LOG_TEMPERATURE_STD", 0.0),
            (classification, "_CLASS_OFFSET_STD", 0.0),
            (optimization, "_CONFIG_LOGIT_STD", 1e-9),
        ],
    ),
    "total matching": Ablation(
        STANDARD_PROTOCOLS,
        [(regression, "match_total", lambda model, *args, **kwargs: model.likelihood)],
        "regression",
    ),
    "widest tied prior": Ablation(STANDARD_PROTOCOLS, [(precision, "_MAX_NLL_TOLERANCE", 0.0)]),
    "SFR's mean precision": Ablation(
        ("sorted streams",),
        [(sfr_fit.SFR, "fit", fit_sfr_with_one_precision), (sfr_fit, "_UPDATE_VARIANCE_FACTOR", 1)],
    ),
    "noise change point": Ablation(
        ("sorted streams", "noise increase"),
        [(noise_tracking, "_CHANGE_POINT_RATE", 1e-300)],
        "regression",
    ),
    "robust weights and stored curvature": Ablation(
        ("sorted streams", "mistyped targets"),
        [
            (TransformedT, "compute_robust_weight", Likelihood.compute_robust_weight),
            (Categorical, "compute_stored_curvature", Likelihood.compute_stored_curvature),
        ],
    ),
}


class TrainingCache:
    """Replaces ``train_members``: it trains at the first call, and restores the result later."""

    def __init__(self):
        self.train_members = fit.train_members
        self.result = None

    def __call__(self, network, members, objective, tolerance, split, schedule, random, verbose):
        state = [network.weights, *network.get_running_statistics()]
        state += [network.inr.theta] if network.inr else []
        bit_generator = random.generator.bit_generator
        if self.result is None:
            arguments = (network, members, objective, tolerance, split, schedule, random, verbose)
            n_steps = self.train_members(*arguments)
            self.result = n_steps, [tensor.clone() for tensor in state], bit_generator.state
        n_steps, saved_state, bit_generator.state = self.result
        for tensor, saved in zip(state, saved_state, strict=True):
            tensor.copy_(saved)
        return n_steps


def score_problem(problem):
    dataset = problem.dataset
    first, *later = problem.batches
    estimator_class = get_estimator_class(
        "SFR" if later else "INRLaplace", dataset.is_classification
    )
    model = estimator_class(random_state=1, **problem.parameters).fit(*dataset.select_rows(first))
    for batch in later:
        model.partial_fit(*dataset.select_rows(batch))
    X, y = dataset.select_rows(problem.test)
    scores = {"nll": -model.log_predictive_density(X, y).mean()}
    if not dataset.is_classification:
        lower, upper = model.predict_interval(X).T
        scores["coverage"] = np.mean((lower <= y) & (y <= upper))
        scores["rmse"] = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    return scores


def run_job(options, protocol, case):
    make_problem, _ = list_protocols(options)[protocol]
    problem = make_problem(options, case)
    task = "classification" if problem.dataset.is_classification else "regression"
    variants = {BASELINE: []} | {
        name: ablation.patches
        for name, ablation in ABLATIONS.items()
        if protocol in ablation.protocols and ablation.task in (None, task)
    }
    training_patch = (fit, "train_members", TrainingCache())
    scores = {}
    for name, patches in variants.items():
        with ExitStack() as stack:
            for arguments in (training_patch, *patches):
                stack.enter_context(patch.object(*arguments))
            scores[name] = score_problem(problem)
    return {"task": task, "scores": scores}


def summarize_differences(rows):
    """Format the paired differences between one ablation and the baseline on one protocol."""
    increase = rows["nll"] - rows["baseline nll"]
    cells = {
        "cases": len(rows),
        "NLL": f"{increase.mean():+.3f}\xa0±{increase.sem():.3f}",
        "worst case": f"{increase.max():+.2f}",
    }
    if rows["coverage"].notna().any():
        cells["RMSE"] = f"{np.expm1(np.log(rows['rmse'] / rows['baseline rmse']).mean()):+.1%}"
        cells["coverage"] = (
            f"{rows['baseline coverage'].mean():.1%} → {rows['coverage'].mean():.1%}"
        )
    return cells


def run(options):
    jobs = [
        {"protocol": protocol, "case": case}
        for protocol, (_, cases) in list_protocols(options).items()
        for case in cases
    ]
    results = run_jobs("mechanisms", run_job, jobs, options)
    rows = pd.DataFrame(
        {"mechanism": name, "protocol": result.protocol, "task": result.task}
        | scores
        | {f"baseline {metric}": value for metric, value in result.scores[BASELINE].items()}
        for result in results.itertuples()
        for name, scores in result.scores.items()
    )
    groups = rows.groupby(["mechanism", "protocol", "task"])
    cells = [
        {"mechanism": name, "protocol": f"{protocol}, {task}"}
        | summarize_differences(groups.get_group((name, protocol, task)))
        for name, ablation in ABLATIONS.items()
        for protocol in ablation.protocols
        for task in ("regression", "classification")
        if (name, protocol, task) in groups.groups
    ]
    table = pd.DataFrame(cells).set_index("mechanism")
    return [format_table(table, "The change when one mechanism is removed", "removed")]
