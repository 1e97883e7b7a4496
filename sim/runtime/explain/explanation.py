"""What `explain` returns."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.engine.api.job_sets import first_pod
from sim.engine.api.kinds import is_pod
from sim.engine.api.transaction import Transaction
from sim.engine.ledger import Traits
from sim.engine.rows import PodRows
from sim.inputs.loading import read_documents
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.node import Node
from sim.objects.kinds.workloads import Workload
from sim.objects.meta import CLUSTER
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND, format_duration
from sim.runtime.control_plane import ControlPlane
from sim.runtime.explain.history import Kin, Preemptions, absence, not_yet, plane_pods
from sim.runtime.world import World
from sim.scheduler.explain import Findings, examine
from sim.tiers.multicluster.hub.explain import placements_called, sections, waits
from sim.tiers.multicluster.hub.routing import Routes
from sim.util.text import counted, printable

_NODES_SHOWN, _NAMES_SHOWN = 10, 4


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What each tier makes of one pod at one moment, and the scheduler on every node."""

    _pod: str
    _seconds: float
    _node: str | None
    _found: Findings
    _cluster: str | None = ""  # None: no node comes into it, as on a hub
    _kin: Kin = dataclasses.field(default_factory=Kin)
    _preemptions: Preemptions = dataclasses.field(default_factory=Preemptions)

    def to_dict(self) -> dict[str, Any]:
        """`feasible`, `rejected`, `scores`, `total`, `best`, `message`, `preemption` and more."""
        about = {"pod": self._pod, "time": self._seconds, "node": self._node}
        past = {name: list(map(dict, rows)) for name, rows in self._preemptions._asdict().items()}
        return about | {"cluster": self._cluster or None} | dataclasses.asdict(self._found) | past

    def __repr__(self) -> str:
        found, when = self._found, format_duration(self._seconds)
        nodes = len(found.feasible) + len(found.rejected)
        lines = [
            f"{self._pod}, at {when}"
            if self._cluster is None
            else f"Pod {self._pod}{f' in {self._cluster}' * bool(self._cluster)}, at {when}: "
            f"fits {len(found.feasible):,} of {counted(nodes, 'node')}"
            + (f", and is placed on {self._node}" if self._node else "")
        ]
        for title, said in found.tiers.items():
            lines += ["", title, *(f"  {line}" for line in said)]
        lines += self._preemptions.lines()
        if found.held:
            lines += ["", f"Not in the queue: {found.held}"]
        if found.message and found.message != found.held:
            lines += ["", "FailedScheduling", f"  {found.message}"]
        if found.preemption:
            lines += ["", f"Would preempt on {found.preemption['node']}"]
            lines += [f"  {victim}" for victim in found.preemption["victims"]]
        lines += self._refusals() + self._scores()
        return "\n".join(map(printable, lines))

    def _refusals(self) -> list[str]:
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for node, said in self._found.rejected.items():
            groups[f"{said['plugin']}: {', '.join(said['reasons'])}"].append(node)
        lines = ["", "Refused"] if groups else []
        for why, names in sorted(groups.items(), key=lambda item: -len(item[1])):
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
            shown, details = names[:_NAMES_SHOWN], self._found.details
            detailed = [f"    {name}: {text}" for name in shown for text in details.get(name, ())]
            listed = [f"    {', '.join(shown)}{more}"] * bool(more or not detailed)
            lines += [f"  {why}", *listed, *detailed]
        return lines

    def _scores(self) -> list[str]:
        found = self._found
        if not found.total:
            return []
        ranked = sorted(found.total, key=lambda node: (-found.total[node], node != self._node))
        shown = ranked[:_NODES_SHOWN]
        if self._node in ranked[_NODES_SHOWN:]:
            shown.append(str(self._node))
        plugins = [p for p in found.scores[shown[0]] if any(found.scores[n][p] for n in shown)]
        table = [["node", "total", *(name.removeprefix("NodeResources") for name in plugins)]]
        for node in shown:
            scores = [found.total[node], *(found.scores[node][plugin] for plugin in plugins)]
            table.append(
                [node + " *" * (node in found.best), *(f"{round(n, 1):g}" for n in scores)]
            )
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["", f"Scores, times their weights (* best: {counted(len(found.best), 'node')})"]
        for first, *cells in table:
            numbers = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
            lines.append("  " + "  ".join([first.ljust(widths[0]), *numbers]))
        if len(ranked) > len(shown):
            lines.append(f"  and {len(ranked) - len(shown):,} more")
        if self._node and self._node not in found.best:
            lines.append("  A run samples the nodes of a large cluster, so it can miss the best.")
        return lines


class Subject(NamedTuple):
    plane: ControlPlane
    pod: Pod


def explain_now(world: World, subject: Subject) -> Explanation:
    plane, pod = subject
    store = plane.store
    alone = (
        store.admission_hook.active and not store.all(Node)
        if store.unlimited is None
        else store.unlimited
    )
    found = Findings() if alone else examine(plane.scheduler, store.admission_hook.preview(pod))
    delivery = world.hub.by_workload.get(pod.shape.workload) if plane.name else None
    found.tiers = sections(world.hub, delivery.placements) if delivery else {}
    found.tiers |= {tier.title: said for tier in plane.tiers if (said := tier.explain(pod))}
    cluster = None if alone and found.tiers else plane.name
    return Explanation(
        pod.key, world.clock.now / SECOND, pod.node, found, cluster, Kin.of(plane, pod)
    )


def concluded(world: World, subject: Subject, explanation: Explanation) -> Explanation:
    """With where the pod went since, its preemptions and, if they or a hub add to it, its wait."""
    found, pod = explanation._found, subject.pod
    if pod.uid < 0:  # it is not in the cluster
        return explanation
    past = Preemptions.of(world.ledger, explanation._kin)
    delayed = subject.plane.name or past.preempted
    if delayed and (said := waits(world.ledger, pod.uid, world.clock.now)):
        found = dataclasses.replace(found, tiers=found.tiers | {"Its wait": said})
    return dataclasses.replace(explanation, _node=pod.node, _found=found, _preemptions=past)


def explain_described(world: World, given: Any) -> Explanation:
    subject = _pod_described(world, given)
    return concluded(world, subject, explain_now(world, subject))


def explain_named(world: World, name: str) -> Explanation | None:
    """A pod of that name or workload, or else what the hub has under it."""
    if subject := pod_called(world, name):
        return concluded(world, subject, explain_now(world, subject))
    if found := placements_called(world.hub, name):
        tiers = sections(world.hub, found[1])
        tiers = tiers or {"Hub": ["No placement or policy selects it, so it makes no pods"]}
        deliveries = (world.hub.deliveries[key] for each in found[1] for key in each.keys)
        kin = Kin(workloads=frozenset(each.workload for each in deliveries))
        now, past = world.clock.now / SECOND, Preemptions.of(world.ledger, kin)
        return Explanation(found[0], now, None, Findings(tiers=tiers), None, kin, past)
    return None


def is_called(subject: Subject, name: str) -> bool:
    plane, pod = subject
    if pod.admission_request and (
        name == pod.admission_request.key or pod.admission_request.key.endswith(f"/{name}")
    ):
        return True
    if pod.gang and f"/{plane.name}/{pod.gang.name}".endswith(f"/{name}"):
        return True
    return _means(name, plane.name, pod.namespace, pod.name, pod.shape.workload)


def _means(name: str, cluster: str, namespace: str, pod: str, workload: str) -> bool:
    """A name may leave out the member and the namespace, or be that of the pod's workload."""
    names = (name, name.removeprefix(f"{cluster}/"))
    kind, _, rest = workload.partition("/")
    if name.lower() in (workload, f"{kind}/{rest.rpartition('/')[2]}"):  # as kubectl has it
        return True
    return any(
        n in (f"{namespace}/{pod}", pod, workload) or workload.endswith(f"/{n}") for n in names
    )


def pod_called(world: World, name: str) -> Subject | None:
    """Of several, one that is waiting."""
    pods = world.store.pods
    if exact := pods.get(name) or pods.get(f"default/{name}"):
        return Subject(world.home, exact)
    everyone = (Subject(plane, pod) for plane in world.planes.values() for pod in plane_pods(plane))
    bare = name.rpartition("/")[2]
    return min(
        (each for each in everyone if is_called(each, name)),
        key=lambda each: (each.pod.name != bare, each.pod.node is not None),
        default=None,
    )


def why_absent(world: World, name: str, now: int, tables: Sequence[PodRows] = ()) -> str | None:
    """That what has this name had ended by `now`, or was still to come, if either is known."""
    bare = name.rpartition("/")[2]
    text = printable(bare)  # Arrow takes no bytes that are not UTF-8
    rows = [(each, row) for each in tables if (row := each.names.index(text).as_py()) >= 0]
    of_job = {
        f"{bare}-{i}" for each, row in rows if each.pods[row] > 1 for i in range(each.pods[row])
    }

    def chosen(pod: str, traits: Traits) -> bool:
        pod = bare if pod in of_job else pod
        return _means(name, traits.cluster, traits.namespace, pod, traits.workload)

    if said := absence(world.ledger, chosen, now):
        return said
    due = [
        int(each.arrival[row])
        for each, row in rows
        if _means(name, each.cluster, each.templates[each.template[row]].namespace, bare, "")
    ]
    return not_yet(min(due), now) if due and min(due) > now else None


def missing_pod(world: World, name: str, why: str | None) -> InputError:
    if why:
        return InputError(f"{name} {why}")
    placements = [each.rpartition("/")[2] for _, each in world.hub.placements]
    known = [each for each in (*world.ledger.pod_names[:20_000], *placements) if each != name]
    close = suggestion(name.rpartition("/")[2], known)
    return InputError(f"{name}: there is no such pod, workload or file{close}")


def _pod_described(world: World, given: Any) -> Subject:
    """A pod that is not in the cluster, from its manifest or from that of its workload."""
    documents = read_documents(given, world.ledger.warn)
    routes = Routes.of(documents, ())
    name = next(iter(routes.named), "")
    if name not in world.planes or (world.is_hub and not name):
        known = ", ".join([each for each in world.planes if each][:_NAMES_SHOWN]) or "none"
        raise InputError(
            f"{documents[0] if documents else given}: name a member with nodes in the annotation"
            f" {CLUSTER} (such as: {known})"
        )
    plane = world.planes[name]
    batch = Transaction(plane.store, documents)
    pods = batch.new_pods
    for each in batch.objects:
        if isinstance(each, Workload | FrameworkJob):
            pods += first_pod(each, batch.admission, plane.store.templates)
    if len(pods) != 1:
        where = documents[0].source if documents else str(given)
        finished = " that has not finished" if any(map(is_pod, documents)) and not pods else ""
        raise InputError(f"{where}: explain takes one pod or workload{finished}, not {len(pods)}")
    there = plane.store.pods.get(pods[0].key)
    return Subject(plane, there if there and there.shape is pods[0].shape else pods[0])
