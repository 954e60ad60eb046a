"""Running jobs and caching their results as JSON Lines, so that a run can be resumed."""

import json
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

RESULTS_DIRECTORY = Path(__file__).parent / "results"


def run_jobs(suite, run_job, jobs, options, backend="loky"):
    """Call ``run_job(options, **job)`` for each of ``jobs`` that has no cached result.

    Return a DataFrame with one row per completed job, and the keys of the job and of its result
    as columns. A ``run_job`` that starts a subprocess requires ``backend="threading"``.
    """
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    path = RESULTS_DIRECTORY / f"{suite}.jsonl"
    completed_jobs = [record["job"] for record in _read_records(path)]
    pending_jobs = [] if options.report_only else [job for job in jobs if job not in completed_jobs]
    parallel = Parallel(options.jobs, backend, return_as="generator_unordered")
    new_records = parallel(delayed(_compute_record)(run_job, options, job) for job in pending_jobs)
    for record in tqdm(new_records, suite, len(pending_jobs)):
        with path.open("a") as file:
            print(json.dumps(record, default=float), file=file)
    records = [record for record in _read_records(path) if record["job"] in jobs]
    return pd.DataFrame([record["job"] | record["result"] for record in records])


def _read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _compute_record(run_job, options, job):
    return {"job": job, "result": run_job(options, **job)}
