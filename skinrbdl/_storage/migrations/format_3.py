"""From format 3 to format 4, which puts the added variances behind the latent term interface.

Format 3 drew Monte Carlo probes at prediction, from ``np.random.default_rng(0)``. This step draws
the same values once, and stores them.
"""

from typing import Any

import numpy as np

from .format_3_names import rename_part
from .tree import Fields, Node, drop_fields, make_part, map_parts


def migrate_tree(tree: Node) -> Node:
    fitted = map_parts(tree, rename_part)["fields"]
    model = fitted["model"]["fields"]
    stream = make_part(
        "stream state",
        seed=0,
        n_rows=0,
        uncovered_cusum=model.get("uncovered_rows", 0.0),
        noise_tracker=model.get("noise_level"),
    )
    return make_part(
        "fitted",
        encoder=fitted["encoder"],
        model=_migrate_model(model),
        stream=stream,
        replay_buffer=fitted["warm_up"],
    )


def _migrate_model(model: Fields) -> Node:
    terms = []
    direction_sketch = None
    for part in model["gaps"]["tuple"]:
        if part["part"] == "gaps":
            terms.append(_migrate_gaps(part["fields"]))
        else:
            terms.append(_migrate_input_distance(part["fields"]))
            direction_sketch = _draw_direction_sketch(len(part["fields"]["center"]["tensor"]))
    posterior = model["posterior"]
    if posterior["part"] == "legacy sfr posterior":
        terms += _migrate_extension(model.get("extension"))
    return make_part(
        "legacy model",
        posterior=posterior,
        likelihood=_migrate_likelihood(model["likelihood"], posterior["fields"]),
        member_weights=model["member_weights"],
        n_epochs=model["n_epochs"],
        terms={"tuple": terms},
        imputation_inflation=model["imputation_smoothing"],
        direction_sketch=direction_sketch,
    )


def _migrate_gaps(gaps: Fields) -> Node:
    distance = make_part(
        "feature distance",
        features=gaps["features"],
        is_observed=gaps["seen"],
        grid_limit=gaps["reach"],
    )
    tag = {1: "time term", 3: "numeric distance term"}[gaps["power"]]
    return make_part(tag, distance=distance, rate=gaps["rate"])


def _migrate_input_distance(fields: Fields) -> Node:
    distance = make_part("subspace distance", **drop_fields(fields, "rate"), sketch_size=32)
    rate = {"tensor": np.full((1, 1), fields["rate"])}
    return make_part("input distance term", distance=distance, rate=rate)


def _draw_direction_sketch(size: int) -> Node:
    normals = np.random.default_rng(0).standard_normal((32, size))
    return {"tensor": normals.astype(np.float32).astype(np.float64)}


def _migrate_extension(extension: Node | None) -> list[Node]:
    """Return the terms that updates learn. Formats 1 and 2 have no extension, so none is active."""
    fields: dict[str, Any] = extension["fields"] if extension else {}
    levels = make_part("level term", effects=fields.get("levels", {"items": {}}))
    fourier = make_part(
        "fourier term",
        feature_range=fields.get("limits"),
        cusum=fields.get("outside_rows", 0.0),
        mean_model=fields.get("fourier"),
        noise_model=fields.get("log_noise"),
        code_spacing=1e3,
        max_noise_correction=2.0,
        max_log_noise=40.0,
    )
    return [levels, fourier]


def _migrate_likelihood(likelihood: Node, posterior: Fields) -> Node:
    fields = likelihood["fields"]
    if likelihood["part"] == "categorical":
        # The added variance needs as many probes as the posterior's covariance factor has columns.
        factor = posterior.get("directions") or posterior.get("probes")
        n_probes = factor["tensor"].shape[2] if factor else 1
        shape = (len(fields["calibration"]["tensor"]), fields["n_latent"], n_probes)
        probes = np.random.default_rng(0).standard_normal(shape)
        probes /= np.sqrt(np.square(probes).mean(2, keepdims=True))
        return make_part("categorical", **fields, variance_probes={"tensor": probes})
    minimum, center, maximum = fields["head_range"]["tensor"]
    return make_part(
        "legacy transformed t",
        **drop_fields(fields, "head_range"),
        log_variance_center={"tensor": center},
        log_variance_range={"tensor": np.stack([minimum, maximum])},
    )
