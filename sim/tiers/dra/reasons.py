"""Why a node's devices do not meet a pod's claims, in words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sim.tiers.dra.allocator import Wanted, selected, taken_by
from sim.tiers.dra.devices import Device, Identity, Offer, Use
from sim.tiers.dra.requests import DeviceClaim, Option
from sim.tiers.dra.slices import DeviceClass

_HOLDERS_SHOWN = 4


def why_not(
    offers: Sequence[Offer],
    uses: Mapping[Identity, Use],
    claims: Sequence[Wanted],
    classes: Mapping[str, DeviceClass],
    fits: Callable[[Sequence[Wanted]], bool],
) -> Iterator[str]:
    """Blame a single request if one fails alone, then a constraint, and last all together."""
    devices = [device for offer in offers for device, reachable in offer.devices if reachable]
    blamed = False
    for key, claim in claims:
        failing = [r for r in claim.requests if not fits([Wanted(key, DeviceClaim((r,)))])]
        for name, option in (each for request in failing for each in request.options):
            shortage = _shortage(devices, uses, option, key, classes[option.device_class_name])
            yield f"claim {key}, request {name}: {shortage}"
        blamed |= bool(failing)
        if not failing and fits([Wanted(key, replace(claim, constraints=()))]):
            for constraint in claim.constraints:
                if not fits([Wanted(key, replace(claim, constraints=(constraint,)))]):
                    blamed = True
                    held = _held(devices, uses)
                    yield f"claim {key}: the free devices cannot meet {constraint}{held}"
    if not blamed:
        yield f"each request can be met alone, but not all together{_held(devices, uses)}"


def _shortage(
    devices: list[Device], uses: Mapping[Identity, Use], option: Option, key: str, kind: DeviceClass
) -> str:
    wants = "needs all" if option.allocation_mode == "All" else f"needs {option.count or 1}"
    left = [d for d in devices if selected(d, replace(option, selectors=()), key, kind) is True]
    text = f"{wants}; the node has {len(left)} of class {kind.name}"
    for number, selector in enumerate(option.selectors):
        passing = [d for d in left if d.traits.verdict(selector.cel.expression) is True]
        if len(passing) < len(left):
            expression = " ".join(selector.cel.expression.split())
            text += f"; selector #{number} ({expression}) leaves {len(passing)}"
        left = passing
    if small := sum(taken_by(option, device) is None for device in left):
        text += f"; {small} lack the capacity"
    if tainted := sum(not all(map(option.tolerates, device.taints)) for device in left):
        text += f"; {tainted} have a taint that it does not tolerate"
    counters = {(device.pool, key[0]) for device in left for key, _ in device.consumes}
    rivals = [
        d for d in devices if d in left or any((d.pool, k[0]) in counters for k, _ in d.consumes)
    ]
    return text + _held(rivals, uses)


def _held(devices: list[Device], uses: Mapping[Identity, Use]) -> str:
    held = [uses[device.identity] for device in devices if device.identity in uses]
    holders = {
        name: None
        for use in held
        for claim in use.holders
        for name in claim.reserved_for or [claim.owner or f"claim {claim.key}"]
    }
    more = f" and {len(holders) - _HOLDERS_SHOWN} more" if len(holders) > _HOLDERS_SHOWN else ""
    listed = ", ".join(list(holders)[:_HOLDERS_SHOWN])
    return f"; {len(held)} held by {listed}{more}" if held else ""
