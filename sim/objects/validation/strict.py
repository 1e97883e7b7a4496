"""Decoding that refuses an unknown field, and suggests the known one that it is closest to."""

from __future__ import annotations

from typing import Any, TypeVar

from msgspec.inspect import LiteralType

from sim.objects.decoding import decode, suggestion
from sim.objects.errors import InputError
from sim.objects.validation.walk import Field, field_types, walk

T = TypeVar("T")


def strict(data: Any, into: type[T], where: object = "", field: str = "") -> T:
    """Decode `data` as `decode` does, with the more helpful errors of `check_fields` first."""
    check_fields(data, into, where, field)
    return decode(data, into, where, field)


def check_fields(data: Any, into: type[Any], where: object = "", field: str = "") -> None:
    """Raise InputError for the first unknown field or unsupported choice, and say what is valid."""
    for visited in walk(data, into, lambda struct, mapping: mapping, field):
        if problem := _problem(visited):
            raise InputError(f"{where}: {visited.path}: {problem}".removeprefix(": "))


def _problem(field: Field) -> str:
    declared, value = field.declared, field.value
    if declared is None and field.struct.__struct_config__.forbid_unknown_fields:
        known = field_types(field.struct)
        hint = suggestion(str(field.key), known) or f" (the fields are {', '.join(known)})"
        return f"unknown field{hint}"
    if (
        isinstance(declared, LiteralType)
        and isinstance(value, str)
        and value not in declared.values
    ):
        choices = ", ".join(str(choice) for choice in declared.values if choice != "")
        return f"unsupported value {value[:80]!r} (the choices are {choices})"
    return ""
