"""Label selectors and node selectors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Literal, Self

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, StrictStruct

NODE_NAME_FIELD = "metadata.name"
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


class Requirement(StrictStruct, frozen=True):
    """One of a selector's `matchExpressions` or `matchFields`."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.operator in ("In", "NotIn") and not self.values:
            raise ValueError(f"values: {self.operator} needs at least one")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            raise ValueError(f"values: {self.operator} takes none")
        if self.operator in ("Gt", "Lt") and len(self.values) != 1:
            raise ValueError(f"values: {self.operator} takes exactly one")

    def accepts(self, value: str | None) -> bool:
        """Return whether a label's value meets the requirement. None stands for an absent label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        bound = self.values[0]
        if value is None or not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
            return False
        return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)


def equalities(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    """Return the requirements that each of these labels be present with its value."""
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


class LabelSelector(StrictStruct, frozen=True, cache_hash=True):
    """A selector of whatever meets all its requirements. An empty one selects everything."""

    match_labels: Labels = NO_LABELS
    match_expressions: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        if any(each.operator in ("Gt", "Lt") for each in self.match_expressions):
            raise ValueError("operator: Gt and Lt select nodes only")

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read what `kubectl get -l` takes, such as `pool=gpu,!spot,zone in (a,b)`."""
        clauses = re.split(r",(?![^(]*\))", text) if text.strip() else []
        return cls(match_expressions=tuple(_clause(clause.strip()) for clause in clauses))

    @property
    def empty(self) -> bool:
        return not (self.match_labels or self.match_expressions)

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return equalities(self.match_labels) + self.match_expressions

    def matches(self, labels: Mapping[str, str]) -> bool:
        if not self.match_labels.items() <= labels.items():
            return False
        expressions = self.match_expressions
        return not expressions or all(each.accepts(labels.get(each.key)) for each in expressions)

    def narrowed(self, more: Iterable[Requirement]) -> Self:
        """Return a copy that also has these requirements."""
        return msgspec.structs.replace(self, match_expressions=(*self.match_expressions, *more))


_WORD = r"[\w./-]"
_CLAUSE = re.compile(
    rf"(!?)\s*({_WORD}+)(?:\s*(==?|!=)\s*({_WORD}*)|\s+(in|notin)\s*\(([\w./,\s-]*)\))?"
)


def _clause(text: str) -> Requirement:
    match = _CLAUSE.fullmatch(text)
    if not match or (match[1] and (match[3] or match[5])):
        raise ValueError(f"{text[:60]!r} is not a selector, such as pool=gpu, !spot or a in (b,c)")
    negated, key, sign, value, word, listed = match.groups()
    if not (sign or word):
        return Requirement(key, "DoesNotExist" if negated else "Exists")
    values = (value,) if sign else tuple(item.strip() for item in listed.split(","))
    return Requirement(key, "NotIn" if sign == "!=" or word == "notin" else "In", values)


class NodeSelectorTerm(StrictStruct, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        if any(field.key != NODE_NAME_FIELD for field in self.match_fields):
            raise ValueError(f"matchFields: the only field is {NODE_NAME_FIELD}")


class NodeSelector(StrictStruct, frozen=True, cache_hash=True):
    """A selector of the nodes that match any of its terms. An empty term matches none."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
