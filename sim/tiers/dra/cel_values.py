"""Kubernetes' quantities and semantic versions for CEL.

The engine cannot carry Python objects, so each is a list of strings: a tag, then a canonical form.
That makes `==` compare by value, and leaves `<` without an overload, as upstream.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction

from sim.objects.values.quantity import exact_quantity

Tagged = list[str]
_QUANTITY, _SEMVER = "quantity", "semver"
_NUMBER, _NAME = r"(0|[1-9]\d*)", r"(?:0|[1-9]\d*|\d*[A-Za-z-][\w-]*)"
_VERSION = re.compile(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_NAME}(?:\.{_NAME})*))?(?:\+[\w-]+(?:\.[\w-]+)*)?",
    re.ASCII,
)


def amount(value: Fraction) -> Tagged:
    return [_QUANTITY, str(value)]


def quantity(text: str) -> Tagged:
    return amount(exact_quantity(text))


def semver(text: str, normalize: bool = False) -> Tagged:
    """Parse a version. `normalize` also accepts a leading `v`, leading zeros and missing parts."""
    if normalize and (loose := re.fullmatch(r"v?(\d+)(?:\.(\d+)(?:\.(\d+)([-+].*)?)?)?", text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    if not (match := _VERSION.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a full semantic version, such as 1.2.3")
    return [_SEMVER, *match.groups("")]


def parses(parse: Callable[..., Tagged], *arguments: object) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


def number(value: Tagged | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if value[0] != _QUANTITY:
        raise ValueError("no such overload")
    return Fraction(value[1])


def is_integer(value: Tagged) -> bool:
    return number(value).denominator == 1 and abs(number(value)) < 2**63


def as_integer(value: Tagged) -> int:
    if not is_integer(value):
        raise ValueError("cannot convert value to integer")
    return int(number(value))


def version_part(value: Tagged, index: int) -> int:
    if value[0] != _SEMVER:
        raise ValueError("no such overload")
    return int(value[index])


def compare(one: Tagged, other: Tagged) -> int:
    """Compare two quantities or two versions, and return -1, 0 or 1."""
    if one[0] != other[0]:
        raise ValueError("no such overload")
    a, b = _rank(one), _rank(other)
    return int(a > b) - int(a < b)


def _rank(value: Tagged) -> tuple[object, ...]:
    if value[0] == _QUANTITY:
        return (Fraction(value[1]),)
    # A release follows its pre-releases, whose numeric parts come before their named ones.
    parts = [(0, int(p), "") if p.isdecimal() else (1, 0, p) for p in value[4].split(".")]
    return int(value[1]), int(value[2]), int(value[3]), not value[4], parts
