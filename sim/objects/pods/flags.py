"""Reads the flags with which a pod runs a known program."""

from __future__ import annotations

import re
from typing import Any, NamedTuple


class Program(NamedTuple):
    """A program that a tier models: the last part of its image's name, and the flags to read."""

    image: str
    flags: tuple[str, ...]

    def flags_of(self, container: Any) -> dict[str, str] | None:
        """Return the values of `flags` in a raw container, or None if it runs something else.

        A value may be the next argument. A flag with none is `true`.
        """
        image = str(container.get("image")) if isinstance(container, dict) else ""
        if self.image not in image or re.split("[:@]", image.rpartition("/")[2])[0] != self.image:
            return None
        lists = (container.get(field) for field in ("command", "args"))
        words = " ".join(str(w) for each in lists if isinstance(each, list) for w in each).split()
        found = {}
        for word, after in zip(words, [*words[1:], "-"], strict=False):
            name, equals, value = word.removeprefix("--").partition("=")
            if name in self.flags:
                found[name] = value if equals else "true" if after.startswith("-") else after
        return found

    def flags_in(self, pod_spec: dict[str, Any]) -> dict[str, str] | None:
        """Return the flags of the first container that runs the program, if there is one."""
        found = map(self.flags_of, pod_spec.get("containers") or ())
        return next((each for each in found if each is not None), None)
