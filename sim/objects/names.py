"""Kubernetes' rules for the spelling of names and labels."""

from __future__ import annotations

import re

_SUBDOMAIN = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")
_WORD = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and bool(_SUBDOMAIN.fullmatch(text))


def is_label_value(text: str) -> bool:
    """Return whether the text is valid as a label's value, or as its key without the prefix."""
    return bool(_WORD.fullmatch(text))


def check_label_key(key: str, field: str) -> None:
    prefix, slash, name = key.rpartition("/")
    if not is_label_value(name) or (slash and not is_subdomain(prefix)):
        raise ValueError(f"{field}: {key[:70]!r} is not a label's key, such as example.com/team")
