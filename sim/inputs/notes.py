"""Warnings about the input, collected as text."""

from __future__ import annotations

from collections.abc import Callable

from sim.objects.values.quantity import is_bytes

Warn = Callable[[str, str], None]  # a text, and the place that it is about


class Notes(list[str]):
    def warn(self, text: str, where: str = "") -> None:
        line = f"{where}: {text}" if where else text
        if line not in self:
            self.append(line)


def warn_of_bytes(resource: str, amount: float, where: str, warn: Warn) -> None:
    """So little memory or disk is nearly always a number that lost its unit."""
    if is_bytes(resource) and 0 < amount < 2**20:
        size = f"{amount:.10g}"
        warn(f"{resource} {size} means {size} bytes; give a unit, such as Mi or Gi", where)
