"""Most of a recording's line repeats an earlier one, so what is equal is held only once."""

from __future__ import annotations

from typing import Any

import msgspec

_CACHE_BYTES = 2**25


class Sharing:
    def __init__(self) -> None:
        self._seen: dict[bytes, Any] = {}
        self._size = 0
        self._encode = msgspec.json.Encoder().encode

    def shared(self, data: dict[str, Any]) -> dict[str, Any]:
        """An equal object, whose parts must not be changed."""
        # Its resource version makes the metadata differ from line to line.
        return {
            key: self._fields(part) if key == "metadata" else self._value(part)
            for key, part in data.items()
        }

    def _fields(self, data: dict[str, Any]) -> dict[str, Any]:
        return {
            key: self._value(part) if isinstance(part, dict | list) else part
            for key, part in data.items()
        }

    def _value(self, value: Any) -> Any:
        text = self._encode(value)
        found = self._seen.get(text)
        if found is None:
            if self._size > _CACHE_BYTES:
                self._seen, self._size = {}, 0
            found = self._seen[text] = self._fields(value) if isinstance(value, dict) else value
            self._size += len(text)
        return found
