"""A frozen vision transformer from the Hugging Face hub, with a small trainable head."""

import time

import numpy as np
import pandas as pd
import torch
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn
from transformers import AutoModel

from .images import load_fashion_mnist, load_ood_images, make_shifted_sets
from .peers import to_tensor
from .report import format_table
from .results import run_jobs
from .scoring import get_estimator_class, measure_time

CHECKPOINT = "facebook/dinov2-small"
# The height and width of the backbone's input, in pixels.
IMAGE_SIZE = 56
N_TRAIN = 1000
N_TEST = 300
SHIFTS = ("clean", "30°", "noise 0.2")


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = AutoModel.from_pretrained(CHECKPOINT).requires_grad_(False).eval()

    def forward(self, images):
        images = nn.functional.interpolate(images, IMAGE_SIZE, mode="bilinear")
        return self.network(images.expand(-1, 3, -1, -1)).pooler_output


def build_head():
    return nn.Sequential(nn.Linear(384, 32), nn.SiLU(), nn.Linear(32, 10))


def make_model(method, backbone_in_module, X):
    """Return an estimator whose ``module`` contains the backbone, or a Pipeline that runs it."""
    backbone = Backbone()
    if backbone_in_module:
        module = nn.Sequential(backbone, build_head())
        estimator_class = get_estimator_class(method, is_classification=True)
        return estimator_class(module=module, n_members=1, max_iter=6, random_state=0)

    pixel_mean = X.mean()
    pixel_std = X.std()

    def extract_features(images):
        batches = to_tensor((images - pixel_mean) / pixel_std).split(100)
        return torch.cat([backbone(batch) for batch in batches]).numpy()

    if method == "logistic regression":
        classifier = LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=500)
    else:
        estimator_class = get_estimator_class(method, is_classification=True)
        classifier = estimator_class(module=build_head(), random_state=0)
    return make_pipeline(FunctionTransformer(extract_features), StandardScaler(), classifier)


def run_job(options, method, inside):
    X, y = load_fashion_mnist(options.images, "train", N_TRAIN)
    X_test, y_test = load_fashion_mnist(options.images, "t10k", N_TEST)
    torch.manual_seed(0)
    model = make_model(method, backbone_in_module=inside, X=X)
    fit_time = measure_time(lambda: model.fit(X, y), time.process_time)
    shifted_sets = make_shifted_sets(X_test)
    probabilities = {shift: model.predict_proba(shifted_sets[shift]) for shift in SHIFTS}
    ood_probabilities = model.predict_proba(load_ood_images(N_TEST))
    uncertainty = entropy(np.r_[probabilities["clean"], ood_probabilities], axis=1)
    return {shift: log_loss(y_test, probabilities[shift]) for shift in SHIFTS} | {
        "foreign AUROC": roc_auc_score(np.arange(2 * N_TEST) >= N_TEST, uncertainty),
        "fit, s": fit_time,
    }


def run(options):
    jobs = [{"method": method, "inside": True} for method in ("INRLaplace", "SFR")]
    jobs += [
        {"method": method, "inside": False}
        for method in ("INRLaplace", "SFR", "logistic regression")
    ]
    results = pd.DataFrame(jobs).merge(run_jobs("pretrained", run_job, jobs, options))
    suffixes = results.pop("inside").map({True: ", backbone in module", False: ", in a Pipeline"})
    results.index = results.pop("method") + suffixes
    title = f"Log loss with {CHECKPOINT} on {N_TRAIN:,} training and {N_TEST} test images, one run"
    return [format_table(results.map("{:.3g}".format), title)]
