"""The capacity plugin's caps on the devices that a queue's pods claim."""

from __future__ import annotations

from collections.abc import Iterable

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.devices import Claim
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.groups import PIPELINED, PLACED, PodGroupInfo, QueueInfo
from sim.tiers.volcano.plugins.queue_tree import QueueTree, exceeded

_CLASS = "deviceclass/"


class DeviceCaps:
    """This holds queues to the keys of their `capability` that name a device class.

    Amounts are in thousandths. A claim counts once, however many of a queue's pods share it.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._caps: dict[QueueInfo, Amounts] = {}
        self._enqueued: dict[QueueInfo, Amounts] = {}
        # These claims have no owner. The queues' sums count their users under their keys.
        self._shared: dict[str, Amounts] = {}

    def read_caps(self, tree: QueueTree) -> None:
        self._paths = tree.paths
        self._caps = {
            queue: caps
            for queue in tree.paths
            if (
                caps := Amounts(
                    {r: n for r, n in queue.object.spec.capability.items() if _CLASS in r and n}
                )
            )
        }

    def open(self) -> None:
        self._enqueued = {}

    def refuses_pod(self, queue: QueueInfo, pod: Pod) -> str:
        if not (self._caps and pod.spec.resource_claims):
            return ""
        return self._refuses(queue, self._claimed_by([pod]), {})

    def refuses_enqueue(self, group: PodGroupInfo) -> str:
        if not (self._caps and group.queue):
            return ""
        return self._refuses(group.queue, self._minimum_of(group), self._enqueued)

    def enqueued(self, group: PodGroupInfo) -> None:
        if self._caps and group.queue:
            devices = self._devices(self._minimum_of(group))
            for queue in self._paths[group.queue]:
                self._enqueued.setdefault(queue, Amounts()).add(devices)

    def _refuses(
        self, leaf: QueueInfo, claimed: Amounts, promised: dict[QueueInfo, Amounts]
    ) -> str:
        for queue in filter(self._caps.__contains__, self._paths[leaf]):
            held = Amounts()
            for below, path in self._paths.items():
                if queue in path:
                    held.add(below.sum_over(self._held_by))
            caps, used = self._caps[queue], self._devices(held)
            more = self._devices(held.add(claimed)).beyond(used)
            asked = Amounts({name: more[name] for name in caps})
            if short := exceeded(asked, used.add(promised.get(queue, {})), caps):
                return f"queue {queue.name} is at its limit of {short}"
        return ""

    def _minimum_of(self, group: PodGroupInfo) -> Amounts:
        claiming = [pod for pod in group.status if pod.spec.resource_claims]
        return self._claimed_by(claiming[: group.min_member])

    def _held_by(self, group: PodGroupInfo) -> Amounts:
        return self._claimed_by([*group.pods[PLACED], *group.pods[PIPELINED]])

    def _claimed_by(self, pods: Iterable[Pod]) -> Amounts:
        """Add up the devices of the pods' own claims, and count the users of shared ones."""
        total = Amounts()
        for pod in pods:
            claims = self._cluster.part(Claims).of(pod)
            for claim in () if isinstance(claims, str) else claims:
                if claim.owner:
                    total.add(_asked_by(claim))
                else:
                    self._shared[claim.key] = _asked_by(claim)
                    total[claim.key] += 1
        return total

    def _devices(self, claimed: Amounts) -> Amounts:
        """Replace the shared claims in a sum by their devices."""
        total = Amounts()
        for key, amount in claimed.items():
            if amount:
                total.add(self._shared.get(key, {key: amount}))
        return total


def _asked_by(claim: Claim) -> Amounts:
    """Return what a claim asks for. Volcano counts only the requests for an exact number."""
    total = Amounts()
    for request in claim.devices.requests:
        if (option := request.exactly) and option.allocation_mode != "All":
            key, count = _CLASS + option.device_class_name, option.count or 1
            total[key] += count * 1000
            total.add({f"{name}.{key}": n for name, n in option.capacity.requests.items()}, count)
    return total
