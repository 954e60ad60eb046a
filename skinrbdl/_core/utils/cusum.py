"""A CUSUM test that separates a run of anomalous rows from outliers, under any batching."""

from torch import Tensor

# The fraction of the rows that may be anomalous by chance.
_EXPECTED_FRACTION = 0.2
#: The statistic above which the anomalous rows are no longer attributed to chance.
CUSUM_THRESHOLD = 8


def update_cusum(statistic: float, anomaly_counts: Tensor) -> float:
    """Return the statistic after n more rows, each with its entry of ``anomaly_counts``."""
    expected = _EXPECTED_FRACTION * len(anomaly_counts)
    return max(statistic + float(anomaly_counts.sum()) - expected, 0)
