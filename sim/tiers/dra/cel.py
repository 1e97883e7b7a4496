"""Device selectors, compiled and run by a real CEL engine."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from sim.tiers.dra import cel_values as values

MAX_LENGTH = 10 * 1024  # the API server's limit

# Strings and comments.
_TEXT = r"""(?://.*|'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")"""
_LOOKUP = re.compile(rf"{_TEXT}|\bdevice\s*\.\s*(?:attributes|capacity)\s*\[(?!\s*\?)")
_BRACKET = re.compile(rf"{_TEXT}|[\[\]]")


def check(expression: str) -> None:
    """Raise ValueError, with the position, for what the API server would refuse."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_LENGTH:,} characters")
    _compiled(expression)


def evaluate(expression: str, device: dict[str, Any]) -> bool | str:
    """The verdict, or the text of the error."""
    result = _compiled(expression).eval(data=device)
    value = result.value()
    if isinstance(value, bool):
        return value
    if result.type().name() != "ERROR":
        return f"CEL result of type {result.type().name().lower()} could not be converted to bool"
    missing = re.search(r'Key not found in map : "?([^"\s]*)', value)
    return f"CEL runtime error: {f'no such key: {missing[1]}' if missing else value}"


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> Any:
    try:
        # As written first, so that a position is the user's own.
        kind = _environment().compile(expression).return_type().name()
        compiled = _environment().compile(_with_empty_domains(expression))
    except RuntimeError as error:
        found = re.search(
            r"<input>:(-?\d+):(-?\d+): (.*?)(?: \(in container.*)?$", str(error), re.M
        )
        problem = f"line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
        raise ValueError(problem.partition("\n")[0]) from None
    if kind not in ("BOOL", "DYN"):
        raise ValueError(f"must give true or false, not {kind.lower()}")
    return compiled


def _with_empty_domains(text: str) -> str:
    """An unknown domain is an empty map, which here takes an optional index."""
    for lookup in reversed([m for m in _LOOKUP.finditer(text) if m[0].endswith("[")]):
        depth, start = 1, lookup.end()
        for bracket in _BRACKET.finditer(text, start):
            depth += (bracket[0] == "[") - (bracket[0] == "]")
            if not depth:
                end = bracket.end()
                text = f"{text[:start]}?{text[start:end]}.orValue({{}}){text[end:]}"
                break
    return text


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kinds = cel.Type
    text, truth, whole, tagged = kinds.STRING, kinds.BOOL, kinds.INT, kinds.List(kinds.STRING)
    number, compare = values.number, values.compare
    overloads: dict[str, list[Any]] = {}

    def declare(name: str, parameters: list[Any], result: Any, call: Callable[..., Any]) -> None:
        """A name that begins with a dot is a method of its first parameter."""
        known = overloads.setdefault(name.lstrip("."), [])
        identity = f"kubernetes_{name.lstrip('.')}_{len(known)}"
        known.append(cel.Overload(identity, result, parameters, name[0] == ".", call))

    declare("quantity", [text], tagged, values.quantity)
    declare("isQuantity", [text], truth, lambda s: values.parses(values.quantity, s))
    for parameters in ([text], [text, truth]):
        declare("semver", parameters, tagged, values.semver)
        declare("isSemver", parameters, truth, lambda *a: values.parses(values.semver, *a))
    for name in ("sign", ".sign"):
        declare(name, [tagged], whole, lambda q: int(number(q) > 0) - int(number(q) < 0))
    for other in (tagged, whole):
        declare(".add", [tagged, other], tagged, lambda a, b: values.amount(number(a) + number(b)))
        declare(".sub", [tagged, other], tagged, lambda a, b: values.amount(number(a) - number(b)))
    declare(".compareTo", [tagged, tagged], whole, compare)
    declare(".isGreaterThan", [tagged, tagged], truth, lambda a, b: compare(a, b) > 0)
    declare(".isLessThan", [tagged, tagged], truth, lambda a, b: compare(a, b) < 0)
    declare(".isInteger", [tagged], truth, values.is_integer)
    declare(".asInteger", [tagged], whole, values.as_integer)
    declare(".asApproximateFloat", [tagged], kinds.DOUBLE, lambda q: float(number(q)))
    declare(".major", [tagged], whole, lambda v: values.version_part(v, 1))
    declare(".minor", [tagged], whole, lambda v: values.version_part(v, 2))
    declare(".patch", [tagged], whole, lambda v: values.version_part(v, 3))
    return cel.NewEnv(
        variables={
            "device.driver": text,
            "device.allowMultipleAllocations": truth,
            "device.attributes": kinds.Map(text, kinds.Map(text, kinds.DYN)),
            "device.capacity": kinds.Map(text, kinds.Map(text, tagged)),
        },
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )
