"""Time and peak memory of converting a frozen ResNet-18 on 300 images of 32 × 32."""

import time

import numpy as np
import torch
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from .isolation import get_peak_rss_gigabytes, run_in_subprocess
from .networks import build_resnet18
from .peers import to_tensor, train_network
from .report import format_table
from .results import run_jobs
from .scoring import get_estimator_class, measure_time


def measure_method(method):
    digits = load_digits()
    images = zoom(digits.images[:400, None] / 16, (1, 3, 4, 4), order=1)
    X, X_test = np.split(images, [300])
    y = digits.target[:300]
    torch.manual_seed(0)
    network = build_resnet18()
    train_network(
        network, torch.nn.functional.cross_entropy, to_tensor(X), to_tensor(y), 0, max_epochs=8
    )
    estimator_class = get_estimator_class(method, is_classification=True)
    estimator = estimator_class(module=network, freeze_module=True, random_state=0)
    fit_time = measure_time(lambda: estimator.fit(X, y), time.process_time)
    start = time.process_time()
    estimator_labels = estimator.predict(X_test)
    predict_time = time.process_time() - start
    network_labels = network(to_tensor(X_test)).argmax(1).numpy()
    return {
        "fit, s": fit_time,
        "predict 100, s": predict_time,
        "agreement with the network": np.mean(estimator_labels == network_labels),
        "peak, GB": get_peak_rss_gigabytes(),
    }


def run_job(options, model):
    return run_in_subprocess(measure_method, model)


def run(options):
    jobs = [{"model": model} for model in options.models or ["INRLaplace", "SFR"]]
    results = run_jobs("resnet", run_job, jobs, options, "threading")
    cells = results.set_index("model").sort_index().map("{:.2f}".format)
    return [format_table(cells, "A frozen ResNet-18 on 300 images of 32 × 32")]
