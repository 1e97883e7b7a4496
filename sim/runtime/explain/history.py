"""What the ledger tells an explanation: a pod's preemptions, or why the pod is not there."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.engine.ledger import FINISHED, Ledger, Traits
from sim.objects.meta import qualified
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND, format_duration
from sim.runtime.control_plane import ControlPlane

_MOST_SHOWN = 10
_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")

Choice = Callable[[str, Traits], bool]  # of pods, by name and traits


class Kin(NamedTuple):
    """The pods whose preemptions count as one pod's: its job's, and others of its name.

    Kueue and Karmada preempt for a whole job, and the ledger names just one of its pods.
    """

    pods: frozenset[int] = frozenset()
    workloads: frozenset[str] = frozenset()
    within: tuple[str, str] = ("", "")  # the cluster and workload in which `names` holds
    names: str = ""  # a pattern

    @classmethod
    def of(cls, plane: ControlPlane, pod: Pod) -> Kin:
        admission_request, gang, owner = pod.admission_request, pod.gang, pod.shape.template.owner
        pods, names = {pod.uid}, re.escape(pod.name)
        if admission_request or gang:
            pods |= {
                each.uid
                for each in plane_pods(plane)
                if (admission_request and each.admission_request is admission_request)
                or (gang and each.gang is gang)
            }
        if (
            admission_request and admission_request.is_row
        ):  # with an index, and a serial if the name was taken
            names = re.escape(admission_request.meta.name) + r"(-\d+){0,2}"
        whole = [pod.shape.workload] if owner and owner.kind not in _SERVICES else []
        return cls(frozenset(pods), frozenset(whole), (plane.name, pod.shape.workload), names)

    def has(self, number: int, name: str, traits: Traits) -> bool:
        if number in self.pods or traits.workload in self.workloads:
            return True
        near = (traits.cluster, traits.workload) == self.within
        return near and bool(re.fullmatch(self.names, name))


def plane_pods(plane: ControlPlane) -> Iterator[Pod]:
    """With those that are only announced."""
    yield from plane.store.pods.values()
    for tier in plane.tiers:
        yield from tier.uncreated_pods()


class Preemptions(NamedTuple):
    """Each row has `time`, `preemptor`, `victim` and `node`."""

    preempted: Sequence[dict[str, Any]] = ()
    preempted_by: Sequence[dict[str, Any]] = ()

    @classmethod
    def of(cls, ledger: Ledger, kin: Kin) -> Preemptions:
        if not len(ledger.preemptions):
            return cls()
        rows, names, nodes = ledger.preemptions.columns(), ledger.pod_names, list(ledger.node_names)
        involved = np.union1d(rows["preemptor"], rows["victim"])
        traits = dict(zip(involved.tolist(), _traits(ledger, involved), strict=True))
        ours = [pod for pod, each in traits.items() if kin.has(pod, names[pod], each)]

        def key(pod: int) -> str:
            return qualified(traits[pod].cluster, f"{traits[pod].namespace}/{names[pod]}")

        def as_role(role: str) -> list[dict[str, Any]]:
            return [
                {
                    "time": int(rows["time"][i]) / SECOND,
                    "preemptor": key(rows["preemptor"][i]),
                    "victim": key(rows["victim"][i]),
                    "node": nodes[rows["node"][i]],
                }
                for i in np.flatnonzero(np.isin(rows[role], ours))
            ]

        return cls(as_role("preemptor"), as_role("victim"))

    def lines(self) -> Iterator[str]:
        for title, rows in (
            ("It preempted", self.preempted),
            ("It was preempted", self.preempted_by),
        ):
            # The replicas in a member without nodes all have one name.
            alike = list(Counter(tuple(row.values()) for row in rows).items())
            acts: defaultdict[str, list[str]] = defaultdict(list)
            for (time, preemptor, victim, node), size in alike[:_MOST_SHOWN]:
                many = f" ({size:,} pods)" * (size > 1)
                act = f"At {format_duration(time)}, for {preemptor}"
                acts[act].append(f"{victim} on {node}{many}")
            yield from ["", title] if rows else []
            for act, victims in acts.items():
                yield from (f"  {act}", *(f"    {victim}" for victim in victims))
            if rest := sum(size for _, size in alike[_MOST_SHOWN:]):
                yield f"  and {rest:,} more"


def absence(ledger: Ledger, chosen: Choice, now: int) -> str | None:
    """Why none of the chosen pods is there at `now`, which may be in the ledger's past."""
    traits = _traits(ledger, slice(None))
    pods = np.flatnonzero(list(map(chosen, ledger.pod_names, traits)))
    if not len(pods):
        return None
    submitted = ledger.pods.columns()["submitted"][pods]
    if (first := int(submitted.min())) > now:
        return not_yet(first, now)
    pods, endings = pods[submitted <= now], ledger.endings.columns()
    ended = np.flatnonzero(np.isin(endings["pod"], pods) & (endings["time"] <= now))
    if not np.isin(pods, endings["pod"][ended]).all():
        return None
    outcome = list(ledger.outcomes)[endings["outcome"][ended[-1]]]
    how = outcome if outcome == FINISHED else f"was {outcome}"
    last = "" if len(pods) == 1 else "its last pod "
    end = _time(int(endings["time"][ended[-1]]))
    return f"had ended by {_time(now)}: it arrived at {_time(first)}, and {last}{how} at {end}"


def not_yet(arrival: int, now: int) -> str:
    return f"has not arrived yet at {_time(now)}: it arrives at {_time(arrival)}"


def _traits(ledger: Ledger, pods: Any) -> list[Traits]:
    traits, shapes = list(ledger.traits), ledger.pods.columns()["shape"][pods]
    return [traits[code] for code in ledger.shapes.columns()["traits"][shapes].tolist()]


def _time(time: int) -> str:
    return format_duration(time / SECOND)
