"""skinrbdl's estimators against the peers on standard, gap and classification splits."""

import numpy as np
import pandas as pd

from . import datasets, peers
from .report import DOC_DIRECTORY, format_mean_table
from .results import run_jobs
from .scoring import METHODS, fit_and_score, make_model

MODELS = (*METHODS, *peers.PEERS)
PROTOCOL_TITLES = {
    "standard": "Regression",
    "gap": "Gap splits",
    "classification": "Classification",
}
# With more rows, a fifth of the requested splits contains enough test rows.
MAX_ROWS_FOR_REQUESTED_SPLITS = 2000


def run_job(options, protocol, data, model, split):
    dataset = datasets.load_directory(options.data)[data]
    train, test = datasets.make_splits(dataset, protocol)[split]
    return fit_and_score(make_model(model, dataset.is_classification, split), dataset, train, test)


def count_splits(dataset, protocol, n_requested):
    """Return the number of splits to run. ``n_requested=None`` selects all of them."""
    n_available = len(datasets.make_splits(dataset, protocol))
    if protocol == "gap" or not n_requested:
        return n_available
    if len(dataset.y) > MAX_ROWS_FOR_REQUESTED_SPLITS:
        n_requested = max(n_requested // 5, 1)
    return min(n_available, n_requested)


def list_jobs(options):
    jobs = []
    for name, dataset in datasets.load_directory(options.data).items():
        if options.sets and name not in options.sets:
            continue
        protocols = ["classification" if dataset.is_classification else "standard"]
        if name in datasets.GAP_DATASETS:
            protocols.append("gap")
        jobs += [
            {"protocol": protocol, "data": name, "model": model, "split": split}
            for protocol in protocols
            for split in range(count_splits(dataset, protocol, options.splits))
            for model in MODELS
            if model in (options.models or MODELS) and peers.is_applicable(model, dataset)
        ]
    # Ordered by split index, so that an interrupted run still covers every dataset.
    return sorted(jobs, key=lambda job: 0 if job["protocol"] == "gap" else job["split"])


def run(options):
    jobs = list_jobs(options)
    results = pd.DataFrame(jobs).merge(run_jobs("tables", run_job, jobs, options), how="left")
    # Compare only the splits that every model has completed.
    results = results.groupby(["protocol", "data", "split"]).filter(
        lambda split_results: split_results["nll"].notna().all()
    )
    if options.write_doc:
        plot_nll_against_time(results)
    return [
        block for protocol in PROTOCOL_TITLES for block in iter_report_blocks(results, protocol)
    ]


def iter_report_blocks(results, protocol):
    """Yield the heading, the split counts and the tables of one ``protocol``."""
    results = results[results["protocol"] == protocol]
    if results.empty:
        return
    title = PROTOCOL_TITLES[protocol]
    split_counts = results.groupby("data", sort=False)["split"].nunique()
    yield f"{title}\n{'~' * len(title)}"
    yield "Splits: " + ", ".join(f"{name} {count}" for name, count in split_counts.items()) + "."
    if protocol == "classification":
        yield format_mean_table(results, "nll", "Log loss")
        yield format_mean_table(results, "accuracy", "Accuracy", highlight="max")
    else:
        yield format_mean_table(results, "nll", "NLL", ".2f")
        yield format_mean_table(
            results, "gaussian_nll", "NLL of a Gaussian with the same mean and std", ".2f"
        )
        yield format_mean_table(results, "rmse", "RMSE", "#.3g")
        yield format_mean_table(results, "coverage", "Coverage of 90% intervals", highlight=None)


def plot_nll_against_time(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, protocol in zip(figure.subplots(1, 2), ("standard", "classification"), strict=True):
        rows = results[(results["protocol"] == protocol) & (results["model"] != "GP")]
        means = rows.groupby(["data", "model"])[["nll", "seconds"]].mean().unstack()
        excess_nll = means["nll"].sub(means["nll"].min(axis=1), axis=0).mean()
        times = np.exp(np.log(means["seconds"]).mean())
        for model, marker in zip(MODELS, "osD^osD^vP", strict=True):
            if model in excess_nll:
                color = "tab:blue" if model in METHODS else "tab:gray"
                axes.scatter(times[model], excess_nll[model], c=color, marker=marker, label=model)
        axes.set(
            xlim=0,
            xlabel="Seconds a fit (geometric mean)",
            ylabel="Mean NLL above each table's best",
        )
        axes.set_title(PROTOCOL_TITLES[protocol])
        axes.legend(ncols=2, fontsize="small")
    DOC_DIRECTORY.mkdir(exist_ok=True)
    figure.savefig(DOC_DIRECTORY / "nll_against_time.png", dpi=110)
