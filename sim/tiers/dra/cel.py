"""Device selectors, compiled and run by a real CEL engine.

The environment follows `cel/compile.go` of `k8s.io/dynamic-resource-allocation`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from sim.tiers.dra import cel_lists as lists
from sim.tiers.dra import cel_values as values

MAX_LENGTH = 10 * 1024  # This is the API server's limit.

# This matches strings and comments, in which brackets do not count.
_TEXT = r"""(?://.*|'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")"""
_LOOKUP = re.compile(rf"{_TEXT}|\bdevice\s*\.\s*(?:attributes|capacity)\s*\[(?!\s*\?)")
_BRACKET = re.compile(rf"{_TEXT}|[\[\]]")
# The engine lets no one add overloads for lists to its own `indexOf` and `lastIndexOf`. So calls
# go to ours, under names of the same length that keep an error's position.
_INDEX_OF = re.compile(rf"{_TEXT}|\.\s*(?:indexOf|lastIndexOf)(?=\s*\()")


def check(expression: str) -> None:
    """Raise ValueError, with the position, for what the API server would refuse."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_LENGTH:,} characters")
    _compiled(expression)


def evaluate(expression: str, device: dict[str, object]) -> bool | str:
    """Run a selector on a device's variables, and return its verdict or the text of its error."""
    result = _compiled(expression).eval(data=device)
    value = result.value()
    if isinstance(value, bool):
        return value
    if result.type().name() != "ERROR":
        return f"CEL result of type {result.type().name().lower()} could not be converted to bool"
    missing = re.search(r'Key not found in map : "?([^"\s]*)', value)
    problem = f"no such key: {missing[1]}" if missing else value
    return f"CEL runtime error: {problem}"


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> Any:
    expression = _INDEX_OF.sub(lambda m: m[0][:-1] + "F" if m[0][0] == "." else m[0], expression)
    try:
        # The text is first compiled as written, so that an error's position is the user's own.
        return_type = _environment().compile(expression).return_type().name()
        compiled = _environment().compile(_with_empty_domains(expression))
    except RuntimeError as error:
        located = re.search(
            r"<input>:(-?\d+):(-?\d+): (.*?)(?: \(in container.*)?$", str(error), re.M
        )
        problem = f"line {located[1]}, column {located[2]}: {located[3]}" if located else str(error)
        raise ValueError(problem.partition("\n")[0].replace("ndexOF", "ndexOf")) from None
    if return_type not in ("BOOL", "DYN"):
        raise ValueError(f"must give true or false, not {return_type.lower()}")
    return compiled


def _with_empty_domains(text: str) -> str:
    """Rewrite `device.attributes[...]` and `device.capacity[...]` with an optional index.

    That makes an unknown domain an empty map, as it is in Kubernetes.
    """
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
    """Build the CEL environment. The engine is imported only once a selector needs it."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    types = cel.Type
    text, boolean, integer, tagged = types.STRING, types.BOOL, types.INT, types.List(types.STRING)
    number, compare = values.number, values.compare
    overloads: dict[str, list[Any]] = {}

    def declare(name: str, parameters: list[Any], result: Any, call: Callable[..., Any]) -> None:
        """Add an overload. A name that begins with a dot is a method of its first parameter."""
        known = overloads.setdefault(name.lstrip("."), [])
        identity = f"kubernetes_{name.lstrip('.')}_{len(known)}"
        known.append(cel.Overload(identity, result, parameters, name[0] == ".", call))

    declare("quantity", [text], tagged, values.quantity)
    declare("isQuantity", [text], boolean, lambda s: values.parses(values.quantity, s))
    for parameters in ([text], [text, boolean]):
        declare("semver", parameters, tagged, values.semver)
        declare("isSemver", parameters, boolean, lambda *a: values.parses(values.semver, *a))
    for name in ("sign", ".sign"):
        declare(name, [tagged], integer, lambda q: int(number(q) > 0) - int(number(q) < 0))
    for other in (tagged, integer):
        declare(".add", [tagged, other], tagged, lambda a, b: values.amount(number(a) + number(b)))
        declare(".sub", [tagged, other], tagged, lambda a, b: values.amount(number(a) - number(b)))
    declare(".compareTo", [tagged, tagged], integer, compare)
    declare(".isGreaterThan", [tagged, tagged], boolean, lambda a, b: compare(a, b) > 0)
    declare(".isLessThan", [tagged, tagged], boolean, lambda a, b: compare(a, b) < 0)
    declare(".isInteger", [tagged], boolean, values.is_integer)
    declare(".asInteger", [tagged], integer, values.as_integer)
    declare(".asApproximateFloat", [tagged], types.DOUBLE, lambda q: float(number(q)))
    declare(".major", [tagged], integer, lambda v: values.version_part(v, 1))
    declare(".minor", [tagged], integer, lambda v: values.version_part(v, 2))
    declare(".patch", [tagged], integer, lambda v: values.version_part(v, 3))
    listed = types.List(types.DYN)
    declare(".isSorted", [listed], boolean, lists.is_sorted)
    declare(".sum", [listed], types.DYN, sum)
    declare(".min", [listed], types.DYN, partial(lists.extreme, min))
    declare(".max", [listed], types.DYN, partial(lists.extreme, max))
    for item in (boolean, integer, types.UINT, types.DOUBLE, text, listed):
        declare(".indexOF", [listed, item], integer, lists.index_of)
        declare(".lastIndexOF", [listed, item], integer, lists.last_index_of)
    for parameters in ([text, text], [text, text, integer]):
        declare(".indexOF", parameters, integer, lists.index_in_text)
        declare(".lastIndexOF", parameters, integer, lists.last_index_in_text)
        declare(".findAll", parameters, types.List(text), lists.find_all)
    declare(".find", [text, text], text, lists.find)
    for test in (lists.contains, lists.equivalent, lists.intersects):
        declare(f"sets.{test.__name__}", [listed, listed], boolean, test)
    return cel.NewEnv(
        variables={
            "device.driver": text,
            "device.allowMultipleAllocations": boolean,
            "device.attributes": types.Map(text, types.Map(text, types.DYN)),
            "device.capacity": types.Map(text, types.Map(text, tagged)),
        },
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )
