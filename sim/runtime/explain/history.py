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
from sim.util.arrays import Ints

_MOST_SHOWN = 10
_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")

Choice = Callable[[str, Traits], bool]  # It picks pods by their names and traits.


class RelatedPods(NamedTuple):
    """The pods whose preemptions count as one pod's: its job's, and others of its name.

    Kueue and Karmada preempt for a whole job, and the ledger names just one of its pods.
    """

    pods: frozenset[int] = frozenset()
    workloads: frozenset[str] = frozenset()
    # Pods of this cluster and workload count too, if their names match the pattern.
    within: tuple[str, str] = ("", "")
    name_pattern: str = ""

    @classmethod
    def of(cls, plane: ControlPlane, pod: Pod) -> RelatedPods:
        request, gang, owner = pod.admission_request, pod.gang, pod.shape.template.owner
        pods, pattern = {pod.uid}, re.escape(pod.name)
        if request or gang:
            pods |= {
                other.uid
                for other in plane.all_pods()
                if (request and other.admission_request is request) or (gang and other.gang is gang)
            }
        if request and request.is_row:
            # A row's pods add an index to its name, and a serial number if that name was taken.
            pattern = re.escape(request.meta.name) + r"(-\d+){0,2}"
        jobs = [pod.shape.workload] if owner and owner.kind not in _SERVICES else []
        return cls(frozenset(pods), frozenset(jobs), (plane.name, pod.shape.workload), pattern)

    def has(self, number: int, name: str, traits: Traits) -> bool:
        if number in self.pods or traits.workload in self.workloads:
            return True
        same_workload = (traits.cluster, traits.workload) == self.within
        return same_workload and bool(re.fullmatch(self.name_pattern, name))


class Preemptions(NamedTuple):
    """The preemptions that some pods made, and those that they suffered.

    Each row has `time`, `preemptor`, `victim` and `node`.
    """

    preempted: Sequence[dict[str, Any]] = ()
    preempted_by: Sequence[dict[str, Any]] = ()

    @classmethod
    def of(cls, ledger: Ledger, related: RelatedPods) -> Preemptions:
        if not len(ledger.preemptions):
            return cls()
        rows, names, nodes = ledger.preemptions.columns(), ledger.pod_names, list(ledger.node_names)
        involved = np.union1d(rows["preemptor"], rows["victim"])
        traits = dict(zip(involved.tolist(), _traits(ledger, involved), strict=True))
        involved_here = [pod for pod, each in traits.items() if related.has(pod, names[pod], each)]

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
                for i in np.flatnonzero(np.isin(rows[role], involved_here))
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
                many = f" ({size:,} pods)" if size > 1 else ""
                act = f"At {format_duration(time)}, for {preemptor}"
                acts[act].append(f"{victim} on {node}{many}")
            if rows:
                yield from ("", title)
            for act, victims in acts.items():
                yield from (f"  {act}", *(f"    {victim}" for victim in victims))
            if rest := sum(size for _, size in alike[_MOST_SHOWN:]):
                yield f"  and {rest:,} more"


def absence(ledger: Ledger, chosen: Choice, now: int) -> str | None:
    """Say why none of the chosen pods is there at `now`, which may be in the ledger's past.

    Return None if there never was such a pod, or if one is there.
    """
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


def _traits(ledger: Ledger, pods: Ints | slice) -> list[Traits]:
    traits, shapes = list(ledger.traits), ledger.pods.columns()["shape"][pods]
    return [traits[code] for code in ledger.shapes.columns()["traits"][shapes].tolist()]


def _time(time: int) -> str:
    return format_duration(time / SECOND)
