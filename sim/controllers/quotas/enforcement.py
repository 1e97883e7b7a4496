"""The ResourceQuota admission plugin, together with the controller that keeps each quota's use.

A refused pod is not in the store, and no scheduler sees it. It has a row in the ledger, so its wait
is measured, and its owner counts it, so that no other pod is asked for in its place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

from sim.controllers.workloads.owners import Identity, owner_of
from sim.engine.api.quota_accounts import Account, Accounts, Refusal
from sim.engine.api.quota_retries import JOB, NO_DELAY, WORK_QUEUE, Backlog, NamespaceQuotas
from sim.engine.api.store import Store
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.engine.clock import KUBELET, Clock
from sim.engine.component import Component
from sim.engine.ledger import DELETED, FINISHED, Pending
from sim.objects.errors import Assumption
from sim.objects.kinds.policy import LimitRange, PriorityClass
from sim.objects.kinds.resource_quota import (
    POD_OBJECTS,
    PodUsage,
    ResourceQuota,
    full_name,
    usage_of,
)
from sim.objects.kinds.workloads import Job, ReplicaSet, ReplicationController, StatefulSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import SECOND
from sim.objects.values.quantity import ResourceList
from sim.util.memo import Memo

TITLE = "ResourceQuota"
# Limits on these could keep pods from running too, by refusing their workloads or claims.
_NOT_ENFORCED = ("storage", "persistentvolumeclaims", "replicationcontrollers", ".apps", ".batch")
_ONE_OBJECT = ResourceList({POD_OBJECTS: 1000})


class _Namespace(NamespaceQuotas):
    """The state of a namespace that has, or once had, a quota."""

    def __init__(self, clock: Clock, attempt: Callable[[Self, Backlog], None]) -> None:
        super().__init__(clock, Accounts(), attempt)
        self.bare_pods: dict[str, Pod] = {}  # These were refused, and nothing tries them again.


class ResourceQuotas(Component):
    """The enforcement of one cluster's quotas. It does nothing until there is one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.trusts_dumps = True  # While this is set, a dumped pod is never refused.
        self._namespaces: dict[str, _Namespace] = {}
        self._usages: Memo[Shape, PodUsage] = Memo(self._usage)
        self._charged: dict[Pod, PodUsage] = {}
        self._finished: dict[Identity, Counter[PodUsage]] = {}  # These are kept by their Jobs.
        # A dumped quota counts so many pod objects that the input has not shown yet.
        self._unlisted: dict[Account, int] = {}
        self._backlogs: dict[Identity, list[Backlog]] = {}
        self._backlog_of: dict[Pod, Backlog] = {}
        self._pod_watch = store.watch_pods(
            bound=self._wake_owner,
            readiness=self._wake_owner,
            reshaped=self._reshaped,
            terminating=self._terminating,
            removed=self._removed,
            withdrawn=self._withdrawn,
            start=False,
        )
        store.watch([ResourceQuota], self._quota_changed)
        store.watch([LimitRange, PriorityClass], self._defaults_changed)
        store.watch([ReplicaSet, ReplicationController, StatefulSet], self._set_changed)
        store.watch([Job], self._job_changed)

    def refusal(self, pod: Pod) -> Refusal | None:
        """Say why a pod that does not exist would be refused now, if it would."""
        space = self._namespaces.get(pod.namespace)
        return space.accounts.refusal(self._usages[pod.shape]) if space else None

    def reason(self, pod: Pod) -> Refusal:
        """Say why a pod that was refused has still not been made."""
        then = "nothing makes a bare pod again"
        if pod in self._backlog_of:
            then = "its controller has yet to try again"
        cause = "refused by a quota"
        return self.refusal(pod) or Refusal(cause, f"{cause}: there is room now, but {then}")

    def pending(self) -> dict[int, Pending]:
        return {pod.uid: Pending(False, self.reason(pod).message) for pod in self._store.refused}

    def uncreated_pods(self) -> Iterable[Pod]:
        return self._store.refused

    def explain(self, pod: Pod) -> list[str]:
        if pod in self._store.refused:
            refusal: Refusal | None = self.reason(pod)
        else:
            is_new = pod.key not in self._store.pods and not pod.gone
            refusal = self.refusal(pod) if is_new else None
        if refusal is None:
            return []
        usage = self._usages[pod.shape]
        accounts = self._namespaces[pod.namespace].accounts.covering(usage)
        details = [line for account in accounts for line in account.describe(usage)]
        return [f"The pod is not made: {refusal.message}", *details]

    def remedies(self, pod: Pod) -> list[str]:
        """Say what would get a refused pod past its quotas."""
        usage = self._usages[pod.shape]
        accounts = self._namespaces[pod.namespace].accounts.covering(usage)
        return [change for account in accounts for change in account.remedies(usage)]

    def _usage(self, shape: Shape) -> PodUsage:
        return usage_of(shape, self._store.admission.priority_class(""))

    def _admit(self, pod: Pod, exists: bool) -> bool:
        """Count a new pod against its quotas, or else refuse it. Return whether it is let in."""
        if (space := self._namespaces.get(pod.namespace)) is None or pod in self._charged:
            return True
        usage, now = self._usages[pod.shape], self._store.clock.now
        if earlier := space.bare_pods.get(pod.key):
            self._store.remove_pod(earlier, DELETED)
        if exists and self.trusts_dumps:
            self._count_as_listed(space, usage)
            self._charge(pod, usage)
            return True
        if pod.resubmits and space.next_retry == now:  # Earlier rows go first.
            space.retry()
        owner = None if pod.resubmits else owner_of(pod.shape)
        backlog = next((b for b in self._backlogs_of(owner) if b.usage == usage), None)
        # A pod does not pass those of its owner that were refused before it.
        refusal = space.accounts.refusal(usage) or (backlog.refusal if backlog else None)
        if refusal is None:
            self._charge(pod, usage)
            return True
        if pod.uid < 0:
            self._store.expect_pod(pod)
        cause = Cause("resourcequota", refusal.cause, CauseCode.QUOTA)
        self._store.ledger.wait(now, pod, cause, refusal.message)
        if backlog:
            if space.accounts.admits(usage):
                self._try_now(space, backlog)
        elif owner or pod.resubmits:
            backlog = self._new_backlog(space, usage, refusal, owner)
        else:
            space.bare_pods[pod.key] = pod
            return False
        backlog.pods[pod], self._backlog_of[pod] = None, backlog
        return False

    def _backlogs_of(self, owner: Identity | None) -> list[Backlog]:
        return self._backlogs.get(owner, []) if owner else []

    def _new_backlog(
        self, space: _Namespace, usage: PodUsage, refusal: Refusal, owner: Identity | None
    ) -> Backlog:
        delays = NO_DELAY if owner is None else JOB if owner[0] == "Job" else WORK_QUEUE
        backlog = Backlog(usage, refusal, delays, self._store.clock.now)
        backlog.fail()
        space.retries.put(backlog)
        if owner:
            self._backlogs.setdefault(owner, []).append(backlog)
        return backlog

    def _leave_backlog(self, pod: Pod) -> None:
        backlog = self._backlog_of.pop(pod)
        del backlog.pods[pod]
        owner = owner_of(pod.shape)
        if owner and not backlog.pods and backlog in self._backlogs_of(owner):
            self._backlogs[owner].remove(backlog)
            if not self._backlogs[owner]:
                del self._backlogs[owner]

    def _try_now(self, space: _Namespace, backlog: Backlog) -> None:
        now = self._store.clock.now
        backlog.catch_up(now)
        if backlog.next_try > now:
            backlog.next_try = now
            space.retries.put(backlog)
        space.plan_retry(now)

    def _attempt(self, space: _Namespace, backlog: Backlog) -> None:
        """Make as many of a backlog's refused pods as the quotas admit."""
        store = self._store
        while backlog.pods and space.accounts.admits(backlog.usage):
            pod = next(iter(backlog.pods))
            self._leave_backlog(pod)
            self._charge(pod, backlog.usage)
            store.ledger.wait(store.clock.now, pod, SCHEDULING)
            store.create_refused(pod)
        if backlog.pods:
            backlog.fail()
            space.retries.put(backlog)

    def _wake_owner(self, pod: Pod) -> None:
        """Let the pod's owner try again, as it does whenever one of its pods changes."""
        if self._backlogs:
            for backlog in self._backlogs_of(owner_of(pod.shape)):
                self._try_now(self._namespaces[pod.namespace], backlog)

    def _charge(self, pod: Pod, usage: PodUsage) -> None:
        self._charged[pod] = usage
        self._namespaces[pod.namespace].accounts.charge(usage, 1)

    def _free(self, namespace: str, usage: PodUsage, pods: int = 1) -> None:
        space = self._namespaces[namespace]
        space.accounts.charge(usage, -pods)
        space.plan_retry(self._store.clock.now)

    def _release(self, pod: Pod) -> None:
        if usage := self._charged.pop(pod, None):
            self._free(pod.namespace, usage)

    def _count_as_listed(self, space: _Namespace, usage: PodUsage) -> None:
        for account in space.accounts.covering(usage) if self._unlisted else ():
            if self._unlisted.get(account):
                self._unlisted[account] -= 1
                account.used[POD_OBJECTS] -= 1000

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if pod in self._charged:
            self._release(pod)
            self._charge(pod, self._usages[pod.shape])

    def _terminating(self, pod: Pod) -> None:
        if pod in self._charged:  # On a failed node, the pod outlasts its grace period.
            self._store.clock.at(pod.leaves, KUBELET, self._release, pod)
            self._wake_owner(pod)

    def _removed(self, pod: Pod) -> None:
        if pod.outcome == FINISHED and pod in self._charged and not pod.resubmits:
            self._keep_object(pod)
        self._release(pod)
        self._wake_owner(pod)

    def _keep_object(self, pod: Pod) -> None:
        """Go on counting a finished pod as an object, until its Job is deleted."""
        owner, usage = owner_of(pod.shape), self._charged[pod]._replace(amounts=_ONE_OBJECT)
        self._namespaces[pod.namespace].accounts.charge(usage, 1)
        if owner and owner[0] == "Job":
            self._finished.setdefault(owner, Counter())[usage] += 1
            job = self._store.all(Job).get(f"{owner[1]}/{owner[2]}")
            if job and job.spec.ttl_seconds_after_finished is not None:
                time = self._store.clock.now + job.spec.ttl_seconds_after_finished * SECOND
                self._store.clock.at(time, KUBELET, self._drop_objects, owner)

    def _drop_objects(self, owner: Identity) -> None:
        for usage, pods in self._finished.pop(owner, Counter()).items():
            self._free(owner[1], usage, pods)

    def _withdrawn(self, pod: Pod) -> None:
        if pod in self._backlog_of:
            self._leave_backlog(pod)
        else:
            del self._namespaces[pod.namespace].bare_pods[pod.key]

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        quota, store = new or old, self._store
        assert quota is not None
        if (space := self._namespaces.get(quota.namespace)) is None:
            space = self._namespaces[quota.namespace] = _Namespace(store.clock, self._attempt)
            store.admit_pod = self._admit
            self._pod_watch.start()
            for pod in store.pods.values():
                if pod.namespace == quota.namespace:
                    self._charge(pod, self._usages[pod.shape])
        if new:
            self._open(space.accounts.put(new), new)
        else:
            space.accounts.remove(quota.name)
        space.plan_retry(store.clock.now)

    def _open(self, account: Account, quota: ResourceQuota) -> None:
        """Take from a dumped quota the count of finished pods, and warn of what is not enforced."""
        if (unlisted := quota.status.used.get(POD_OBJECTS, 0) - account.used[POD_OBJECTS]) > 0:
            self._unlisted[account] = unlisted // 1000
            account.used[POD_OBJECTS] += unlisted
        for resource in quota.spec.hard:
            if full_name(resource):
                continue
            if resource.endswith(_NOT_ENFORCED):
                text: str = Assumption(
                    "only limits on pods are enforced, not those on workloads or volume claims, so"
                    " more may run here than would: check those by hand"
                )
                self._store.ledger.warn(text, f"{TITLE} {quota.key}")
            elif (
                "/" in resource and not resource.startswith("count/") and ".k8s.io/" not in resource
            ):
                meant = f"requests.{resource.removeprefix('limits.')}"
                text = f"{resource} limits nothing, as in Kubernetes: write {meant}"
                self._store.ledger.warn(text, f"{TITLE} {quota.key}")

    def _defaults_changed(self, old: Any, new: Any) -> None:
        """Give refused pods the new defaults, since each try passes through admission anew."""
        self._usages.clear()
        store = self._store
        if not isinstance(changed := new or old, LimitRange):
            return
        for backlog in dict.fromkeys(self._backlog_of.values()):
            pods = [pod for pod in backlog.pods if not pod.admission_request]
            if pods and pods[0].namespace == changed.namespace:
                for pod in pods:
                    store.readmit(pod)
                backlog.usage, space = self._usages[pods[0].shape], self._namespaces[pod.namespace]
                space.retries.put(backlog)
                space.plan_retry(store.clock.now)

    def _set_changed(self, old: Any, new: Any) -> None:
        """Drop the refused pods of an earlier template, so that the owner asks for new ones."""
        if self._backlogs and old and new and old.spec.template != new.spec.template:
            backlogs = self._backlogs_of((type(new).__name__, new.namespace, new.name))
            for pod in [pod for backlog in backlogs for pod in backlog.pods]:
                self._store.remove_pod(pod, DELETED)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and not new:
            self._drop_objects(("Job", old.namespace, old.name))
