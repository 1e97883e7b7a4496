"""Numbers and users' text, as every kind of output words them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sim.objects.meta import HOSTNAME, ZONE
from sim.objects.values.duration import format_duration
from sim.objects.values.quantity import CPU, GPU, PODS, is_bytes
from sim.results.metrics.paths import unit_of
from sim.results.metrics.requirements import Requirement
from sim.results.metrics.units import Unit

NOTHING = "-"


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else format_duration(seconds)


def percent(share: float | None) -> str:
    """Never 0% for something, nor 100% for less than all."""
    if share is None:
        return NOTHING
    if 1e-9 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-9:
        return ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    if 0 < value < 0.001:
        return "<0.001"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def money(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.2f}"


def in_unit(value: float | None, unit: Unit) -> str:
    return {"seconds": duration, "share": percent, "number": number}[unit](value)


def unit_name(resource: str) -> str:
    if is_bytes(resource):
        return "GiB"
    return {CPU: "cores", GPU: "GPUs", PODS: "pods"}.get(resource, "")


def amount(value: float, resource: str) -> str:
    return f"{number(value)} {unit_name(resource)}".rstrip()


def topology(key: str) -> str:
    return {HOSTNAME: "node", ZONE: "zone"}.get(key, key)


def verdict(row: Mapping[str, Any]) -> str:
    """A requirement of a summary, with what was measured."""
    text = row["requirement"]
    if row["value"] is not None:
        text += f", measured {in_unit(row['value'], unit_of(Requirement.parse(text).path))}"
    return f"{text} ({row['note']})" if row["note"] else str(text)
