"""Functions that build and rewrite the nodes of a stored tree. None modifies its input."""

from collections.abc import Callable
from typing import Any

#: A part, ``{"part": tag, "fields": {...}}``, or another container of ``serialization.py``.
Node = dict[str, Any]
Fields = dict[str, Any]


def map_parts(node: Any, rewrite: Callable[[str, Fields], Node]) -> Any:
    """Replace every part by ``rewrite(tag, fields)``, parents before their children."""
    match node:
        case {"part": tag, "fields": fields}:
            part = rewrite(tag, fields)
            children = {name: map_parts(child, rewrite) for name, child in part["fields"].items()}
            return make_part(part["part"], **children)
        case {"tuple": items}:
            return {"tuple": [map_parts(item, rewrite) for item in items]}
        case {"items": items}:
            return {"items": {key: map_parts(item, rewrite) for key, item in items.items()}}
    return node


def map_fields(node: Node, rewrite: Callable[[str, Fields], Fields]) -> Node:
    """Replace the fields of every part by ``rewrite(tag, fields)``, and keep its tag."""
    result: Node = map_parts(node, lambda tag, fields: make_part(tag, **rewrite(tag, fields)))
    return result


def make_part(tag: str, /, **fields: Any) -> Node:
    return {"part": tag, "fields": fields}


def update_part(part: Node, /, **fields: Any) -> Node:
    return make_part(part["part"], **part["fields"] | fields)


def drop_fields(fields: Fields, *names: str) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}
