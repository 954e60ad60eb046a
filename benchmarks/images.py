"""A small CNN on Fashion-MNIST under rotation and noise, and on out-of-distribution (OOD) data."""

import gzip
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import rotate, zoom
from scipy.stats import entropy
from sklearn.datasets import load_digits
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from skinrbdl.metrics import expected_calibration_error, rejection_curve

from .networks import build_small_cnn
from .peers import to_tensor, train_network
from .report import DOC_DIRECTORY, format_mean_table, format_table
from .results import run_jobs
from .scoring import METHODS, get_estimator_class
from .training_loop import capture_training_loop

MODELS = ("point estimate", *METHODS, "MC dropout", "ensemble", "last-layer Laplace")
N_SEEDS = 3
# The grid on which the rejection curves are interpolated.
REJECTED_FRACTIONS = np.linspace(0, 0.95, 20)


def load_fashion_mnist(directory, subset, n_images):
    """Return images in [0, 1], shape (n_images, 1, 28, 28), and labels, shape (n_images,).

    ``subset`` is "train" or "t10k".
    """

    def read_idx_file(name, header_bytes):
        with gzip.open(Path(directory) / f"{subset}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header_bytes)

    images = read_idx_file("images-idx3", 16).reshape(-1, 1, 28, 28)[:n_images]
    labels = read_idx_file("labels-idx1", 8)[:n_images]
    return images.astype(np.float32) / 255, labels.astype(np.int64)


def load_ood_images(n_images):
    """Return handwritten digits in [0, 1], upsampled to shape (n_images, 1, 28, 28)."""
    return zoom(load_digits().images[:n_images, None] / 16, (1, 1, 3.5, 3.5), order=1)


def make_shifted_sets(X):
    """Return the images ``X`` and their rotated and noisy copies, by the name of the shift."""
    noise = np.random.default_rng(0).normal(size=X.shape)
    shifted_sets = {"clean": X}
    for angle in (15, 30, 60):
        shifted_sets[f"{angle}°"] = rotate(X, angle, (2, 3), reshape=False, order=1)
    for std in (0.2, 0.5):
        shifted_sets[f"noise {std}"] = (X + std * noise).clip(0, 1)
    return shifted_sets


def fit_predictor(name, X, y, width, device, seed):
    """Return a function from images to probabilities. Only "ensemble" trains several networks."""
    torch.manual_seed(seed)
    if name in METHODS:
        model = get_estimator_class(name, is_classification=True)(
            module=build_small_cnn(width), n_members=1, device=device, random_state=seed
        )
        return model.fit(X, y).predict_proba

    X = to_tensor(X).to(device)
    y = to_tensor(y).to(device)
    dropout = 0.2 if name == "MC dropout" else 0.0
    n_networks = 5 if name == "ensemble" else 1
    networks = [build_small_cnn(width, dropout).to(device) for _ in range(n_networks)]
    for split_seed, network in enumerate(networks, 5 * seed):
        train, _ = train_network(
            network, nn.functional.cross_entropy, X, y, split_seed, n_iter_no_change=5
        )
    if name == "last-layer Laplace":
        from laplace import Laplace

        laplace = Laplace(network, "classification", "last_layer", "kron")
        laplace.fit(DataLoader(TensorDataset(X[train], y[train]), batch_size=256))
        laplace.optimize_prior_precision(pred_type="glm", method="marglik")
        return make_batched_predictor(laplace, device)
    if name == "MC dropout":
        for layer in network:
            layer.train(isinstance(layer, nn.Dropout))
        networks *= 30

    @torch.no_grad()
    def predict_batch(images):
        return torch.stack([member(images).softmax(1) for member in networks]).mean(0)

    return make_batched_predictor(predict_batch, device)


def make_batched_predictor(predict_batch, device):
    """Wrap ``predict_batch``, a function of tensors on ``device``, as a function of arrays."""

    def predict_proba(X):
        batches = to_tensor(X).split(250)
        probabilities = torch.cat([predict_batch(batch.to(device)) for batch in batches]).double()
        return (probabilities / probabilities.sum(1, keepdim=True)).numpy(force=True)

    return predict_proba


def get_problem_size(full):
    """Return the training image count, the test image count and the network's width."""
    return (60_000, 10_000, 32) if full else (6_000, 1_000, 8)


def run_job(options, model, full, seed):
    n_train, n_test, width = get_problem_size(full)
    X, y = load_fashion_mnist(options.images, "train", n_train)
    X_test, y_test = load_fashion_mnist(options.images, "t10k", n_test)
    start = time.process_time()
    predict_proba = fit_predictor(model, X, y, width, options.device, seed)
    fit_time = time.process_time() - start

    probabilities_by_shift = {
        shift: predict_proba(images) for shift, images in make_shifted_sets(X_test).items()
    }
    shift_scores = [
        {
            "data": shift,
            "Log loss": log_loss(y_test, probabilities),
            "Expected calibration error": expected_calibration_error(y_test, probabilities),
            "Brier score": brier_score_loss(y_test, probabilities),
        }
        for shift, probabilities in probabilities_by_shift.items()
    ]
    clean_probabilities = probabilities_by_shift["clean"]
    ood_probabilities = predict_proba(load_ood_images(n_test))
    is_error = clean_probabilities.argmax(1) != y_test
    uncertainty = entropy(np.r_[clean_probabilities, ood_probabilities], axis=1)
    curve = rejection_curve(np.r_[is_error, np.ones(len(ood_probabilities))], uncertainty)
    return {
        "seconds": fit_time,
        "shifts": shift_scores,
        "accuracy": 1 - is_error.mean(),
        "foreign AUROC": roc_auc_score(np.arange(len(uncertainty)) >= n_test, uncertainty),
        "curve": np.interp(REJECTED_FRACTIONS, *curve).tolist(),
    }


def measure_inr_overhead(options):
    """Return the ratio of a training step's time with the INR to its time without it."""
    n_train, _, width = get_problem_size(options.full)
    X, y = load_fashion_mnist(options.images, "train", n_train)

    def measure_step_time(method):
        estimator = get_estimator_class(method, is_classification=True)(
            module=build_small_cnn(width),
            n_members=1,
            max_iter=8,
            device=options.device,
            random_state=0,
        )
        run_training_loop = capture_training_loop(estimator, X, y)
        start = time.process_time()
        n_steps = run_training_loop()
        return (time.process_time() - start) / n_steps

    step_times = [[measure_step_time("INRLaplace"), measure_step_time("SFR")] for _ in range(7)]
    time_with_inr, time_without_inr = np.median(step_times, 0)
    return time_with_inr / time_without_inr


def plot_rejection_curves(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, curves in results.groupby("model", sort=False)["curve"]:
        line_style = "-" if name in METHODS else "--"
        axes.plot(REJECTED_FRACTIONS, np.mean(curves.tolist(), 0), line_style, label=name)
    axes.set(
        xlabel="Share rejected, by entropy",
        ylabel="Error on the rest (a foreign image is an error)",
    )
    axes.legend()
    figure.savefig(DOC_DIRECTORY / "rejection.png", dpi=110)


def run(options):
    jobs = [
        {"model": model, "full": options.full, "seed": seed}
        for model in options.models or MODELS
        for seed in range(N_SEEDS)
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("images", run_job, jobs, options))
    results = results.set_index("model")
    shift_results = pd.DataFrame(
        [row | {"model": name} for name, rows in results["shifts"].items() for row in rows]
    )
    if options.write_doc:
        DOC_DIRECTORY.mkdir(exist_ok=True)
        plot_rejection_curves(results)
    n_train, n_test, _ = get_problem_size(options.full)
    metrics = shift_results.columns.drop(["data", "model"])
    means = results.groupby("model", sort=False)[["accuracy", "foreign AUROC", "seconds"]].mean()
    return [
        f"{N_SEEDS} seeds, on {n_train:,} training and {n_test:,} test images. "
        f"A training step with the INR takes {measure_inr_overhead(options):.2f} times as long as "
        "without it (medians of 7 runs).",
        *(format_mean_table(shift_results, metric, metric) for metric in metrics),
        format_table(
            means.round({"seconds": 0}).map("{:.3g}".format),
            "Clean images, and handwritten digits as out-of-distribution (foreign) images",
        ),
    ]
