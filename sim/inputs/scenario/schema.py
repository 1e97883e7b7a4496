"""Builds a JSON Schema of scenarios for editors, from the types that decode them.

msgspec's own generator cannot write these types' defaults, and knows no variant, in which every
field may be absent or null.
"""

from __future__ import annotations

from typing import Any

from msgspec import inspect

from sim.inputs.scenario.distributions import DistributionSpec
from sim.inputs.scenario.fields import (
    ArrivalSpec,
    PoolSpec,
    Scenario,
    SpreadSpec,
    TrafficSpec,
    WorkloadSpec,
)
from sim.objects.settings import Settings

Schema = dict[str, Any]

_Distributed = str | float | tuple[str | float, ...] | DistributionSpec
_Traffic = str | float | TrafficSpec
# These fields are decoded late, so their declared types do not say what they may hold.
_ACTUAL_TYPES: dict[tuple[type, str], Any] = {
    (Scenario, "pools"): dict[str, PoolSpec],
    (Scenario, "workloads"): dict[str, WorkloadSpec],
    (Scenario, "queues"): dict[str, dict[str, str | float]],
    (Scenario, "requestsFromUse"): str | dict[str, str],
    (Scenario, "settings"): Settings,
    (Scenario, "traffic"): _Traffic | tuple[_Traffic, ...],
    (Scenario, "variants"): dict[str, str | Scenario],
    (WorkloadSpec, "arrivals"): str | ArrivalSpec,
    (WorkloadSpec, "runTime"): _Distributed,
    (WorkloadSpec, "pods"): _Distributed,
    (WorkloadSpec, "requests"): dict[str, _Distributed],
    (WorkloadSpec, "devices"): dict[str, _Distributed],
    (WorkloadSpec, "spread"): str | SpreadSpec | tuple[str | SpreadSpec, ...],
}
_SCALAR: Schema = {"type": ["string", "number"]}
_PLAIN: dict[type, str] = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.StrType: "string",
}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def scenario_schema() -> Schema:
    """Return the schema that `schedsim schema` prints."""
    definitions: dict[str, Schema] = {}
    root = _schema(inspect.type_info(Scenario), definitions)
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": "schedsim scenario", **root, "$defs": definitions}


def _schema(info: inspect.Type, definitions: dict[str, Schema]) -> Schema:
    """Return the schema of a type, and add the structs that it refers to to `definitions`."""
    match info:
        case inspect.StructType():
            if (name := info.cls.__name__) not in definitions:
                definitions[name] = {"type": "object", "additionalProperties": False}
                definitions[name]["properties"] = dict(
                    _field(info, field, definitions) for field in info.fields
                )
            return {"$ref": f"#/$defs/{name}"}
        case inspect.UnionType():
            return {"anyOf": [_schema(member, definitions) for member in info.types]}
        case inspect.DictType():
            return {
                "type": "object",
                "additionalProperties": _or_null(info.value_type, definitions),
            }
        case inspect.VarTupleType():
            return {"type": "array", "items": _schema(info.item_type, definitions)}
        case inspect.LiteralType():
            return {"enum": list(info.values)}
        case inspect.CustomType():  # This is labels, resources, or a short value such as `30/h`.
            return {"type": "object"} if issubclass(info.cls, dict) else _SCALAR
        case inspect.AnyType():
            return {}
    bounds = {word: getattr(info, name, None) for name, word in _BOUNDS.items()}
    return {"type": _PLAIN[type(info)]} | {k: v for k, v in bounds.items() if v is not None}


def _field(
    owner: inspect.StructType, field: inspect.Field, definitions: dict[str, Schema]
) -> tuple[str, Schema]:
    actual = _ACTUAL_TYPES.get((owner.cls, field.encode_name))
    return field.encode_name, _or_null(
        inspect.type_info(actual) if actual else field.type, definitions
    )


def _or_null(info: inspect.Type, definitions: dict[str, Schema]) -> Schema:
    return {"anyOf": [_schema(info, definitions), {"type": "null"}]}
