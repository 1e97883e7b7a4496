"""The explanation, in words, of why a node's devices do not meet a pod's claims."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sim.tiers.dra.allocator import ClaimToAllocate, consumed_by, selected
from sim.tiers.dra.devices import Device, DeviceUse, Identity, VisiblePool
from sim.tiers.dra.requests import DeviceClaim, RequestOption
from sim.tiers.dra.slices import DeviceClass
from sim.util.text import first_few

_HOLDERS_SHOWN = 4


def explain_refusal(
    visible_pools: Sequence[VisiblePool],
    uses: Mapping[Identity, DeviceUse],
    claims: Sequence[ClaimToAllocate],
    classes: Mapping[str, DeviceClass],
    fits: Callable[[Sequence[ClaimToAllocate]], bool],
) -> Iterator[str]:
    """Name each request or constraint that fails alone, or else say that they fail together."""
    devices = [device for pool in visible_pools for device, reachable in pool.devices if reachable]
    blamed = False
    for key, claim in claims:
        failing = [r for r in claim.requests if not fits([ClaimToAllocate(key, DeviceClaim((r,)))])]
        for name, option in (named for request in failing for named in request.options):
            shortage = _describe_shortage(
                devices, uses, option, key, classes[option.device_class_name]
            )
            yield f"claim {key}, request {name}: {shortage}"
        if failing:
            blamed = True
        elif fits([ClaimToAllocate(key, replace(claim, constraints=()))]):
            for constraint in claim.constraints:
                if not fits([ClaimToAllocate(key, replace(claim, constraints=(constraint,)))]):
                    blamed = True
                    held = _describe_holders(devices, uses)
                    yield f"claim {key}: the free devices cannot meet {constraint}{held}"
    if not blamed:
        held = _describe_holders(devices, uses)
        yield f"each request can be met alone, but not all together{held}"


def _describe_shortage(
    devices: list[Device],
    uses: Mapping[Identity, DeviceUse],
    option: RequestOption,
    key: str,
    device_class: DeviceClass,
) -> str:
    """Say how many devices the option's class and selectors leave, and what rules those out."""
    wants = "needs all" if option.allocation_mode == "All" else f"needs {option.count or 1}"
    matching = [
        d for d in devices if selected(d, replace(option, selectors=()), key, device_class) is True
    ]
    text = f"{wants}; the node has {len(matching)} of class {device_class.name}"
    for number, selector in enumerate(option.selectors):
        passing = [d for d in matching if d.traits.verdict(selector.cel.expression) is True]
        if len(passing) < len(matching):
            expression = " ".join(selector.cel.expression.split())
            text += f"; selector #{number} ({expression}) leaves {len(passing)}"
        matching = passing
    if too_small := sum(consumed_by(option, device) is None for device in matching):
        text += f"; {too_small} lack the capacity"
    if tainted := sum(not all(map(option.tolerates, device.taints)) for device in matching):
        text += f"; {tainted} have a taint that it does not tolerate"
    counters = {(device.pool, key[0]) for device in matching for key, _ in device.consumes}
    competing = [
        d
        for d in devices
        if d in matching or any((d.pool, k[0]) in counters for k, _ in d.consumes)
    ]
    return text + _describe_holders(competing, uses)


def _describe_holders(devices: list[Device], uses: Mapping[Identity, DeviceUse]) -> str:
    held = [uses[device.identity] for device in devices if device.identity in uses]
    holders = {
        name: None
        for use in held
        for claim in use.holders
        for name in claim.reserved_for or [claim.owner or f"claim {claim.key}"]
    }
    return f"; {len(held)} held by {first_few(list(holders), _HOLDERS_SHOWN)}" if held else ""
