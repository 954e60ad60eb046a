"""From format 2 to format 3. Each new field gets the value that keeps predictions unchanged."""

import numpy as np

from .tree import Fields, Node, drop_fields, make_part, map_fields, update_part


def migrate_tree(tree: Node) -> Node:
    return map_fields(tree, _migrate_fields)


def _migrate_fields(tag: str, fields: Fields) -> Fields:
    match tag:
        case "fitted":
            return _move_target_scaling(fields) | {"warm_up": None}
        case "sfr":
            return drop_fields(fields, "whitener") | {"jitter": 1e-11}
        case "mlp":
            return drop_fields(fields, "input_noise", "input_blend")
        case "categorical":
            return _migrate_categorical(fields)
        case "table features":
            return _migrate_table_features(fields)
        case "schema":
            categories = fields["categories"]["items"].items()
            columns = {index: make_part("category", levels=levels) for index, levels in categories}
            return {"columns": {"items": columns}}
        case "embedding":
            return _migrate_embedding(fields)
        case "model":
            return fields | {"gaps": {"tuple": []}, "imputation_smoothing": 0.0}
        case "numeric targets":
            inferred = [None] * len(fields["centre"])
            origins = fields["centre"].tolist()
            return {
                "ranges": inferred,
                "steps": inferred,
                "origins": origins,
                "flat": fields["flat"],
            }
        case "noise":
            return _migrate_noise(fields)
    return fields


def _move_target_scaling(fitted: Fields) -> Fields:
    """Move a regressor's shift and scale from its targets into its likelihood."""
    targets = fitted["encoder"]["fields"]["targets"]
    if targets["part"] != "numeric targets":
        return fitted
    transforms = []
    for center, scale in zip(targets["fields"]["centre"], targets["fields"]["scale"], strict=True):
        # The knots are far enough apart that rounding the second does not change the slope.
        width = max(scale, abs(center))
        transform = make_part(
            "transform",
            latents={"tensor": np.array([0, width / scale])},
            values={"tensor": np.array([center, center + width])},
            low=-np.inf,
            high=np.inf,
            step=0.0,
            origin=0.0,
        )
        transforms.append(transform)
    model = fitted["model"]
    likelihood = update_part(model["fields"]["likelihood"], transforms={"tuple": transforms})
    return fitted | {"model": update_part(model, likelihood=likelihood)}


def _migrate_categorical(fields: Fields) -> Fields:
    class_offsets = [(0, 0), (0, fields["n_latent"]), (0, 0)]
    return drop_fields(fields, "calibration_prior") | {
        "calibration": {"tensor": np.pad(fields["calibration"]["tensor"], class_offsets)},
        "max_deviation": np.inf,
        "few_rows": 0.0,
        "n_rows": np.inf,
    }


def _migrate_table_features(fields: Fields) -> Fields:
    # A pooled column also has an indicator for unknown levels, whose code is -1.
    indicators = {
        column: np.arange(-(column in fields["pooled"]), n_levels)
        for column, n_levels in fields["n_levels"]["items"].items()
    }
    return drop_fields(fields, "guesses", "n_levels", "pooled") | {
        "fill_values": fields["guesses"],
        "linear_range": 3.0,
        "max_scaled": 1e12,
        "constant": np.arange(0),
        "indicators": {"items": indicators},
    }


def _migrate_embedding(fields: Fields) -> Fields:
    """Give each member configuration its own copy of the arrays that format 2 shares."""
    first_features = (fields["slope"]["tensor"][..., 0] != 0).argmax(1)
    starts = list(dict.fromkeys(first_features.tolist()))
    copies = {
        name: {"tensor": np.stack([fields[name]["tensor"]] * len(starts))}
        for name in ("source", "low", "high")
    }
    return fields | copies | {"starts": starts}


def _migrate_noise(fields: Fields) -> Fields:
    """Write the single skewed t as a one-component mixture, with no bias and no ceiling."""
    old = fields["calibration"]["tensor"]
    calibration = np.zeros((len(old), 15, 1, *old.shape[2:]))
    calibration[:, :7, 0] = old
    calibration[:, 9] = np.inf
    calibration[:, 3] = calibration[:, 3].clip(max=12)
    return drop_fields(fields, "calibration_prior", "gaussian", "resolution", "smoothing") | {
        "calibration": {"tensor": calibration},
        "min_df": 1e7 if fields["gaussian"] else 2.5,
        "max_skew": 0.0 if fields["gaussian"] else 0.9,
        "robust_df": 15.0,
        "inflation": fields["smoothing"],
        "noise_inflation": 0.0,
        "min_variance": 1e-10,
        "noise_correlation": None,
        "noise_df": np.inf,
        "linear_variance": np.inf,
    }
