"""The life of claims: how they are made, allocated, shared and released.

It follows Kubernetes' `pkg/controller/resourceclaim/controller.go`.
"""

from __future__ import annotations

from typing import Any

from sim.cluster.state import Cluster
from sim.engine.api.admission_hook import RECALLED
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import OpenWait
from sim.engine.wakeup import Wakeup
from sim.objects.pods.pod import Amounts, Pod
from sim.objects.pods.podspec import PodResourceClaim, PodSpec
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import GPU
from sim.tiers.dra.devices import Claim
from sim.tiers.dra.gauges import DeviceGauges
from sim.tiers.dra.hardware import Hardware
from sim.tiers.dra.inventory import Inventory
from sim.tiers.dra.quotas import ClaimQuotas
from sim.tiers.dra.requests import (
    Allocation,
    DeviceClaim,
    Request,
    RequestOption,
    ResourceClaim,
    ResourceClaimTemplate,
)
from sim.tiers.dra.results.records import CLAIM
from sim.tiers.dra.slices import DeviceClass, DeviceTaintRule, ResourceSlice
from sim.tiers.dra.view import DeviceView

_FINALIZER = "resource.kubernetes.io/delete-protection"
_IMPLICIT = "deviceclass.resource.kubernetes.io/"
EXTENDED = "extended-resources"


class Claims:
    """The claims of one cluster and their controller. All of its schedulers share this."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._store = store = cluster.store
        self.inventory = Inventory(cluster)
        self.all: dict[str, Claim] = {}
        self.extended: dict[str, str] = {}  # It names the class of each extended resource.
        hardware = Hardware(self.inventory)
        self.gauges = DeviceGauges(cluster, hardware)
        self._view = DeviceView(hardware)
        self._quotas = ClaimQuotas(store, self.all, self._retry)
        self._class_since: dict[str, int] = {}
        self._held_by: dict[Pod, list[Claim]] = {}
        self._waiting: dict[Pod, list[Claim]] = {}
        self._incomplete: dict[Pod, None] = {}  # These pods lack a claim or a template.
        self._unchecked: dict[Claim, None] = {}  # These claims' consumers may not exist.
        self._wakeup = Wakeup(store.clock, CONTROLLER, self._sync)
        self._pod_watch = store.watch_pods(
            created=self._created,
            bound=self._end_wait,
            removed=self._removed,
            start=lambda shape: shape.spec.resource_claims,
        )
        store.watch([ResourceClaim], self._claim_changed)
        store.watch([ResourceClaimTemplate, ResourceSlice, DeviceTaintRule], self._enqueue)
        store.watch([DeviceClass], self._class_changed)
        store.watch([ResourceSlice], self._slice_changed)

    def of(self, pod: Pod) -> list[Claim] | str:
        """Return the pod's claims, or a text that says what it waits for.

        Claims are made from templates as needed. They are kept only if the pod is in the store.
        """
        claims: dict[Claim, None] = {}
        pod.count_claims = self._count if pod.shape.spec.resource_claims else None
        for entry in pod.shape.spec.resource_claims:
            name = _claim_name(pod, entry)
            claim = self.all.get(f"{pod.shape.namespace}/{name}")
            if claim is None and entry.resource_claim_template_name:
                made = self._from_template(pod, name, entry.resource_claim_template_name)
                if isinstance(made, str):
                    return made
                claim = made
            if claim is None:
                return f'resourceclaim.resource.k8s.io "{name}" not found'
            if claim.deleting:
                return f'resourceclaim "{name}" is being deleted'
            claims[claim] = None
        return list(claims)

    def for_extended(self, pod: Pod, resources: tuple[str, ...]) -> Claim:
        """Build a claim with a request for each container that asks for one of these resources."""
        requests, reuses = [], self._store.release.beta_extended_resources
        containers = pod.spec.init_containers + pod.spec.containers
        asked = [each.resources.limits | each.resources.requests for each in containers]
        for name in resources:
            counts = [each.get(name, 0) // 1000 for each in asked]
            for i, count in enumerate(_with_reuse(pod.spec, counts) if reuses else counts):
                if count:
                    place = (i, sorted(asked[i]).index(name))
                    requests.append((place, RequestOption(self.extended[name], count=count)))
        named = [Request(f"container-{i}-request-{j}", each) for (i, j), each in sorted(requests)]
        if reuses:
            named.sort(key=lambda request: request.name)
        return Claim(f"{pod.key}-{EXTENDED}", DeviceClaim(tuple(named)), pod.key)

    def allocate(self, claim: Claim, allocation: Allocation, pod: Pod | None = None) -> None:
        """Give the claim its devices. For a pod, they are in flight until `confirm` is called."""
        claim.allocation, claim.in_flight = allocation, pod
        self.inventory.hold(claim, allocation.devices.results, 1)
        if pod is None:
            self.gauges.changed(allocation.devices.results)

    def free_devices(self, claim: Claim) -> None:
        """Undo `allocate`, and leave the claim's reservations as they are."""
        if claim.allocation:
            self.inventory.hold(claim, claim.allocation.devices.results, -1)
            self.gauges.changed(claim.allocation.devices.results)
        claim.allocation = claim.in_flight = None

    def confirm(self, pod: Pod, claims: list[Claim]) -> None:
        """Make the pod's allocations final as it is bound, and reserve the claims for it."""
        for claim in claims:
            if claim.in_flight is pod and claim.allocation:
                claim.in_flight, claim.has_finalizer = None, True
                self.all[claim.key] = claim
                self._quotas.charge(claim)
                since = claim.since if claim.waiting_pods else pod.created
                self.gauges.allocated(claim.key, claim.allocation, since)
            self._reserve(claim, pod)
        self._record_devices(pod, claims)

    def deallocate(self, claim: Claim) -> None:
        """Take away the claim's devices and reservations, and tell the schedulers."""
        self.free_devices(claim)
        claim.reserved_for.clear()
        self._store.notify_state_changed(ResourceClaim)

    def state(self) -> dict[str, Any]:
        """Return the `claims` of `Simulation.state()`: each one's devices, by request."""
        states: dict[str, Any] = {}
        for key, claim in self.all.items():
            devices: dict[str, list[str]] | None = None
            if claim.allocation and not claim.in_flight:
                devices = {}
                for result in sorted(
                    claim.allocation.devices.results, key=lambda r: "/".join(r.identity)
                ):
                    devices.setdefault(result.request, []).append("/".join(result.identity))
            states[key] = {"devices": devices}
        return {"claims": states}

    def open_waits(self) -> list[OpenWait]:
        """List the claims that a pod still waits for."""
        wanted = [
            c for c in self.all.values() if c.waiting_pods and (c.in_flight or not c.allocation)
        ]
        return [OpenWait(CLAIM, claim.key, claim.since) for claim in wanted]

    def _from_template(self, pod: Pod, name: str, template_name: str) -> Claim | str:
        """Make a claim for the pod, or say why there can be none yet."""
        template = self._store.all(ResourceClaimTemplate).get(f"{pod.namespace}/{template_name}")
        if template is None:
            return f'resourceclaimtemplate "{template_name}" not found'
        if refusal := self._quotas.refusal(pod, template.devices):
            return f"its resourceclaim is forbidden: {refusal}"
        claim = Claim(f"{pod.namespace}/{name}", template.devices, pod.key)
        if self._store.pods.get(pod.key) is pod:
            self.all[claim.key] = claim
            self._quotas.charge(claim)
            self._held_by.setdefault(pod, []).append(claim)
        return claim

    def _count(self, pod: Pod) -> Amounts:
        """Count the devices that a pod claims, without making any claim."""
        templates, wanted = self._store.all(ResourceClaimTemplate), {}
        for entry in pod.shape.spec.resource_claims:
            key = f"{pod.namespace}/{_claim_name(pod, entry)}"
            template = f"{pod.namespace}/{entry.resource_claim_template_name}"
            if source := self.all.get(key) or templates.get(template):
                wanted[key] = source.devices
        return self._view.claimed(wanted.values())

    def _retry(self, pod: Pod) -> None:
        """Make the claims that a quota had refused, and tell the schedulers."""
        self._created(pod)
        self._store.notify_state_changed(ResourceClaim)

    def _reserve(self, claim: Claim, pod: Pod) -> None:
        claim.reserved_for[pod.key] = None
        if claim not in self._held_by.setdefault(pod, []):
            self._held_by[pod].append(claim)

    def _record_devices(self, pod: Pod, claims: list[Claim]) -> None:
        allocations = [claim.allocation for claim in claims if claim.allocation]
        names = {"/".join(r.identity) for each in allocations for r in each.devices.results}
        ledger = self._store.ledger
        ledger.pod_devices.add((pod.uid, ledger.device_lists[",".join(sorted(names))]))
        for claim in claims:
            # If the claim stands for a request of GPUs, that request already counts them.
            if not (claim.key.endswith(EXTENDED) and pod.shape.requests.get(GPU)):
                self.gauges.holds(pod, claim)

    def _created(self, pod: Pod) -> None:
        if not pod.shape.spec.resource_claims:
            return
        claims = self.of(pod)
        if isinstance(claims, str):
            if not self._quotas.is_refused(pod):
                self._incomplete[pod] = None
                self._enqueue()
        elif not pod.node:
            self._waiting[pod] = claims
            for claim in claims:
                if not claim.waiting_pods:
                    claim.since = self._store.clock.now
                claim.waiting_pods += 1
                self.gauges.count_waiting(claim.devices, 1)
        elif pod.shape.template.dumped and not all(claim.allocation for claim in claims):
            text = (
                "its claim has no allocation in the input, so it is taken to hold no device, and"
                " too many look free: dump the ResourceClaims with their status"
            )
            self._store.ledger.warn(text, pod.key)
        else:
            self._record_devices(pod, claims)

    def _end_wait(self, pod: Pod) -> None:
        if self._waiting:
            for claim in self._waiting.pop(pod, ()):
                claim.waiting_pods -= 1
                self.gauges.count_waiting(claim.devices, -1)

    def _removed(self, pod: Pod) -> None:
        self._quotas.forget(pod)
        if not (self._held_by or self._waiting or self._incomplete):
            return
        # A pod that Kueue takes back has not given up: it comes again, with a claim of its own.
        if pod.outcome != RECALLED:
            for claim in self._waiting.get(pod, ()):
                if claim.waiting_pods == 1 and (claim.in_flight or not claim.allocation):
                    now = self._store.clock.now
                    self._store.ledger.delay(CLAIM, claim.key, claim.since, now, gave_up=True)
        self._end_wait(pod)
        self._incomplete.pop(pod, None)
        for claim in self._held_by.pop(pod, ()):
            self._release(claim, pod.key)

    def _release(self, claim: Claim, consumer: str) -> None:
        """Drop a consumer. The last frees the devices, and deletes a claim that is due to go."""
        last = consumer in claim.reserved_for and len(claim.reserved_for) == 1
        claim.reserved_for.pop(consumer, None)
        if last and claim.has_finalizer:
            self.free_devices(claim)
        orphaned = claim.owner and claim.owner not in self._store.pods
        if (orphaned or claim.deleting) and not claim.reserved_for:
            self.free_devices(claim)
            self.all.pop(claim.key, None)
            self._quotas.release(claim)
            self._store.remove(ResourceClaim, claim.key)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        self._enqueue()
        if new is None:
            if old and (claim := self.all.get(old.key)):
                claim.deleting = True
                self._release(claim, "")
            return
        owner, meta = new.metadata.controller, new.metadata
        claim = self.all.setdefault(new.key, Claim(new.key, new.devices))
        claim.devices, claim.deleting = new.devices, meta.deletion_timestamp is not None
        claim.owner = f"{new.namespace}/{owner.name}" if owner and owner.kind == "Pod" else ""
        self._unchecked[claim] = None
        self._quotas.charge(claim)
        if new.status.allocation and new.status != (old.status if old else None):
            self.free_devices(claim)
            self.allocate(claim, new.status.allocation)
            claim.has_finalizer = _FINALIZER in meta.finalizers
            claim.reserved_for = {
                f"{new.namespace}/{consumer.name}"
                if consumer.resource == "pods"
                else consumer.resource: None
                for consumer in new.status.reserved_for
            }

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if new and not old:
            clock = self._store.clock
            self._class_since[new.name] = (
                new.metadata.creation_timestamp or clock.origin + clock.now
            )
        self.find_extended_resources()
        self._cluster.invalidate()
        self._enqueue()

    def _slice_changed(self, *_: object) -> None:
        self._cluster.devices_of = self._view.of_nodes

    def find_extended_resources(self) -> None:
        """Work out which class stands behind each extended resource. Of several, the last does."""
        classes, implicit = list(self._store.all(DeviceClass).values()), {}
        if self._store.release.beta_extended_resources:
            classes.sort(key=lambda each: each.name, reverse=True)
            classes.sort(key=lambda each: self._class_since[each.name])
            implicit = {_IMPLICIT + each.name: each.name for each in classes}
        self.extended = implicit | {c.spec.extended_resource_name: c.name for c in classes}
        self.extended.pop("", None)
        self._cluster.backed_by_devices = frozenset(self.extended)
        self._cluster.count_devices = lambda resource, rows: self.inventory.count(
            self._store.all(DeviceClass)[self.extended[resource]], rows
        )

    def _enqueue(self, *_: object) -> None:
        self._pod_watch.start()
        self._wakeup.request()

    def _sync(self) -> None:
        """Check the consumers of changed claims, retry pods that lacked one, and apply taints."""
        store, unchecked, incomplete = self._store, self._unchecked, self._incomplete
        self._unchecked, self._incomplete = {}, {}
        for claim in unchecked:
            for key in [key for key in (*claim.reserved_for, claim.owner) if "/" in key]:
                pod = store.pods.get(key)
                if pod and claim not in self._held_by.setdefault(pod, []):
                    self._held_by[pod].append(claim)
                # A dump that is repacked has pods that gave up their nodes, and so their devices.
                if pod is None or (pod.shape.template.dumped and not pod.node):
                    self._release(claim, key)
        for pod in incomplete:
            self._created(pod)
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
                self._store.evict(pod, "device taint")

    def _tolerated_for(self, claim: Claim) -> int:
        """Return how long the claim tolerates the NoExecute taints of its devices."""
        if not claim.allocation:
            return NEVER
        options, delay = dict(claim.devices.options()), NEVER
        for result in claim.allocation.devices.results:
            if not (device := self.inventory.device(result.identity)):
                continue
            option = options.get(result.request)
            tolerations = option.tolerations if option else ()
            for taint in device.taints:
                if taint.effect == "NoExecute":
                    fitting = [each for each in tolerations if each.tolerates(taint)]
                    seconds = fitting[0].toleration_seconds if fitting else 0
                    if seconds is not None:
                        delay = min(delay, max(0, seconds) * SECOND)
        return delay


def _claim_name(pod: Pod, entry: PodResourceClaim) -> str:
    dumped = pod.claim_names.get(entry.name)
    return entry.resource_claim_name or dumped or f"{pod.name}-{entry.name}"


def _with_reuse(spec: PodSpec, counts: list[int]) -> list[int]:
    """Leave to the ordinary init containers only the largest of their shortfalls.

    One of them can use the devices of every container and sidecar that starts after it.
    """
    ends = [c.restart_policy != "Always" for c in spec.init_containers]
    kept = [0 if i < len(ends) and ends[i] else count for i, count in enumerate(counts)]
    shortfalls = {i: counts[i] - sum(kept[i:]) for i in range(len(ends)) if ends[i]}
    if shortfalls:
        largest = max(shortfalls, key=shortfalls.__getitem__)
        kept[largest] = max(0, shortfalls[largest])
    return kept
