"""Limiting a small computation to one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


def limit_to_one_thread() -> AbstractContextManager[Any]:
    """Limit the OpenMP team of the calling thread, and of no other thread.

    Small products gain nothing from more threads. A thread count that the user set for MKL stays,
    since torch can change it only for the whole process.
    """
    # torch sets a thread's limit at its first use, which would override this one.
    torch.get_num_threads()
    limit: AbstractContextManager[Any] = _get_controller().limit(limits=1, user_api="openmp")
    return limit


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()
