"""Detection of near-duplicate rows, which must stay in one fold."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

# The dimension of the random projection in which distances are measured.
_N_PROJECTIONS = 8
# Rows this far apart in sorted order give the reference distance between distinct rows.
_REFERENCE_LAG = 16
# Linkage thresholds, as fractions of the reference distance. In a table of few columns the larger
# ones chain clusters together.
_THRESHOLDS = (1e-4, 3e-3, 0.1)
# Duplicates at the largest threshold count only above this fraction of the rows. Fewer are a
# property of the distribution, which new rows have too.
_MIN_LOOSE_DUPLICATE_FRACTION = 0.5
# The inner and outer radius of the shell that must be empty, in radii of the cluster.
_EMPTY_SHELL_RADII = (2, 8)
# A cluster above this fraction of the rows is a common case, which new rows will repeat.
_MAX_CLUSTER_FRACTION = 0.05
# A cluster of at most this many rows is never considered a common case.
_SMALL_CLUSTER_ROWS = 20


def group_near_duplicates(
    X: np.ndarray, scores: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Return (n,) group codes, equal for rows with nearly equal ``X`` and target ``scores``."""
    n_rows = len(X)
    labels = np.arange(n_rows)
    lag = min(_REFERENCE_LAG, n_rows // 2)
    if lag < 2:
        return labels
    X = X.reshape(n_rows, X[0].size)
    n_features = X.shape[1]
    shape = (n_features + scores.shape[1], _N_PROJECTIONS)
    projection = generator.standard_normal(shape, np.float32)
    points = X @ projection[:n_features] + scores @ projection[n_features:]
    pairs, distances = _find_close_pairs(points, scores[:, 0], lag)
    if not len(distances):
        return labels
    tree = KDTree(points)
    for threshold_number, threshold in enumerate(_THRESHOLDS, 1):
        edges = pairs[:, distances < threshold]
        graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(n_rows, n_rows))
        clusters = connected_components(graph, directed=False)[1]
        is_duplicate = _find_isolated_clusters(tree, clusters)[clusters]
        if threshold < _THRESHOLDS[-1] or is_duplicate.mean() > _MIN_LOOSE_DUPLICATE_FRACTION:
            labels = np.where(is_duplicate, threshold_number * n_rows + clusters, labels)
    return np.unique(labels, return_inverse=True)[1]


def _find_close_pairs(
    points: np.ndarray, first_score: np.ndarray, lag: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of rows (2, n_pairs), and their distances relative to the reference distance.

    Near duplicates are adjacent in sorted order, so the search takes O(n log n).
    """
    pairs = [np.empty((2, 0), int)]
    distances = [np.empty(0, points.dtype)]
    for order in (points[:, 0].argsort(), np.lexsort([points[:, 1], first_score])):
        sorted_points = points[order]
        reference_distance = np.median(_compute_lagged_distances(sorted_points, lag))
        if not reference_distance:
            continue
        for offset in (1, 2):
            distance = _compute_lagged_distances(sorted_points, offset) / reference_distance
            is_close = distance < _THRESHOLDS[-1]
            pairs.append(np.stack([order[offset:][is_close], order[:-offset][is_close]]))
            distances.append(distance[is_close])
    return np.concatenate(pairs, 1), np.concatenate(distances)


def _compute_lagged_distances(points: np.ndarray, lag: int) -> np.ndarray:
    return np.asarray(np.linalg.norm(points[lag:] - points[:-lag], axis=1))


def _find_isolated_clusters(tree: KDTree, clusters: np.ndarray) -> np.ndarray:
    """Return (n_clusters,), True for small clusters inside an empty shell.

    Without that shell, a cluster is only a dense region of the data.
    """
    points = tree.data
    _, first_rows, sizes = np.unique(clusters, return_index=True, return_counts=True)
    max_size = max(_MAX_CLUSTER_FRACTION * len(clusters), _SMALL_CLUSTER_ROWS)
    is_isolated = (sizes > 1) & (sizes <= max_size)
    if is_isolated.any():
        radii = np.zeros(len(sizes))
        distances = np.linalg.norm(points - points[first_rows[clusters]], axis=1)
        np.maximum.at(radii, clusters, distances)
        centers = points[first_rows[is_isolated]]
        inner_counts, outer_counts = (
            tree.query_ball_point(centers, factor * radii[is_isolated], return_length=True)
            for factor in _EMPTY_SHELL_RADII
        )
        is_isolated[is_isolated] = inner_counts == outer_counts
    return np.asarray(is_isolated)
