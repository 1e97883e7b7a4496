"""The life of claims: made, allocated, shared and released. All schedulers share it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sim.cluster.state import Cluster
from sim.engine.api.admission_hook import RECALLED
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED, OpenWait
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.dra.gauges import DeviceGauges
from sim.tiers.dra.inventory import Inventory
from sim.tiers.dra.requests import (
    Allocation,
    DeviceClaim,
    Option,
    Request,
    ResourceClaim,
    ResourceClaimTemplate,
)
from sim.tiers.dra.results.records import CLAIM
from sim.tiers.dra.slices import DeviceClass, DeviceTaintRule, ResourceSlice

_PROTECTION = "resource.kubernetes.io/delete-protection"
EXTENDED = "extended-resources"


@dataclass(eq=False, slots=True)
class Claim:
    key: str
    devices: DeviceClaim
    owner: str = ""  # the key of the pod that it was made for
    allocation: Allocation | None = None
    in_flight: Pod | None = None  # allocated for this pod, which is not bound yet
    reserved_for: dict[str, None] = field(default_factory=dict)
    protected: bool = True  # without the finalizer, nothing takes its allocation away
    deleting: bool = False
    wanted_by: int = 0  # pods that wait for it
    since: int = 0  # when the first of them came


class Claims:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._store = store = cluster.store
        self.inventory = Inventory(cluster)
        self.all: dict[str, Claim] = {}
        self.extended: dict[str, str] = {}  # a class for each extended resource
        self.gauges = DeviceGauges(store, self.inventory)
        self._held_by: dict[Pod, list[Claim]] = {}
        self._waiting: dict[Pod, list[Claim]] = {}
        self._incomplete: dict[Pod, None] = {}  # pods that lack a claim or a template
        self._suspect: dict[Claim, None] = {}  # their consumers may not exist
        self._awake = False
        self._pods = store.watch_pods(
            created=self._created,
            bound=self._bound,
            removed=self._removed,
            start=lambda shape: shape.spec.resource_claims,
        )
        store.watch([ResourceClaim], self._claim_changed)
        store.watch([ResourceClaimTemplate, ResourceSlice, DeviceTaintRule], self._poke)
        store.watch([DeviceClass], self._class_changed)

    def of(self, pod: Pod) -> list[Claim] | str:
        """The pod's claims, or what it waits for. A pod that is not in the store gets stand-ins."""
        found: dict[Claim, None] = {}
        for entry in pod.shape.spec.resource_claims:
            dumped = pod.claim_names.get(entry.name)
            name = entry.resource_claim_name or dumped or f"{pod.name}-{entry.name}"
            claim = self.all.get(f"{pod.shape.namespace}/{name}")
            if claim is None and entry.resource_claim_template_name:
                claim = self._from_template(pod, name, entry.resource_claim_template_name)
                if claim is None:
                    return f'resourceclaimtemplate "{entry.resource_claim_template_name}" not found'
            if claim is None:
                return f'resourceclaim.resource.k8s.io "{name}" not found'
            if claim.deleting:
                return f'resourceclaim "{name}" is being deleted'
            found[claim] = None
        return list(found)

    def for_extended(self, pod: Pod, resources: tuple[str, ...]) -> Claim:
        """A claim with a request for each container that asks for one of these resources."""
        requests = []
        for i, container in enumerate(pod.spec.init_containers + pod.spec.containers):
            asked = container.resources.limits | container.resources.requests
            for j, name in enumerate(sorted(asked)):
                if name in resources and asked[name]:
                    option = Option(self.extended[name], count=asked[name] // 1000)
                    requests.append(Request(f"container-{i}-request-{j}", option))
        return Claim(f"{pod.key}-{EXTENDED}", DeviceClaim(tuple(requests)), pod.key)

    def take(self, claim: Claim, allocation: Allocation, pod: Pod | None = None) -> None:
        """With a pod, the devices are in flight until `confirm` or `give_back`."""
        claim.allocation, claim.in_flight = allocation, pod
        self.inventory.hold(claim, allocation.devices.results, 1)
        if pod is None:
            self.gauges.changed(allocation.devices.results)

    def give_back(self, claim: Claim) -> None:
        if claim.allocation:
            self.inventory.hold(claim, claim.allocation.devices.results, -1)
            self.gauges.changed(claim.allocation.devices.results)
        claim.allocation = claim.in_flight = None

    def confirm(self, pod: Pod, claims: list[Claim]) -> None:
        for claim in claims:
            if claim.in_flight is pod and claim.allocation:
                claim.in_flight, claim.protected = None, True
                self.all[claim.key] = claim
                since = claim.since if claim.wanted_by else pod.created
                self.gauges.allocated(claim.key, claim.allocation, since)
            self._reserve(claim, pod)

    def deallocate(self, claim: Claim) -> None:
        self.give_back(claim)
        claim.reserved_for.clear()
        self._store.touch(ResourceClaim)

    def state(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, claim in self.all.items():
            devices: dict[str, list[str]] | None = None
            if claim.allocation and not claim.in_flight:
                devices = {}
                for result in sorted(
                    claim.allocation.devices.results, key=lambda r: "/".join(r.identity)
                ):
                    devices.setdefault(result.request, []).append("/".join(result.identity))
            found[key] = {"devices": devices}
        return {"claims": found}

    def open_waits(self) -> list[OpenWait]:
        wanted = [c for c in self.all.values() if c.wanted_by and (c.in_flight or not c.allocation)]
        return [OpenWait(CLAIM, claim.key, claim.since) for claim in wanted]

    def _from_template(self, pod: Pod, name: str, template_name: str) -> Claim | None:
        template = self._store.all(ResourceClaimTemplate).get(f"{pod.namespace}/{template_name}")
        if template is None:
            return None
        claim = Claim(f"{pod.namespace}/{name}", template.devices, pod.key)
        if self._store.pods.get(pod.key) is pod:
            self.all[claim.key] = claim
            self._held_by.setdefault(pod, []).append(claim)
        return claim

    def _reserve(self, claim: Claim, pod: Pod) -> None:
        claim.reserved_for[pod.key] = None
        if claim not in self._held_by.setdefault(pod, []):
            self._held_by[pod].append(claim)

    def _created(self, pod: Pod) -> None:
        if not pod.shape.spec.resource_claims:
            return
        claims = self.of(pod)
        if isinstance(claims, str):
            self._incomplete[pod] = None
            self._poke()
        elif not pod.node:
            self._waiting[pod] = claims
            for claim in claims:
                claim.since = claim.since if claim.wanted_by else self._store.clock.now
                claim.wanted_by += 1
                self.gauges.wanted(claim.devices, 1)
        elif pod.shape.template.dumped and not all(claim.allocation for claim in claims):
            text = "its claim has no allocation in the input, so it is taken to hold no device"
            self._store.ledger.warn(text, pod.key)

    def _bound(self, pod: Pod) -> None:
        for claim in self._waiting.pop(pod, ()) if self._waiting else ():
            claim.wanted_by -= 1
            self.gauges.wanted(claim.devices, -1)

    def _removed(self, pod: Pod) -> None:
        if not (self._held_by or self._waiting or self._incomplete):
            return
        # A pod that Kueue takes back has not given up: it comes again, with a claim of its own.
        for claim in self._waiting.get(pod, ()) if pod.outcome != RECALLED else ():
            if claim.wanted_by == 1 and (claim.in_flight or not claim.allocation):
                self._store.ledger.delay(CLAIM, claim.key, claim.since, NEVER)
        self._bound(pod)
        self._incomplete.pop(pod, None)
        for claim in self._held_by.pop(pod, ()):
            self._release(claim, pod.key)

    def _release(self, claim: Claim, consumer: str) -> None:
        last = consumer in claim.reserved_for and len(claim.reserved_for) == 1
        claim.reserved_for.pop(consumer, None)
        if last and claim.protected:
            self.give_back(claim)
        orphaned = claim.owner and claim.owner not in self._store.pods
        if (orphaned or claim.deleting) and not claim.reserved_for:
            self.give_back(claim)
            self.all.pop(claim.key, None)
            self._store.remove(ResourceClaim, claim.key)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        self._poke()
        if new is None:
            if old and (claim := self.all.get(old.key)):
                claim.deleting = True
                self._release(claim, "")
            return
        owner, meta = new.metadata.controller, new.metadata
        claim = self.all.setdefault(new.key, Claim(new.key, new.devices))
        claim.devices, claim.deleting = new.devices, meta.deletion_timestamp is not None
        claim.owner = f"{new.namespace}/{owner.name}" if owner and owner.kind == "Pod" else ""
        self._suspect[claim] = None
        if new.status.allocation and new.status != (old.status if old else None):
            self.give_back(claim)
            self.take(claim, new.status.allocation)
            claim.protected = _PROTECTION in meta.finalizers
            claim.reserved_for = {
                f"{new.namespace}/{each.name}" if each.resource == "pods" else each.resource: None
                for each in new.status.reserved_for
            }

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        classes = self._store.all(DeviceClass).values()
        self.extended = {c.spec.extended_resource_name: c.name for c in classes}
        self.extended.pop("", None)
        self._cluster.backed_by_devices = frozenset(self.extended)
        self._cluster.invalidate()
        self._poke()

    def _poke(self, *_: Any) -> None:
        if not self._awake:
            self._awake = True
            self._pods.start()
            self._store.clock.at(self._store.clock.now, CONTROLLER, self._work)

    def _work(self, _: Any) -> None:
        store, suspect, incomplete = self._store, self._suspect, self._incomplete
        self._suspect, self._incomplete = {}, {}
        for claim in suspect:
            for key in [key for key in (*claim.reserved_for, claim.owner) if "/" in key]:
                pod = store.pods.get(key)
                if pod and claim not in self._held_by.setdefault(pod, []):
                    self._held_by[pod].append(claim)
                # A dump that is repacked has pods that gave up their nodes, and so their devices.
                if pod is None or (pod.shape.template.dumped and not pod.node):
                    self._release(claim, key)
        for pod in incomplete:
            self._created(pod)
        self._awake = False
        for pod in self._incomplete:
            if pod.node:
                store.ledger.warn(f"{self.of(pod)}, so the pod is taken to hold no device", pod.key)
        self._evict_from_tainted_devices()

    def _evict_from_tainted_devices(self) -> None:
        self.inventory.refresh()
        devices = (d for pool in self.inventory.current.values() for d in pool.devices.values())
        if any(taint.effect == "NoExecute" for device in devices for taint in device.taints):
            for claim in self.all.values():
                if (delay := self._tolerated_for(claim)) != NEVER:
                    clock = self._store.clock
                    clock.at(clock.now + delay, CONTROLLER, self._evict, (claim, claim.allocation))

    def _evict(self, which: tuple[Claim, Allocation]) -> None:
        claim, allocation = which
        self.inventory.refresh()
        if claim.allocation is allocation and self._tolerated_for(claim) != NEVER:
            for pod in filter(None, map(self._store.pods.get, list(claim.reserved_for))):
                self._store.terminate(pod, EVICTED)

    def _tolerated_for(self, claim: Claim) -> int:
        options, delay = dict(claim.devices.options()), NEVER
        for result in claim.allocation.devices.results if claim.allocation else ():
            device, option = self.inventory.device(result.identity), options.get(result.request)
            for taint in device.taints if device else ():
                if taint.effect == "NoExecute":
                    fitting = [
                        t for t in (option.tolerations if option else ()) if t.tolerates(taint)
                    ]
                    seconds = fitting[0].toleration_seconds if fitting else 0
                    delay = delay if seconds is None else min(delay, max(0, seconds) * SECOND)
        return delay
