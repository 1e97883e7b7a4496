"""Parses YAML as kubectl does.

Values are built from libyaml's events in a loop. PyYAML's own composer recurses in C, where deep
nesting kills the process, and it cannot count what aliases expand to.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from sim.engine.limits import MAX_ALIASED_VALUES, MAX_DEPTH
from sim.inputs.input_warnings import Warn
from sim.objects.errors import InputError

_WORDS = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_HELM_VALUE = re.compile(r"\{\{-?\s*(\$?\.(Values|Release|Chart)\b|include |template )")
_HELM_LINE = re.compile(r"^[^\n#\"']*\{\{", re.MULTILINE)
_UNRENDERED = "this is an unrendered template: give the output of `helm template` instead"
_STANDARD_TAG = "tag:yaml.org,2002:"
_NO_KEY: Any = object()


def parse_yaml(text: str, source: str, warn: Warn) -> list[Any]:
    """Return the value of each document in the text, leaving out the empty documents."""
    try:
        return _ValueBuilder(source, warn).build(yaml.CBaseLoader(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        # A newer libyaml has a depth limit of its own, and gives that error no type or code.
        if "nesting depth" in str(error.problem):
            raise too_deep(f"{source}: line {line + 1}") from None
        if _HELM_LINE.search("\n".join(text.split("\n", line + 1)[max(0, line - 1) : line + 1])):
            raise InputError(f"{source}: line {line + 1}: {_UNRENDERED}") from None
        # The error's own text would quote the line, which may hold a secret.
        raise InputError(f"{source}: line {line + 1}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(f"{source}: not valid YAML: it holds control characters") from None


def check_depth(data: Any, source: str) -> None:
    """Raise InputError if the data is nested more deeply than the limit."""
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for value in level
            if isinstance(value, dict | list)
            for child in (value.values() if isinstance(value, dict) else value)
        ]
        if not level:
            return
    raise too_deep(source)


def too_deep(where: str) -> InputError:
    """Make the error for data that is nested beyond the limit."""
    return InputError(f"{where}: nested more deeply than the limit of {MAX_DEPTH} levels")


@lru_cache(maxsize=4096)
def _plain_scalar(text: str) -> Any:
    """Read an unquoted scalar as a boolean, a null, a number or else text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > 64:
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        return int(digits, 8 if match[1][0] == "0" and match[1].isdigit() else 0)
    if _FLOAT.fullmatch(digits):
        # kubectl goes through JSON, where a whole number has no other spelling.
        number = float(digits)
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _starts_another_object(key: str, document: dict[str, Any]) -> bool:
    """Tell whether a top-level key begins an object that follows a whole one without `---`.

    Appending one output of `kubectl get -o yaml` to another gives such a file.
    """
    whole = "kind" in document and ("metadata" in document or "items" in document)
    return whole and key in document and key in ("apiVersion", "kind", next(iter(document)))


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or list whose end the parser has not reached yet."""

    value: Any
    anchor: str | None = None
    values_before: int = 0
    key: Any = _NO_KEY  # This key has been read, and waits for its value.
    merged: tuple[dict[str, Any], ...] = ()  # These mappings were given with the key `<<`.

    @property
    def wants_key(self) -> bool:
        return self.key is _NO_KEY and type(self.value) is dict


class _ValueBuilder:
    """Builds plain values from a parser's events, and counts how many the aliases expand to."""

    def __init__(self, source: str, warn: Warn) -> None:
        self._source, self._warn = source, warn
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._value_count = self._aliased_count = 0

    def build(self, parser: Any) -> list[Any]:
        stack = [_OpenCollection([])]
        while (event := parser.get_event()) is not None:
            kind, top = type(event), stack[-1]
            if kind is yaml.ScalarEvent:
                value = event.value if top.wants_key else self._scalar(event)
                if len(stack) == 2 and top.wants_key and _starts_another_object(value, top.value):
                    stack[0].value.append(self._close(top))
                    top = stack[1] = _OpenCollection({})
                size = 1 + len(event.value) // 64
                self._value_count += size
                if event.anchor:
                    self._anchors[event.anchor] = value, size
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._open(stack, event)
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value = self._close(stack.pop())
                top = stack[-1]
            elif kind is yaml.AliasEvent:
                value = self._alias(event)
            else:
                continue
            self._put(top, value, event)
        documents = [document for document in stack[0].value if document is not None]
        if self._aliased_count:
            # An alias can nest values more deeply than the text does.
            for document in documents:
                check_depth(document, self._source)
        return documents

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag not in (None, "!"):
            tag = event.tag.removeprefix(_STANDARD_TAG)
            if tag in ("int", "float", "bool", "null"):
                return _plain_scalar(text)
            if tag not in ("str", "binary", "timestamp"):
                raise self._error(event, "YAML tags are not supported")
        elif not event.style:
            if "{{" in text and _HELM_VALUE.search(text):
                raise self._error(event, _UNRENDERED)
            return _plain_scalar(text)
        return text

    def _open(self, stack: list[_OpenCollection], event: Any) -> None:
        mapping = type(event) is yaml.MappingStartEvent
        if len(stack) > MAX_DEPTH:
            raise too_deep(self._place(event))
        if stack[-1].wants_key:
            raise self._error(event, _UNRENDERED if mapping else "a key must be text")
        if event.tag not in (None, "!", f"{_STANDARD_TAG}map", f"{_STANDARD_TAG}seq"):
            raise self._error(event, "YAML tags are not supported")
        stack.append(_OpenCollection({} if mapping else [], event.anchor, self._value_count))
        self._value_count += 1

    def _close(self, done: _OpenCollection) -> Any:
        for defaults in done.merged:
            for key, value in defaults.items():
                done.value.setdefault(key, value)
        if done.anchor:
            self._anchors[done.anchor] = done.value, self._value_count - done.values_before
        return done.value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, "an alias has no anchor; quote text that starts with *")
        value, size = self._anchors[event.anchor]
        self._value_count += size
        self._aliased_count += size
        if self._aliased_count > MAX_ALIASED_VALUES:
            problem = f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values"
            raise self._error(event, problem)
        return value

    def _put(self, into: _OpenCollection, value: Any, event: Any) -> None:
        """Add a finished value to its collection, as an item, a key or a key's value."""
        if type(into.value) is list:
            into.value.append(value)
        elif into.key is _NO_KEY:
            if not isinstance(value, str):
                raise self._error(event, "a key must be text")
            if value in into.value:
                self._warn(f"{value[:60]} is given twice; the later counts", self._place(event))
            into.key = value
        elif into.key == "<<":
            parts = value if isinstance(value, list) else [value]
            if not all(isinstance(part, dict) for part in parts):
                raise self._error(event, "<< merges only mappings")
            into.merged, into.key = (*into.merged, *parts), _NO_KEY
        else:
            into.value[into.key], into.key = value, _NO_KEY

    def _place(self, event: Any) -> str:
        return f"{self._source}: line {event.start_mark.line + 1}"

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._place(event)}: {problem}")
