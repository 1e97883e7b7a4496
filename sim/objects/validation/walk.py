"""The walk over a raw document and its type side by side, which the checks of field names share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct, inspect

# This chooses the keys of a mapping that are visited, and their order, given the mapping's type.
ChooseKeys = Callable[[type[Struct], dict[str, Any]], Iterable[str]]


class Field(NamedTuple):
    """One key of a mapping in a raw document."""

    struct: type[Struct]  # The mapping is decoded into this.
    parent: str  # This is the mapping's path, such as `spec.taints[0]`.
    key: str
    value: Any
    declared: inspect.Type | None  # The type is None if the struct has no such field.

    @property
    def path(self) -> str:
        return f"{self.parent}.{self.key}".lstrip(".")


def walk(data: Any, into: type[Any], choose_keys: ChooseKeys, path: str = "") -> Iterator[Field]:
    """Yield the fields of `data`, depth first, through the structs, unions and tuples of `into`."""
    return _walk(data, _type_info(into), choose_keys, path)


def _walk(data: Any, info: inspect.Type, choose_keys: ChooseKeys, path: str) -> Iterator[Field]:
    if isinstance(info, inspect.StructType) and isinstance(data, dict):
        types = field_types(info.cls)
        for key in choose_keys(info.cls, data):
            field = Field(info.cls, path, key, data[key], types.get(key))
            yield field
            if field.declared and isinstance(field.value, dict | list):
                yield from _walk(field.value, field.declared, choose_keys, field.path)
    elif isinstance(info, inspect.UnionType):
        for alternative in info.types:
            yield from _walk(data, alternative, choose_keys, path)
    elif isinstance(info, inspect.VarTupleType) and isinstance(data, list):
        for index, item in enumerate(data):
            yield from _walk(item, info.item_type, choose_keys, f"{path}[{index}]")


@cache
def field_types(struct: type[Struct]) -> dict[str, inspect.Type]:
    """Return the types of a struct's fields, by the names that documents give them."""
    info = _type_info(struct)
    assert isinstance(info, inspect.StructType)
    return {field.encode_name: field.type for field in info.fields}


def structs_in(info: inspect.Type) -> Iterator[inspect.StructType]:
    """Yield the structs that a field of this type can hold, alone or in a list."""
    if isinstance(info, inspect.StructType):
        yield info
    elif isinstance(info, inspect.UnionType):
        for alternative in info.types:
            yield from structs_in(alternative)
    elif isinstance(info, inspect.VarTupleType):
        yield from structs_in(info.item_type)


_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)
