"""The memory limit of a fit, and the chunking that keeps working memory constant."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

_LIMIT_GIB = 4
CHUNK_ELEMENTS = 2**21
_GPU_CHUNK_ELEMENTS = 2**25


class MemoryEstimate(NamedTuple):
    """The peak memory of one stage of a fit, temporary copies included.

    Attributes
    ----------
    n_bytes : the estimate.
    description : what the memory holds.
    hint : a sentence that names the parameters which lower it.
    """

    n_bytes: float
    description: str
    hint: str


def check_memory_limit(*estimates: MemoryEstimate) -> None:
    """Raise an error that names the largest estimate if their sum exceeds the limit."""
    total_gib = sum(estimate.n_bytes for estimate in estimates) / 2**30
    if total_gib > _LIMIT_GIB:
        largest = max(estimates)
        raise ValueError(
            f"The fit would need {total_gib:,.1f} GiB, above the limit of {_LIMIT_GIB} GiB. The "
            f"largest part is for {largest.description}. {largest.hint}"
        )


def get_chunk_elements(device: torch.device, cpu_elements: int = CHUNK_ELEMENTS) -> int:
    """Return a chunk's size: cache-sized on a CPU, and large on a GPU to amortize launches."""
    return cpu_elements if device.type == "cpu" else max(cpu_elements, _GPU_CHUNK_ELEMENTS)


def count_chunk_rows(elements_per_row: int, chunk_elements: int = CHUNK_ELEMENTS) -> int:
    return max(1, chunk_elements // elements_per_row)


def round_to_blocks(n_rows: int, block_rows: int) -> int:
    """Round ``n_rows`` down to a multiple of ``block_rows``, but not to 0."""
    return block_rows * max(n_rows // block_rows, 1)


def iter_slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))
