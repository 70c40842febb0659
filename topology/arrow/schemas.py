"""Lets a schema grow as values show more of it. The null type stands for what is not known yet."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from .types import family_of


def union(old: Any, new: Any) -> Any:
    """Returns `old`, with the fields that only `new` has, and what `new` knows of its nulls."""
    if pa.types.is_null(old):
        return new
    family = family_of(old)
    if old == new or family is not family_of(new):
        return old
    if family is tuple:
        others = {field.name: field for field in new}
        fields = [
            field.with_type(union(field.type, others.pop(field.name, field).type)) for field in old
        ]
        return pa.struct([*fields, *others.values()])
    if family in (list, dict):
        return with_items(old, union(items_of(old), items_of(new)))
    return old


def known_part(kind: Any) -> Any:
    """Returns a type without the parts that are not known yet, or None if nothing is left."""
    family = family_of(kind)
    if family is tuple:
        parts = [(field, known_part(field.type)) for field in kind]
        fields = [field.with_type(part) for field, part in parts if part is not None]
        return pa.struct(fields) if fields else None
    if family in (list, dict):
        item = known_part(items_of(kind))
        return None if item is None else with_items(kind, item)
    return None if pa.types.is_null(kind) else kind


def completed(kind: Any) -> Any:
    """Returns a type that a table can have, for values such as `[]` whose items are not known.

    Those items are taken for text. A struct leaves out the fields that have only been null.
    """
    family = family_of(kind)
    if family is tuple and not kind.num_fields:
        return pa.map_(pa.string(), pa.string())
    if family is tuple:
        fields = [field for field in kind if not pa.types.is_null(field.type)] or kind
        return pa.struct([field.with_type(completed(field.type)) for field in fields])
    if family in (list, dict):
        return with_items(kind, completed(items_of(kind)))
    return pa.string() if pa.types.is_null(kind) else kind


def with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Returns a type in which `change` has replaced each type that holds no other."""
    family = family_of(kind)
    if family is tuple:
        return pa.struct([(field.name, with_leaves(field.type, change)) for field in kind])
    if family is dict:
        return pa.map_(with_leaves(kind.key_type, change), with_leaves(kind.item_type, change))
    return pa.list_(with_leaves(kind.value_type, change)) if family is list else change(kind)


def items_of(kind: Any) -> Any:
    """Returns the type of a list's items, or of a map's values."""
    return kind.item_type if family_of(kind) is dict else kind.value_type


def with_items(kind: Any, items: Any) -> Any:
    if items == items_of(kind):
        return kind
    return pa.map_(kind.key_type, items) if family_of(kind) is dict else pa.list_(items)
