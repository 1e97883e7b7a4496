"""ResourceQuotas on claims and their devices.

The API server refuses to make a claim that would pass one. Its pod exists and waits, while the
claim controller tries again at growing intervals.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Self

from sim.engine.api.quota_accounts import Accounts
from sim.engine.api.quota_retries import NO_DELAY, WORK_QUEUE, Backlog, NamespaceQuotas
from sim.engine.api.store import Store
from sim.engine.clock import Clock
from sim.objects.kinds.resource_quota import PodUsage, ResourceQuota
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import ResourceList
from sim.tiers.dra.allocator import MAX_DEVICES
from sim.tiers.dra.devices import Claim
from sim.tiers.dra.requests import DeviceClaim

_CLAIMS, _DEVICES = "count/resourceclaims.resource.k8s.io", ".deviceclass.resource.k8s.io/devices"


class _Namespace(NamespaceQuotas):
    """The claims of one namespace, as its quotas see them."""

    def __init__(self, clock: Clock, attempt: Callable[[Self, Backlog], None]) -> None:
        super().__init__(clock, Accounts(_claim_resource), attempt)
        self.quotas: set[str] = set()


class ClaimQuotas:
    """The enforcement of these quotas in one cluster. `retry` makes a pod's missing claims."""

    def __init__(
        self, store: Store, claims: dict[str, Claim], retry: Callable[[Pod], None]
    ) -> None:
        self._store, self._claims, self._make_claims = store, claims, retry
        self._namespaces: defaultdict[str, _Namespace] = defaultdict(
            lambda: _Namespace(store.clock, self._attempt)
        )
        self._charged: dict[Claim, PodUsage] = {}
        self._refused: dict[Pod, Backlog] = {}
        store.watch([ResourceQuota], self._quota_changed)

    def refusal(self, pod: Pod, devices: DeviceClaim) -> str:
        """Say why the pod's claim cannot be made now, and plan the next try. Else give no text."""
        if (space := self._namespaces.get(pod.namespace)) is None or pod.node:
            return ""
        if backlog := self._refused.get(pod):
            return backlog.refusal.message
        usage, now = _usage(devices), self._store.clock.now
        if (refusal := space.accounts.refusal(usage)) is None:
            return ""
        if self._store.pods.get(pod.key) is pod:
            # The rows of a table do not back off here, just as under a quota on pods.
            delays = NO_DELAY if pod.resubmits else WORK_QUEUE
            backlog = self._refused[pod] = Backlog(usage, refusal, delays, now)
            backlog.pods[pod] = None
            backlog.fail()
            space.retries.put(backlog)
        return refusal.message

    def is_refused(self, pod: Pod) -> bool:
        return pod in self._refused

    def charge(self, claim: Claim) -> None:
        """Count a claim that exists. One that was not made from a template is never refused."""
        space = self._namespaces.get(claim.key.partition("/")[0])
        if space is None or claim in self._charged:
            return
        usage = self._charged[claim] = _usage(claim.devices)
        if refusal := space.accounts.refusal(usage):
            text = f"is kept, though the API server would not make it now: {refusal.cause}"
            self._store.ledger.warn(text, f"ResourceClaim {claim.key}")
        space.accounts.charge(usage, 1)

    def release(self, claim: Claim) -> None:
        if usage := self._charged.pop(claim, None):
            space = self._namespaces[claim.key.partition("/")[0]]
            space.accounts.charge(usage, -1)
            space.plan_retry(self._store.clock.now)

    def forget(self, pod: Pod) -> None:
        if backlog := self._refused.pop(pod, None):
            backlog.pods.clear()

    def _attempt(self, space: _Namespace, backlog: Backlog) -> None:
        self.forget(pod := next(iter(backlog.pods)))
        self._make_claims(pod)

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        quota = new or old
        assert quota is not None
        # A claim has no scope, so a quota with one never counts it.
        if new and not new.spec.requirements and any(map(_claim_resource, new.spec.hard)):
            space = self._namespaces[quota.namespace]
            space.accounts.put(new)
            space.quotas.add(quota.name)
            for claim in self._claims.values():
                self.charge(claim)
        elif (known := self._namespaces.get(quota.namespace)) and quota.name in known.quotas:
            space = known
            space.accounts.remove(quota.name)
            space.quotas.remove(quota.name)
        else:
            return
        space.plan_retry(self._store.clock.now)


def _claim_resource(resource: str) -> str | None:
    return resource if resource == _CLAIMS or resource.endswith(_DEVICES) else None


@lru_cache(maxsize=1024)
def _usage(devices: DeviceClaim) -> PodUsage:
    """Count the most devices of each class that a claim could get."""
    amounts = Counter({_CLAIMS: 1000})
    for request in devices.requests:
        most: Counter[str] = Counter()
        for _, option in request.options:
            count = MAX_DEVICES if option.allocation_mode == "All" else option.count or 1
            most |= Counter({option.device_class_name + _DEVICES: count * 1000})
        amounts += most
    return PodUsage(ResourceList(amounts), frozenset(), frozenset(), "")
