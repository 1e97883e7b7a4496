"""Words single numbers and names, in the same way for every kind of output."""

from __future__ import annotations

from sim.objects.meta import HOSTNAME, ZONE
from sim.objects.values.duration import format_duration
from sim.objects.values.quantity import CPU, GPU, PODS, is_bytes
from sim.results.metrics.paths import unit_of
from sim.results.metrics.requirements import Requirement, VerdictRow
from sim.results.units import Unit

NOTHING = "-"  # This is shown for a statistic of nothing.


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else format_duration(seconds)


def percent(share: float | None) -> str:
    """Word a share, but never as 0% if it is something, nor as 100% if it is less than all."""
    if share is None:
        return NOTHING
    if 1e-9 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-9:
        return ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def number(value: float | None) -> str:
    """Word a number with three significant digits, or as a whole number from 100 up."""
    if value is None:
        return NOTHING
    if 0 < value < 0.001:
        return "<0.001"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def money(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.2f}"


def in_unit(value: float | None, unit: Unit) -> str:
    """Word a metric's value as its unit asks."""
    return {"seconds": duration, "share": percent, "number": number}[unit](value)


def unit_name(resource: str) -> str:
    """Name the unit in which a resource is shown, or return no text if it has none."""
    if is_bytes(resource):
        return "GiB"
    return {CPU: "cores", GPU: "GPUs", PODS: "pods"}.get(resource, "")


def amount(value: float, resource: str) -> str:
    """Word an amount of a resource with its unit, as in `12 cores`."""
    return f"{number(value)} {unit_name(resource)}".rstrip()


def topology(key: str) -> str:
    """Shorten the topology keys of nodes and zones to those words."""
    return {HOSTNAME: "node", ZONE: "zone"}.get(key, key)


def verdict(row: VerdictRow) -> str:
    """Word a requirement of a summary, with what was measured and any note."""
    text = row["requirement"]
    if row["value"] is not None:
        text += f", measured {in_unit(row['value'], unit_of(Requirement.parse(text).path))}"
    return f"{text} ({row['note']})" if row["note"] else text
