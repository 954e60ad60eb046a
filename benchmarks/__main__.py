"""Run one benchmark suite and print its tables."""

import argparse
import importlib
import os

SUITES = {
    "real": "forty R datasets, against a linear model, a random forest, LightGBM and CatBoost",
    "real_speed": "fit and prediction times on those datasets, against the forest and CatBoost",
    "tables": "the UCI datasets: likelihood, error and coverage against other neural networks",
    "updates": "SFR's partial_fit against a refit",
    "streams": "SFR's partial_fit on R datasets from the first row, shuffled and sorted",
    "ablation": "the effect of the posterior, the ensemble and the INR's settings",
    "mechanisms": "the effect of removing each latent term and each correction",
    "optimisation": "SFR as a Bayesian optimization surrogate, against a Gaussian process",
    "speed": "the time of every method, and the ratios to the peers",
    "scale": "time and memory from 10,000 to 1,000,000 rows",
    "images": "a CNN on Fashion-MNIST under distribution shift",
    "resnet": "converting a frozen ResNet-18",
    "pretrained": "a small head on a pretrained transformer from the Hugging Face hub",
    "launches": "kernel launches and synchronizations, on a simulated GPU",
    "gpu": "a fit on a GPU, against the deep ensemble",
}
SUITES_REQUIRING_DATA = ("tables", "updates", "ablation", "mechanisms", "speed")


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:14}{description}" for name, description in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--data", help="a directory of CSV files, the target in the last column")
    parser.add_argument("--sets", nargs="+", help="run only these datasets")
    parser.add_argument("--models", nargs="+", help="run only these models")
    parser.add_argument("--splits", type=int, help="the number of random splits")
    parser.add_argument("--jobs", type=int, default=1, help="parallel jobs, one thread each")
    parser.add_argument(
        "--images", default="/usr/share/datasets/fashion-mnist", help="Fashion-MNIST's directory"
    )
    parser.add_argument(
        "--full", action="store_true", help="images: all images and a wider network, for a GPU"
    )
    parser.add_argument("--device", default="cpu", help="images: the torch device")
    parser.add_argument("--report-only", action="store_true", help="report only the cached results")
    parser.add_argument("--write-doc", action="store_true", help="write the tables into the manual")
    options = parser.parse_args()
    if options.suite in SUITES_REQUIRING_DATA and not options.data:
        parser.error(f"suite {options.suite!r} requires --data")

    # Set before torch and NumPy are imported: measurements use one thread unless stated otherwise.
    os.environ["OMP_NUM_THREADS"] = "1"
    from .report import write_report

    suite = importlib.import_module(f"benchmarks.{options.suite}")
    write_report(options.suite, suite.run(options), options)


if __name__ == "__main__":
    main()
