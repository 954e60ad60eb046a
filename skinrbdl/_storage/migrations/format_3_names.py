"""The tags and field names that differ between formats 3 and 4."""

from .tree import Fields, Node, make_part

#: Old tag to new tag.
_TAGS: dict[str, str] = {
    "classes": "class targets",
    "effect": "target encoding",
    "filled column": "populated column",
    "fourier term": "fourier model",
    "kept table": "buffered table",
    "laplace": "linearized posterior",
    "level effects": "random effects",
    "noise level": "noise tracker",
    "samples": "sampled posterior",
    "sfr": "legacy sfr posterior",
    "varying columns": "varying fields",
    "warm-up": "replay buffer",
}
#: For each old tag, old field name to new field name.
_FIELDS: dict[str, dict[str, str]] = {
    "array features": {"centre": "center"},
    "categorical": {
        "max_deviation": "max_std_margin",
        "few_rows": "shrinkage_rows",
        "n_rows": "n_effective_rows",
    },
    "date": {"offsets": "utc_offsets"},
    "effect": {
        "table": "lookup_table",
        "substitutes": "imputed_levels",
        "marked": "indicator_levels",
    },
    "encoder": {"effects": "target_encodings", "additions": "added_features"},
    "filled column": {"position": "column_index", "column": "parser", "centre": "center"},
    "fourier term": {"variance": "prior_variance"},
    "input distance": {"centre": "center", "limit": "threshold"},
    "kept table": {"declared": "dtype_metadata"},
    "level effects": {"variance": "prior_variance"},
    "new levels": {"position": "column_index", "few": "has_few_levels"},
    "noise": {
        "input_dependent": "is_heteroscedastic",
        "inflation": "ensemble_inflation",
        "noise_df": "n_effective_rows",
        "linear_variance": "variance_limit",
    },
    "noise level": {
        "levels": "grid",
        "overall": "constant_scores",
        "recent": "change_point_scores",
        "current": "current_index",
    },
    "numeric targets": {"flat": "is_1d"},
    "schema": {"columns": "parsers"},
    "table features": {
        "numeric": "numeric_fields",
        "centre": "center",
        "with_missing": "incomplete_fields",
        "indicators": "indicator_codes",
        "constant": "constant_features",
    },
    "user module": {"activations": "activation_elements"},
    "varying columns": {"centre": "center"},
    "warm-up": {"first": "first_target", "seen": "counts", "trained": "counts_at_fit"},
}
_CATEGORY_CONSTANTS: Fields = {"min_casefold_letters": 3}
_SCALING_CONSTANTS: Fields = {"linear_range": 3.0, "max_scaled": 1e12, "relative_tolerance": 1e-6}
#: For each old tag, the new fields that were constants in format 3, with their values.
_CONSTANTS: dict[str, Fields] = {
    "category": _CATEGORY_CONSTANTS,
    "date": {"day_code_origin": -719_156},
    "filled column": _SCALING_CONSTANTS,
    "level effects": {"uninformed_factor": 16.0},
    "ordered category": _CATEGORY_CONSTANTS,
    "sfr": {"function_seed": 0, "n_functions": 32},
    "text": _CATEGORY_CONSTANTS,
    "varying columns": _SCALING_CONSTANTS,
}


def rename_part(tag: str, fields: Fields) -> Node:
    """Rename the tag and the fields of a part, and add the fields that were constants."""
    names = _FIELDS.get(tag, {})
    renamed = {names.get(name, name): value for name, value in fields.items()}
    return make_part(_TAGS.get(tag, tag), **renamed, **_CONSTANTS.get(tag, {}))
