"""The search for devices on one node: depth first, and the first complete answer wins."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sim.tiers.dra.devices import CounterKey, Device, Identity, Offer, Pool, Use
from sim.tiers.dra.requests import Constraint, DeviceClaim, Option
from sim.tiers.dra.slices import Attribute, DeviceClass

MAX_DEVICES = 32  # in one claim, as upstream
MAX_STEPS = 100_000  # devices tried on one node


class SearchError(Exception):
    """What upstream reports as an error of the filter, and not as a refusal of the node."""


class SearchTooLong(Exception):
    pass


class Wanted(NamedTuple):
    key: str
    devices: DeviceClaim


class Pick(NamedTuple):
    """Devices go by their place, so that a pick holds on every node that is in the same state."""

    claim: int
    request: str
    choice: int  # the index in `firstAvailable`
    offer: int
    place: int
    admin: bool
    taken: dict[str, int] | None  # of a shared device


class Candidate(NamedTuple):
    offer: int
    place: int
    device: Device
    error: str  # raised if the search gets to it


class _Way(NamedTuple):
    """One option of one request."""

    claim: int
    name: str
    choice: int
    option: Option
    constraints: list[tuple[Constraint, list[Attribute]]]  # with the values chosen so far


def selected(device: Device, option: Option, claim: str, of_class: DeviceClass) -> bool | str:
    """Whether the class's selectors and then the request's take the device, or else an error."""
    lists = (
        (f"class {of_class.name}", of_class.spec.selectors),
        (f"claim {claim}", option.selectors),
    )
    for owner, selectors in lists:
        for number, selector in enumerate(selectors):
            verdict = device.traits.verdict(selector.cel.expression)
            if verdict is not True:
                return verdict and f"{owner}: selector #{number}: {verdict}"
    return True


def taken_by(option: Option, device: Device) -> dict[str, int] | None:
    """How much of each capacity the option takes, or None if the device cannot serve it."""
    asked, capacity = option.capacity.requests, device.traits.capacity
    if not asked.keys() <= capacity.keys():
        return None
    taken = {}
    for name, each in capacity.items() if asked or device.traits.shared else ():
        amount = each.taken_by(asked.get(name))
        if amount is None or amount > each.value:
            return None
        taken[name] = int(amount)
    return taken


class Search:
    def __init__(
        self,
        offers: Sequence[Offer],
        uses: Mapping[Identity, Use],
        claims: Sequence[Wanted],
        classes: Mapping[str, DeviceClass],
    ) -> None:
        self._offers, self._uses, self._claims, self._classes = offers, uses, claims, classes
        self._requests: list[list[_Way]] = []
        for number, claim in enumerate(claims):
            constraints: list[tuple[Constraint, list[Attribute]]] = [
                (each, []) for each in claim.devices.constraints
            ]
            for request in claim.devices.requests:
                self._requests.append(
                    [
                        _Way(number, name, i, option, [c for c in constraints if c[0].binds(name)])
                        for i, (name, option) in enumerate(request.options)
                    ]
                )
        self._candidates: dict[tuple[int, str], list[Candidate]] = {}
        self._picks: list[Pick] = []
        self._picked: dict[Device, list[Pick]] = {}
        self._spent: dict[Pool, Counter[CounterKey]] = {}
        self._steps = 0

    def run(self) -> list[Pick] | None:
        """Raise SearchError or SearchTooLong where there is no answer to give."""
        least = [0] * len(self._claims)
        for ways in self._requests:
            least[ways[0].claim] += min(map(self._count, ways))
        for claim, count in zip(self._claims, least, strict=True):
            if count > MAX_DEVICES:
                raise SearchError(
                    f"claim {claim.key}: number of requested devices {count} "
                    f"exceeds the claim limit of {MAX_DEVICES}"
                )
        return self._picks if self._meet(0) else None

    def _count(self, way: _Way) -> int:
        if way.option.allocation_mode == "All":
            return len(self._candidates_for(way))
        return way.option.count or 1

    def _candidates_for(self, way: _Way) -> list[Candidate]:
        key = way.claim, way.name
        if key not in self._candidates:
            self._candidates[key] = self._list_candidates(way)
        return self._candidates[key]

    def _list_candidates(self, way: _Way) -> list[Candidate]:
        option, claim, found = way.option, self._claims[way.claim].key, []
        every, of_class = option.allocation_mode == "All", self._classes[option.device_class_name]
        for number, (pool, devices, complete, duplicate) in enumerate(self._offers):
            if every and not complete:
                raise SearchError(
                    f"claim {claim}, request {way.name}: asks for all devices, but resource pool "
                    f"{pool.driver}/{pool.name} is currently being updated"
                )
            invalid = (
                duplicate and f"pool {pool.name} is invalid: duplicate device name {duplicate}"
            )
            for place, (device, reachable) in enumerate(devices):
                if not (every or invalid or option.admin_access) and self._in_use(device):
                    continue
                verdict = invalid or selected(device, option, claim, of_class)
                if isinstance(verdict, str):
                    if every:
                        raise SearchError(verdict)
                    found.append(Candidate(number, place, device, verdict))
                elif verdict and reachable and taken_by(option, device) is not None:
                    found.append(Candidate(number, place, device, ""))
        return found

    def _meet(self, request: int) -> bool:
        """Meet this request and all later ones."""
        if request == len(self._requests):
            return True
        for way in self._requests[request]:
            count = self._count(way)
            within = count + sum(pick.claim == way.claim for pick in self._picks) <= MAX_DEVICES
            if count and within and self._fill(request, way, count, 0):
                return True
        return False

    def _fill(self, request: int, way: _Way, count: int, start: int) -> bool:
        """Only later devices are tried for the rest of a request: their order cannot matter."""
        if not count:
            return self._meet(request + 1)
        candidates = self._candidates_for(way)
        for index in range(start, len(candidates)):
            candidate = candidates[index]
            if self._clashes(way, candidate.device):
                continue
            if candidate.error:
                raise SearchError(candidate.error)
            if len(candidates) - index < count and way.option.allocation_mode == "All":
                return False
            if len(candidates) - index >= count and self._take(way, candidate):
                if self._fill(request, way, count - 1, index + 1):
                    return True
                self._put_back(way, candidate.device)
        return False

    def _in_use(self, device: Device) -> bool:
        use = self._uses.get(device.identity)
        return use is not None and (use.whole > 0 or not device.traits.shared)

    def _clashes(self, way: _Way, device: Device) -> bool:
        picks = () if device.traits.shared else self._picked.get(device, ())
        return any(pick.claim == way.claim or not way.option.admin_access for pick in picks)

    def _take(self, way: _Way, candidate: Candidate) -> bool:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise SearchTooLong
        option, device = way.option, candidate.device
        taken = taken_by(option, device) if device.traits.shared else None
        if not option.admin_access and (self._in_use(device) or not self._has_room(device, taken)):
            return False
        if not (self._has_counters(device) and all(map(option.tolerates, device.taints))):
            return False
        values = [device.traits.attributes.get(each.attribute) for each, _ in way.constraints]
        for (constraint, chosen), value in zip(way.constraints, values, strict=True):
            if value is None or (chosen and (value in chosen) != bool(constraint.match_attribute)):
                if option.allocation_mode == "All":
                    raise SearchError(
                        f"claim {self._claims[way.claim].key}, request {way.name}: "
                        f"cannot add device {'/'.join(device.identity)} "
                        "because a claim constraint would not be satisfied"
                    )
                return False
        for (_, chosen), value in zip(way.constraints, filter(None, values), strict=True):
            chosen.append(value)
        self._spend(device, 1)
        where = candidate.offer, candidate.place
        self._picks.append(
            Pick(way.claim, way.name, way.choice, *where, option.admin_access, taken)
        )
        self._picked.setdefault(device, []).append(self._picks[-1])
        return True

    def _put_back(self, way: _Way, device: Device) -> None:
        self._picks.pop()
        self._picked[device].pop()
        self._spend(device, -1)
        for _, chosen in way.constraints:
            chosen.pop()

    def _has_room(self, device: Device, taken: dict[str, int] | None) -> bool:
        use = self._uses.get(device.identity)
        for name, amount in (taken or {}).items():
            amount += use.consumed[name] if use else 0
            amount += sum(
                (p.taken or {})[name] for p in self._picked.get(device, ()) if not p.admin
            )
            if amount > device.traits.capacity[name].value:
                return False
        return True

    def _counts_already(self, device: Device) -> bool:
        """A device consumes its counters once, however many allocations it serves."""
        return device.identity in self._uses or bool(self._picked.get(device))

    def _has_counters(self, device: Device) -> bool:
        if not device.consumes or self._counts_already(device):
            return True
        pool = device.pool
        if pool not in self._spent:
            self._spent[pool] = spent_counters(pool, self._uses)
        spent = self._spent[pool]
        return all(spent[key] + n <= pool.counters.get(key, -1) for key, n in device.consumes)

    def _spend(self, device: Device, sign: int) -> None:
        if device.consumes and not self._counts_already(device):
            for key, amount in device.consumes:
                self._spent[device.pool][key] += sign * amount


def spent_counters(pool: Pool, uses: Mapping[Identity, Use]) -> Counter[CounterKey]:
    spent: Counter[CounterKey] = Counter()
    for device in pool.devices.values():
        if device.identity in uses:
            for key, amount in device.consumes:
                spent[key] += amount
    return spent
