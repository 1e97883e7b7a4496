"""The search for devices on one node: depth first, and the first complete answer wins.

It follows `structured/internal/*/allocator_*.go` of `k8s.io/dynamic-resource-allocation`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sim.tiers.dra.devices import CounterKey, Device, DeviceUse, Identity, Pool, VisiblePool
from sim.tiers.dra.requests import Constraint, DeviceClaim, RequestOption
from sim.tiers.dra.slices import Attribute, DeviceClass

MAX_DEVICES = 32  # Kubernetes allows no more in one claim.
MAX_STEPS = 100_000  # A search on one node tries at most this many devices.


class SearchError(Exception):
    """A failure that Kubernetes reports as an error of the filter, not as a node's refusal."""


class SearchTooLong(Exception):
    """The search took more than `MAX_STEPS` steps."""


class ClaimToAllocate(NamedTuple):
    key: str
    devices: DeviceClaim


class ChosenDevice(NamedTuple):
    """One device of a search's answer.

    It refers to the claim, pool and device by index, so that the answer holds for every node
    that is in the same state.
    """

    claim: int
    request: str
    choice: int  # This is the option's index in `firstAvailable`.
    pool_index: int
    device_index: int
    admin_access: bool
    consumed: dict[str, int] | None  # It is None unless the device is shared.


class Candidate(NamedTuple):
    """A device that the selectors of an option accept, or fail on."""

    pool_index: int
    device_index: int
    device: Device
    error: str  # It is raised only if the search gets to this device.


class _RequestOption(NamedTuple):
    """One option of one request."""

    claim: int
    name: str
    choice: int
    option: RequestOption
    constraints: list[tuple[Constraint, list[Attribute]]]  # Each has the values chosen so far.


def selected(
    device: Device, option: RequestOption, claim: str, device_class: DeviceClass
) -> bool | str:
    """Return whether the class's and the request's selectors take the device, or an error."""
    sources = (
        (f"class {device_class.name}", device_class.spec.selectors),
        (f"claim {claim}", option.selectors),
    )
    for owner, selectors in sources:
        for number, selector in enumerate(selectors):
            verdict = device.traits.verdict(selector.cel.expression)
            if verdict is not True:
                return f"{owner}: selector #{number}: {verdict}" if verdict else False
    return True


def consumed_by(option: RequestOption, device: Device) -> dict[str, int] | None:
    """Return what the option takes of each capacity, or None if the device cannot serve it."""
    asked, capacity = option.capacity.requests, device.traits.capacity
    if not asked.keys() <= capacity.keys():
        return None
    consumed: dict[str, int] = {}
    if not (asked or device.traits.shared):
        return consumed
    for name, offered in capacity.items():
        amount = offered.consumed_by(asked.get(name))
        if amount is None or amount > offered.value:
            return None
        consumed[name] = int(amount)
    return consumed


class Search:
    """One search for all of a pod's unallocated claims on one node. It changes no inventory."""

    def __init__(
        self,
        visible_pools: Sequence[VisiblePool],
        uses: Mapping[Identity, DeviceUse],
        claims: Sequence[ClaimToAllocate],
        classes: Mapping[str, DeviceClass],
        skips_bad_pools: bool = False,
    ) -> None:
        self._skips_bad_pools = skips_bad_pools
        self._visible_pools, self._uses, self._claims, self._classes = (
            visible_pools,
            uses,
            claims,
            classes,
        )
        self._requests: list[list[_RequestOption]] = []
        for number, claim in enumerate(claims):
            constraints: list[tuple[Constraint, list[Attribute]]] = [
                (each, []) for each in claim.devices.constraints
            ]
            for request in claim.devices.requests:
                self._requests.append(
                    [
                        _RequestOption(
                            number,
                            name,
                            i,
                            option,
                            [c for c in constraints if c[0].applies_to(name)],
                        )
                        for i, (name, option) in enumerate(request.options)
                    ]
                )
        self._candidates: dict[tuple[int, str], list[Candidate]] = {}
        self._picks: list[ChosenDevice] = []
        self._picked: dict[Device, list[ChosenDevice]] = {}
        self._consumed_counters: dict[Pool, Counter[CounterKey]] = {}
        self._steps = 0

    def run(self) -> list[ChosenDevice] | None:
        """Return the chosen devices, or None if the claims cannot be met.

        Raise SearchError or SearchTooLong if the search cannot tell.
        """
        fewest = [0] * len(self._claims)
        for alternatives in self._requests:
            fewest[alternatives[0].claim] += min(map(self._count, alternatives))
        for claim, count in zip(self._claims, fewest, strict=True):
            if count > MAX_DEVICES:
                raise SearchError(
                    f"claim {claim.key}: number of requested devices {count} "
                    f"exceeds the claim limit of {MAX_DEVICES}"
                )
        return self._picks if self._allocate_request(0) else None

    def _count(self, wanted: _RequestOption) -> int:
        if wanted.option.allocation_mode == "All":
            return len(self._candidates_for(wanted))
        return wanted.option.count or 1

    def _candidates_for(self, wanted: _RequestOption) -> list[Candidate]:
        key = wanted.claim, wanted.name
        if key not in self._candidates:
            self._candidates[key] = self._list_candidates(wanted)
        return self._candidates[key]

    def _list_candidates(self, wanted: _RequestOption) -> list[Candidate]:
        option, claim, candidates = wanted.option, self._claims[wanted.claim].key, []
        wants_all, device_class = (
            option.allocation_mode == "All",
            self._classes[option.device_class_name],
        )
        for number, visible in enumerate(self._visible_pools):
            pool, devices, complete, duplicate, complete_elsewhere, outdated = visible
            if self._skips_bad_pools:
                complete = complete or complete_elsewhere
                if outdated or (not wants_all and (duplicate or not complete)):
                    continue
            if wants_all and not complete:
                raise SearchError(
                    f"claim {claim}, request {wanted.name}: asks for all devices, but resource "
                    f"pool {pool.driver}/{pool.name} is currently being updated"
                )
            invalid = (
                duplicate and f"pool {pool.name} is invalid: duplicate device name {duplicate}"
            )
            for device_index, (device, reachable) in enumerate(devices):
                if not (wants_all or invalid or option.admin_access) and self._in_use(device):
                    continue
                verdict = invalid or selected(device, option, claim, device_class)
                if isinstance(verdict, str):
                    if wants_all:
                        raise SearchError(verdict)
                    candidates.append(Candidate(number, device_index, device, verdict))
                elif verdict and reachable and consumed_by(option, device) is not None:
                    candidates.append(Candidate(number, device_index, device, ""))
        return candidates

    def _allocate_request(self, request: int) -> bool:
        """Meet the request with this index and all later ones, and return whether that worked."""
        if request == len(self._requests):
            return True
        for wanted in self._requests[request]:
            count = self._count(wanted)
            within = count + sum(pick.claim == wanted.claim for pick in self._picks) <= MAX_DEVICES
            if count and within and self._allocate_devices(request, wanted, count, 0):
                return True
        return False

    def _allocate_devices(
        self, request: int, wanted: _RequestOption, count: int, start: int
    ) -> bool:
        """Choose `count` more devices from candidate `start` on, then go to the next request.

        Earlier candidates need no trying, since the order within a request cannot matter.
        """
        if not count:
            return self._allocate_request(request + 1)
        candidates = self._candidates_for(wanted)
        for index in range(start, len(candidates)):
            candidate = candidates[index]
            if self._already_chosen(wanted, candidate.device):
                continue
            if candidate.error:
                raise SearchError(candidate.error)
            if len(candidates) - index < count and wanted.option.allocation_mode == "All":
                return False
            if len(candidates) - index >= count and self._take(wanted, candidate):
                if self._allocate_devices(request, wanted, count - 1, index + 1):
                    return True
                self._put_back(wanted, candidate.device)
        return False

    def _in_use(self, device: Device) -> bool:
        use = self._uses.get(device.identity)
        return use is not None and (use.exclusive > 0 or not device.traits.shared)

    def _already_chosen(self, wanted: _RequestOption, device: Device) -> bool:
        """Return whether an earlier choice of this search keeps the option from the device."""
        picks = () if device.traits.shared else self._picked.get(device, ())
        return any(pick.claim == wanted.claim or not wanted.option.admin_access for pick in picks)

    def _take(self, wanted: _RequestOption, candidate: Candidate) -> bool:
        """Choose the device if its capacity, counters, taints and the constraints allow it."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise SearchTooLong
        option, device = wanted.option, candidate.device
        consumed = consumed_by(option, device) if device.traits.shared else None
        if not option.admin_access and (
            self._in_use(device) or not self._has_capacity(device, consumed)
        ):
            return False
        if not (self._has_counters(device) and all(map(option.tolerates, device.taints))):
            return False
        values = [device.traits.attributes.get(each.attribute) for each, _ in wanted.constraints]
        for (constraint, chosen), value in zip(wanted.constraints, values, strict=True):
            if value is None or (chosen and (value in chosen) != bool(constraint.match_attribute)):
                if option.allocation_mode == "All":
                    raise SearchError(
                        f"claim {self._claims[wanted.claim].key}, request {wanted.name}: "
                        f"cannot add device {'/'.join(device.identity)} "
                        "because a claim constraint would not be satisfied"
                    )
                return False
        for (_, chosen), value in zip(wanted.constraints, filter(None, values), strict=True):
            chosen.append(value)
        self._consume_counters(device, 1)
        where = candidate.pool_index, candidate.device_index
        self._picks.append(
            ChosenDevice(
                wanted.claim, wanted.name, wanted.choice, *where, option.admin_access, consumed
            )
        )
        self._picked.setdefault(device, []).append(self._picks[-1])
        return True

    def _put_back(self, wanted: _RequestOption, device: Device) -> None:
        self._picks.pop()
        self._picked[device].pop()
        self._consume_counters(device, -1)
        for _, chosen in wanted.constraints:
            chosen.pop()

    def _has_capacity(self, device: Device, consumed: dict[str, int] | None) -> bool:
        use = self._uses.get(device.identity)
        for name, amount in (consumed or {}).items():
            amount += use.consumed[name] if use else 0
            amount += sum(
                (p.consumed or {})[name] for p in self._picked.get(device, ()) if not p.admin_access
            )
            if amount > device.traits.capacity[name].value:
                return False
        return True

    def _counters_consumed(self, device: Device) -> bool:
        """Return whether the device is in use, so that a further use consumes no counters."""
        return device.identity in self._uses or bool(self._picked.get(device))

    def _has_counters(self, device: Device) -> bool:
        if not device.consumes or self._counters_consumed(device):
            return True
        pool = device.pool
        if pool not in self._consumed_counters:
            self._consumed_counters[pool] = consumed_counters(pool, self._uses)
        spent = self._consumed_counters[pool]
        return all(spent[key] + n <= pool.counters.get(key, -1) for key, n in device.consumes)

    def _consume_counters(self, device: Device, sign: int) -> None:
        if device.consumes and not self._counters_consumed(device):
            for key, amount in device.consumes:
                self._consumed_counters[device.pool][key] += sign * amount


def consumed_counters(pool: Pool, uses: Mapping[Identity, DeviceUse]) -> Counter[CounterKey]:
    """Add up what the pool's devices that are in use consume of each counter."""
    spent: Counter[CounterKey] = Counter()
    for device in pool.devices.values():
        if device.identity in uses:
            for key, amount in device.consumes:
                spent[key] += amount
    return spent
