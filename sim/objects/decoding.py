"""Decoding of raw documents into typed values, with errors that name the file and the field."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import msgspec

from sim.objects.errors import InputError
from sim.util.reuse import reused

T = TypeVar("T")
V = TypeVar("V")


class LenientStruct(msgspec.Struct, frozen=True, rename="camel"):
    """A Kubernetes structure of which scheduling reads only some fields."""


class StrictStruct(LenientStruct, frozen=True, forbid_unknown_fields=True):
    """A structure that is read whole, so that an unknown field is a misspelling."""


class FrozenMap(dict[str, V]):
    """A mapping that nobody changes once it is made, so that it can be part of a cache key."""

    __slots__ = ("_hash",)

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash: int = hash(frozenset(self.items()))
            return self._hash

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, V]]]:
        return type(self), (dict(self),)  # Another process hashes text differently.


class Labels(FrozenMap[str]):
    """An object's labels or annotations, or any other mapping from text to text."""

    __slots__ = ()

    @classmethod
    def parse(cls, value: Any) -> Self:
        if not isinstance(value, dict):
            raise ValueError("expected a mapping")
        for key, text in value.items():
            if type(text) is not str or type(key) is not str:
                return cls({str(key): _label_value(key, text) for key, text in value.items()})
        return cls(value)


def _label_value(key: object, value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"the value of {key} must be text: put it in quotes")
    return str(value or "")


NO_LABELS = Labels()


class Document(msgspec.Struct, gc=False):
    """A raw manifest, and the file that it came from."""

    data: dict[str, Any]
    source: str
    # These two come from the data. They are kept, because every pass over documents reads them.
    kind: str = ""
    group: str = ""

    def __post_init__(self) -> None:
        self.kind, version = str(self.data.get("kind", "")), self.data.get("apiVersion", "")
        self.group = "" if version == "v1" else str(version).rpartition("/")[0]

    def __str__(self) -> str:
        meta = self.data.get("metadata")
        if not isinstance(meta, dict):
            meta = {}
        name = meta.get("name") or meta.get("generateName") or ""
        if name and meta.get("namespace"):
            name = f"{meta['namespace']}/{name}"
        return f"{self.source}: {self.kind} {name}".rstrip(": ")


def convert(data: Any, into: type[T]) -> T:
    """Convert plain data to a type. A type with a `parse` class method reads its own values."""
    try:
        return msgspec.convert(data, into, dec_hook=_parse)
    except msgspec.ValidationError:
        # To Kubernetes a null is an absent field. Nulls are rare, so only now look for them.
        return msgspec.convert(_without_nulls(data), into, dec_hook=_parse)


def decode(data: Any, into: type[T], where: object, field: str = "") -> T:
    """Convert plain data to a type, or raise InputError.

    The message starts with `where`. `field` is the path at which the data stands in its
    document.
    """
    try:
        return convert(data, into)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).rpartition(" - at `$")
        problem, path = (problem, path.rstrip("`")) if problem else (path, "")
        place = (field + path).lstrip(".")
        raise InputError(": ".join(filter(None, [str(where), place, _reword(problem)]))) from None
    except RecursionError:
        raise InputError(f"{where}: nested too deeply") from None


@reused
def decode_document(document: Document, into: type[T]) -> T:
    """Convert a whole document to a type, or raise InputError."""
    return decode(document.data, into, document)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return ` (did you mean ...?)` if `word` is close to a known one, and otherwise no text."""
    close = difflib.get_close_matches(word, sorted(known), n=1, cutoff=0.75)
    return f" (did you mean {close[0]}?)" if close else ""


def _parse(into: Any, value: Any) -> Any:
    return value if isinstance(value, into) else into.parse(value)


def _without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    if isinstance(data, list):
        return [_without_nulls(item) for item in data if item is not None]
    return data


_PLAIN_WORDS = {
    "Object contains unknown field": "unknown field",
    "Object missing required field": "missing field",
    "Invalid enum value": "unsupported value",
    "Expected": "expected",
    "`object`": "a mapping",
    "`array`": "a list",
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
}


def _reword(problem: str) -> str:
    problem = re.sub(r" \| null`", "`", problem)
    for jargon, plain in _PLAIN_WORDS.items():
        problem = problem.replace(jargon, plain)
    return problem
