"""Migrations of a stored model's tree. Each module converts one format to the next."""

from . import format_1, format_2, format_3
from .tree import Node

_MIGRATIONS = (format_1.migrate_tree, format_2.migrate_tree, format_3.migrate_tree)
FORMAT_VERSION = 1 + len(_MIGRATIONS)


def migrate_tree(tree: Node, version: int) -> Node:
    """Convert a tree of format ``version`` to the current format, one version at a time.

    Each step sees the whole tree in a single format, so it may move fields between parts.
    """
    for migration in _MIGRATIONS[version - 1 :]:
        tree = migration(tree)
    return tree
