"""What one pod is charged against quota, under the `resources` of Kueue's configuration.

Kueue does this in `pkg/workload/workload.go` and `pkg/dra/`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction

from sim.cluster.state import Cluster
from sim.objects.errors import Bias
from sim.objects.pods.podspec import PodResourceClaim
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import CPU, GPU, counted, scale
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.devices import Device
from sim.tiers.dra.requests import RequestOption, ResourceClaimTemplate
from sim.tiers.dra.slices import DeviceClass, ResourceSlice, Selector
from sim.tiers.kueue.api.resources import CounterSource, Resources


class UncountableClaim(Exception):
    """Kueue cannot charge a pod's claim, and so keeps its job out of the queue."""


class QuotaRequests:
    """The source of each pod's charge. `on_change` is called if one may be outdated."""

    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self._cluster, self._store, self._on_change = cluster, cluster.store, on_change
        self._rules = Resources()
        # For each template's key, this has the charge of a claim, or else why there is none.
        self._claims: dict[str, Counter[str] | str] = {}
        self._store.watch([ResourceClaimTemplate, DeviceClass, ResourceSlice], self._changed)

    def configure(self, rules: Resources) -> None:
        self._rules, self._claims = rules, {}

    def _changed(self, old: object, new: object) -> None:
        if self._claims or self._rules.device_class_mappings:
            self._on_change()

    def of(self, shape: Shape, keeps_zeros: bool) -> dict[str, int]:
        """Return the charge for a pod's requests, in counted units, without its claims."""
        rules = self._rules
        charge = {
            name: n
            for name, n in shape.requests.items()
            if (n or keeps_zeros) and not name.startswith(rules.exclude_resource_prefixes)
        }
        if rules.transformations:
            charge = self._transformed(charge)
        if rules.device_class_mappings:
            self._rename_extended(shape, charge)
        return charge

    def add_claims(self, shape: Shape, charge: dict[str, int]) -> None:
        """Add the devices that a pod claims to its charge, or raise UncountableClaim."""
        for claim in shape.spec.resource_claims:
            for name, amount in self._of_claim(shape.namespace, claim).items():
                charge[name] = charge.get(name, 0) + amount

    def _transformed(self, asked: dict[str, int]) -> dict[str, int]:
        charge, gains = dict(asked), dict[str, Fraction]()
        for rule in self._rules.transformations:
            if rule.input not in asked:
                continue
            amount = Fraction(asked[rule.input], scale(rule.input))
            if rule.multiply_by in asked:
                amount *= Fraction(asked[rule.multiply_by], scale(rule.multiply_by))
            for name, factor in rule.outputs.items():
                gains[name] = gains.get(name, 0) + amount * factor
            if rule.strategy == "Replace":
                del charge[rule.input]
        for name, gain in gains.items():
            rounded = math.ceil(gain * 1000) if name == CPU else math.ceil(gain) * 1000
            charge[name] = charge.get(name, 0) + counted(name, max(0, rounded))
        return charge

    def _rename_extended(self, shape: Shape, charge: dict[str, int]) -> None:
        """Charge each extended resource that a mapped DeviceClass provides to the mapped name."""
        classes = self._store.all(DeviceClass).values()
        mappings = {
            each.spec.extended_resource_name: mapping
            for each in classes
            if shape.requests.get(each.spec.extended_resource_name)
            and (mapping := self._rules.mapping_of(each.name))
        }
        for resource in mappings:
            charge.pop(resource, None)
        for resource, mapping in mappings.items():
            amount = counted(mapping.name, shape.requests[resource] * 1000 // scale(resource))
            charge[mapping.name] = charge.get(mapping.name, 0) + amount

    def _of_claim(self, namespace: str, claim: PodResourceClaim) -> Counter[str]:
        if name := claim.resource_claim_name:
            raise UncountableClaim(f"it names the ResourceClaim {name}; Kueue takes only templates")
        key = f"{namespace}/{claim.resource_claim_template_name}"
        if key not in self._claims:
            try:
                self._claims[key] = self._of_template(key)
            except UncountableClaim as error:
                self._claims[key] = str(error)
        if isinstance(charge := self._claims[key], str):
            raise UncountableClaim(charge)
        return charge

    def _of_template(self, key: str) -> Counter[str]:
        template = self._store.all(ResourceClaimTemplate).get(key)
        if template is None:
            raise UncountableClaim(f"there is no ResourceClaimTemplate {key}")
        charge = Counter[str]()
        for request in template.devices.requests:
            option = request.exactly
            if option is None or option.allocation_mode == "All" or option.admin_access:
                field = "adminAccess" if option and option.admin_access else "allocationMode All"
                field = field if option else "firstAvailable"
                raise UncountableClaim(
                    f"ResourceClaimTemplate {key} has {field}, which Kueue lacks"
                )
            name, thousandths = self._of_request(option)
            charge[name] += counted(name, thousandths)
        return charge

    def _of_request(self, option: RequestOption) -> tuple[str, int]:
        """Return the name that a request for devices is charged to, and how many thousandths."""
        device_class, count = option.device_class_name, option.count or 1
        if (mapping := self._rules.mapping_of(device_class)) is None:
            raise UncountableClaim(
                f"it claims devices of the class {device_class}, which is not among the"
                " resources.deviceClassMappings of Kueue's configuration"
            )
        if option.selectors and (found := len(list(self._matching(option)))) < count:
            raise UncountableClaim(
                f"a pod claims {count} of {device_class}, but its selectors match {found} in all"
            )
        counters = [each.counter for each in mapping.sources if each.counter]
        each = sum(self._largest_use(option, each) for each in counters) if counters else 1000
        if not each:
            raise UncountableClaim(
                f"no device of {device_class} uses the counter {counters[0].name}"
            )
        if not counters and (mapping.name == GPU or len(mapping.device_class_names) > 1):
            self._warn_of_partitions(option, mapping.name)
        return mapping.name, count * each

    def _warn_of_partitions(self, option: RequestOption, resource: str) -> None:
        device = next(self._matching(option), None)
        if device and any(used < device.pool.counters.get(key, 0) for key, used in device.consumes):
            text = (
                f"as in Kueue, a partition of a device is charged one whole {resource} of quota,"
                " so partitions save no quota and may look worse than they are: give the mapping"
                " a counter in `sources`, or map the class to a resource with a quota of its own"
            )
            self._store.ledger.warn(Bias(text), f"deviceclass/{option.device_class_name}")

    def _largest_use(self, option: RequestOption, counter: CounterSource) -> int:
        """Return the most that a device which could meet the request uses of a counter."""
        uses = (
            amount
            for device in self._matching(option, counter.selectors)
            if device.traits.driver == counter.driver
            for (_, name), amount in device.consumes
            if name == counter.name
        )
        return max(uses, default=0)

    def _matching(self, option: RequestOption, more: tuple[Selector, ...] = ()) -> Iterator[Device]:
        """Yield the devices, free or not, that pass their class's, the request's and `more`."""
        device_class = self._store.all(DeviceClass).get(option.device_class_name)
        if device_class is None:
            return
        selectors = device_class.spec.selectors + option.selectors + more
        inventory = self._cluster.part(Claims).inventory
        inventory.refresh()
        for pool in inventory.current.values():
            for device in pool.devices.values():
                if all(device.traits.verdict(each.cel.expression) is True for each in selectors):
                    yield device
