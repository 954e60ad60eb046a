"""Ablations of the posterior approximation, the ensemble and the INR's settings."""

import pandas as pd

from . import datasets
from .report import format_mean_table
from .results import run_jobs
from .scoring import fit_and_score, get_estimator_class

SINGLE_MEMBER = {"n_members": 1}
# This prior precision reduces the posterior variance to zero, which leaves the trained network.
POINT_ESTIMATE = {"prior_precision": 1e30}
# Each variant is (method, estimator parameters, INR settings that are not estimator parameters).
POSTERIOR_VARIANTS = {
    "point estimate": ("INRLaplace", SINGLE_MEMBER | POINT_ESTIMATE, {}),
    "Laplace": ("INRLaplace", SINGLE_MEMBER, {}),
    "SWAG": ("INRSWAG", SINGLE_MEMBER, {}),
    "flow": ("INRFlow", SINGLE_MEMBER, {}),
    "SFR": ("SFR", SINGLE_MEMBER, {}),
    "SFR, GP mean": ("SFR", SINGLE_MEMBER | {"predictive_mean": "gp"}, {}),
    "10 point estimates": ("INRLaplace", POINT_ESTIMATE, {}),
    "10 Laplace (default)": ("INRLaplace", {}, {}),
}
INR_VARIANTS = {
    "11 weights": ("INRLaplace", SINGLE_MEMBER | {"inr_layer_sizes": (2,)}, {}),
    "41": ("INRLaplace", SINGLE_MEMBER | {"inr_layer_sizes": (8,)}, {}),
    "321 (default)": ("INRLaplace", SINGLE_MEMBER, {}),
    "353 in two layers": ("INRLaplace", SINGLE_MEMBER | {"inr_layer_sizes": (16, 16)}, {}),
    "ReLU": ("INRLaplace", SINGLE_MEMBER, {"activation": "relu"}),
    "ω₀ = 1": ("INRLaplace", SINGLE_MEMBER, {"omega": 1.0}),
    "joint": ("INRLaplace", SINGLE_MEMBER | {"inr_schedule": "joint"}, {}),
}
VARIANTS = POSTERIOR_VARIANTS | INR_VARIANTS
DATASET_NAMES = ("yacht", "boston", "energy", "concrete", "ionosphere", "vehicle", "digits")


def run_job(options, protocol, data, model, split):
    dataset = datasets.load_directory(options.data)[data]
    method, parameters, inr_overrides = VARIANTS[model]

    class Variant(get_estimator_class(method, dataset.is_classification)):
        def _get_inr_config(self):
            config, is_joint = super()._get_inr_config()
            return config and config._replace(**inr_overrides), is_joint

    train, test = datasets.make_splits(dataset, protocol)[split]
    return fit_and_score(Variant(random_state=split, **parameters), dataset, train, test)


def run(options):
    datasets_by_name = datasets.load_directory(options.data)
    n_splits = options.splits or 5
    cases = [("standard", name, n_splits) for name in options.sets or DATASET_NAMES]
    cases += [("gap", name, datasets_by_name[name].X.shape[1]) for name in datasets.GAP_DATASETS]
    jobs = [
        {"protocol": protocol, "data": name, "model": model, "split": split}
        for protocol, name, split_count in cases
        for model in VARIANTS
        for split in range(split_count)
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("ablation", run_job, jobs, options))
    results.loc[results["protocol"] == "gap", "data"] += ", gaps"
    posterior_results = results[results["model"].isin(POSTERIOR_VARIANTS)]
    gap_results = posterior_results[posterior_results["protocol"] == "gap"]
    inr_results = results[results["model"].isin(INR_VARIANTS)]
    nll_title = f"NLL or log loss over {n_splits} splits, one member unless marked"
    coverage_title = "Coverage of 90% intervals in gaps"
    return [
        format_mean_table(posterior_results, "nll", nll_title, ".2f"),
        format_mean_table(gap_results, "coverage", coverage_title, ".2f", highlight=None),
        format_mean_table(inr_results, "nll", "The INR of one Laplace member", ".2f"),
    ]
