"""A JSON Schema of scenarios, for editors. It is made from the types that read them.

msgspec's own generator cannot write these types' defaults, and knows no variant, in which every
field may be absent or null.
"""

from __future__ import annotations

from typing import Any

from msgspec import inspect

from sim.inputs.scenario.distributions import DistributionSpec
from sim.inputs.scenario.fields import ArrivalSpec, PoolSpec, Scenario, SpreadSpec, WorkloadSpec
from sim.objects.settings import Settings

Schema = dict[str, Any]

_Drawn = str | float | tuple[str | float, ...] | DistributionSpec
# These fields stay raw at first, so their declared types do not tell.
_RAW: dict[tuple[type, str], Any] = {
    (Scenario, "pools"): dict[str, PoolSpec],
    (Scenario, "workloads"): dict[str, WorkloadSpec],
    (Scenario, "settings"): Settings,
    (Scenario, "variants"): dict[str, str | Scenario],
    (WorkloadSpec, "arrivals"): str | ArrivalSpec,
    (WorkloadSpec, "runTime"): _Drawn,
    (WorkloadSpec, "pods"): _Drawn,
    (WorkloadSpec, "requests"): dict[str, _Drawn],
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
    parts: dict[str, Schema] = {}
    root = _schema(inspect.type_info(Scenario), parts)
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": "schedsim scenario", **root, "$defs": parts}


def _schema(info: inspect.Type, parts: dict[str, Schema]) -> Schema:
    match info:
        case inspect.StructType():
            if (name := info.cls.__name__) not in parts:
                parts[name] = {"type": "object", "additionalProperties": False}
                parts[name]["properties"] = dict(_field(info, each, parts) for each in info.fields)
            return {"$ref": f"#/$defs/{name}"}
        case inspect.UnionType():
            return {"anyOf": [_schema(each, parts) for each in info.types]}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _or_null(info.value_type, parts)}
        case inspect.VarTupleType():
            return {"type": "array", "items": _schema(info.item_type, parts)}
        case inspect.LiteralType():
            return {"enum": list(info.values)}
        case inspect.CustomType():  # a short value such as `30/h`, or labels or resources
            return {"type": "object"} if issubclass(info.cls, dict) else _SCALAR
        case inspect.AnyType():
            return {}
    bounds = {word: getattr(info, name, None) for name, word in _BOUNDS.items()}
    return {"type": _PLAIN[type(info)]} | {k: v for k, v in bounds.items() if v is not None}


def _field(
    owner: inspect.StructType, field: inspect.Field, parts: dict[str, Schema]
) -> tuple[str, Schema]:
    raw = _RAW.get((owner.cls, field.encode_name))
    return field.encode_name, _or_null(inspect.type_info(raw) if raw else field.type, parts)


def _or_null(info: inspect.Type, parts: dict[str, Schema]) -> Schema:
    return {"anyOf": [_schema(info, parts), {"type": "null"}]}
