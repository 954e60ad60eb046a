"""From format 1 to format 2."""

import numpy as np

from .tree import Fields, Node, map_fields


def migrate_tree(tree: Node) -> Node:
    return map_fields(tree, migrate_fields)


def migrate_fields(tag: str, fields: Fields) -> Fields:
    match tag:
        case "noise":
            # Format 1 adds no variance for the spread between the members.
            return fields | {"smoothing": 0.0}
        case "sfr":
            return _make_whitener_triangular(fields)
    return fields


def _make_whitener_triangular(fields: Fields) -> Fields:
    """Factor the whitener as Q L, and remove the rotation Q from SFR's features."""
    # Keep the rows in order, largest first: any other order loses the small ones to rounding.
    rotation, upper = np.linalg.qr(np.flip(fields["whitener"]["tensor"], 3))
    # With a positive diagonal, L equals the factor that loading computes from the inducing points.
    signs = np.sign(upper.diagonal(axis1=2, axis2=3))
    rotation = np.flip(rotation * signs[:, :, None], 3)
    lower = np.flip(upper * signs[..., None], (2, 3))
    return fields | {
        "whitener": {"tensor": lower.copy()},
        "gram": {"tensor": rotation.mT @ fields["gram"]["tensor"] @ rotation},
        "coefficients": {"tensor": rotation.mT @ fields["coefficients"]["tensor"]},
    }
