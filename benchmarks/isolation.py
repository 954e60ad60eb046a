"""Measuring peak memory, which requires a separate process for each measurement."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor


def get_peak_rss_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()
