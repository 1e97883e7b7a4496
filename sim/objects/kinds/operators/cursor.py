"""Reads and writes the raw manifest of an operator's object by dotted paths."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.meta import Count, KubeObject


class RawPodSet(NamedTuple):
    """A pod set as it stands in a manifest, with its template not yet decoded."""

    name: str
    template: Any
    field: str
    size: int
    total: int = 0  # This many pods must succeed, if that is more than `size`.
    least: int | None = None
    # Its pods run this much longer than the job's run time. With NEVER they have none of their own.
    overtime: int = 0


class Cursor(NamedTuple):
    """A part of a raw manifest together with its path, which errors name."""

    data: Any
    field: str = ""

    def at(self, path: str) -> Cursor:
        """Follow a path such as `spec.items[0].name`. The data is None if it leads nowhere."""
        data = self.data
        for step in path.replace("[", ".").replace("]", "").split("."):
            if isinstance(data, list) and step.isdecimal():
                data = data[int(step)] if int(step) < len(data) else None
            else:
                data = data.get(step) if isinstance(data, dict) else None
        return Cursor(data, f"{self.field}.{path}".lstrip("."))

    def number(self, path: str, absent: int = 1) -> int:
        """Read the count at a path, or return `absent` if there is none."""
        child = self.at(path)
        return absent if child.data is None else decode(child.data, Count, "", child.field)

    def mapping(self, path: str) -> dict[str, Any]:
        """Read the mapping at a path, which is empty if there is none."""
        child = self.at(path)
        return decode(child.data or {}, dict[str, Any], "", child.field)

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of these fields that are set."""
        return {name: value for name in names if (value := self.at(name).data) is not None}

    def items(self, path: str) -> list[Cursor]:
        """Return a cursor for each item of the list at a path."""
        values = decode(self.at(path).data or [], list[Any], "", self.at(path).field)
        return [self.at(f"{path}[{i}]") for i in range(len(values))]

    def pod_set(self, name: Any, path: str, size: int, total: int = 0) -> RawPodSet:
        """Return the pod set whose template is at a path."""
        template = self.at(path)
        if not isinstance(template.data, dict):
            raise InputError(f"{template.field}: expected a pod template")
        return RawPodSet(str(name).lower(), template.data, template.field, size, total)


class OperatorObject(KubeObject, frozen=True):
    """An object of an operator's kind, with its spec and status left raw."""

    namespaced: ClassVar[bool] = True

    spec: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it
    status: dict[str, Any] = {}  # noqa: RUF012

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def root(self) -> Cursor:
        """A cursor at the top of the object, from which its spec and status can be reached."""
        return Cursor({"spec": self.spec, "status": self.status})


def with_value(data: Any, path: str, value: Any) -> Any:
    """Return a copy of the data that has the value at a path. Missing mappings are made."""
    step, _, rest = path.replace("[", ".").replace("]", "").partition(".")
    inner = with_value(Cursor(data).at(step).data, rest, value) if rest else value
    if isinstance(data, list) and step.isdecimal():
        return [inner if i == int(step) else item for i, item in enumerate(data)]
    return (data if isinstance(data, dict) else {}) | {step: inner}


def with_changes(actual: Any, before: Any, after: Any) -> Any:
    """Make the changes that lead from `before` to `after` in `actual`, and keep the rest of it.

    The items of a list are matched by name if all have one, as containers do.
    """
    if before == after:
        return actual
    parts = (actual, before or type(after)(), after)
    if all(isinstance(part, dict) for part in parts):
        old = parts[1]
        kept = {key: value for key, value in actual.items() if key in after or key not in old}
        changed = [key for key in after if old.get(key) != after[key]]
        return kept | {k: with_changes(actual.get(k), old.get(k), after[k]) for k in changed}
    if all(isinstance(part, list) and all(map(_has_name, part)) for part in parts):
        by_name = ({item["name"]: item for item in part} for part in parts)
        return list(with_changes(*by_name).values())
    return after


def _has_name(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("name"), str)
