"""Collects warnings about the input, as lines of text."""

from __future__ import annotations

from collections.abc import Callable

from sim.objects.values.quantity import is_bytes

# It takes a warning's text, and then the place in the input that the warning is about.
Warn = Callable[[str, str], None]


class InputWarnings(list[str]):
    """A list of warnings, in which `warn` puts each line only once."""

    def warn(self, text: str, where: str = "") -> None:
        line = type(text)(f"{where}: {text}") if where else text  # The type is part of a warning.
        if line not in self:
            self.append(line)


def warn_of_bytes(resource: str, amount: float, where: str, warn: Warn) -> None:
    """Warn of less than 1Mi of memory or disk, which is nearly always a number without its unit."""
    if is_bytes(resource) and 0 < amount < 2**20:
        size = f"{amount:.10g}"
        warn(f"{resource} {size} means {size} bytes; give a unit, such as Mi or Gi", where)
