"""Keeps one copy of the parts that parsed JSON objects have in common.

Replicas repeat their labels and containers, and most of a recording's line repeats an earlier one.
"""

from __future__ import annotations

from typing import Any

import msgspec

_MAX_REMEMBERED_BYTES = 2**25


class Interner:
    """Replaces JSON values with equal ones that it has seen before.

    The values that it returns are shared, so they must not be changed. With `deep`, it also looks
    inside each mapping that is new to it, which saves more memory and takes more time.
    """

    def __init__(self, deep: bool) -> None:
        self._deep = deep
        self._by_text: dict[bytes, Any] = {}
        self._remembered_bytes = 0
        self._encode = msgspec.json.Encoder().encode

    def intern(self, value: Any) -> Any:
        """Return an equal value that was seen earlier, or else remember and return this one."""
        text = self._encode(value)
        earlier = self._by_text.get(text)
        return self._remember(text, value) if earlier is None else earlier

    def intern_fields(self, mapping: dict[str, Any]) -> None:
        """Intern, in place, each value of the mapping that is a list or a mapping."""
        for key, value in mapping.items():
            if type(value) is dict or type(value) is list:
                # Calling `intern` here would make a large dump load measurably slower.
                text = self._encode(value)
                earlier = self._by_text.get(text)
                mapping[key] = self._remember(text, value) if earlier is None else earlier

    def _remember(self, text: bytes, value: Any) -> Any:
        if self._remembered_bytes > _MAX_REMEMBERED_BYTES:
            self._by_text, self._remembered_bytes = {}, 0
        if self._deep and type(value) is dict:
            self.intern_fields(value)
        self._by_text[text] = value
        self._remembered_bytes += len(text)
        return value
