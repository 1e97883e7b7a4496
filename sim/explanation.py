"""What `explain` returns."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Any

from sim.engine.batch import Batch, is_pod
from sim.inputs.loading import read_documents
from sim.objects.decoding import suggestion
from sim.objects.duration import SECOND, format_duration
from sim.objects.errors import InputError
from sim.objects.pod import Pod
from sim.objects.shape import Shape
from sim.objects.workloads import Workload, pod_template
from sim.report.text import count, printable
from sim.scheduler.explain import Findings, examine
from sim.world import World

_NODES_SHOWN, _NAMES_SHOWN = 10, 4


class Explanation:
    """What the scheduler makes of one pod at one moment, on every node."""

    def __init__(self, pod: str, seconds: float, node: str | None, findings: Findings) -> None:
        self._pod, self._seconds, self._node, self._found = pod, seconds, node, findings

    def to_dict(self) -> dict[str, Any]:
        """`feasible`, `rejected`, `scores`, `total`, `best`, `message`, `preemption` and more."""
        about = {"pod": self._pod, "time": self._seconds, "node": self._node}
        return about | dataclasses.asdict(self._found)

    def _placed_on(self, node: str | None) -> Explanation:
        return Explanation(self._pod, self._seconds, node, self._found)

    def __repr__(self) -> str:
        found = self._found
        nodes = len(found.feasible) + len(found.rejected)
        lines = [
            f"Pod {self._pod}, at {format_duration(self._seconds)}: "
            f"fits {len(found.feasible):,} of {count(nodes, 'node')}"
            + (f", and is placed on {self._node}" if self._node else "")
        ]
        for title, said in found.tiers.items():
            lines += ["", title, *(f"  {line}" for line in said)]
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
        lines = ["", f"Scores, times their weights (* best: {count(len(found.best), 'node')})"]
        for first, *cells in table:
            numbers = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
            lines.append("  " + "  ".join([first.ljust(widths[0]), *numbers]))
        if len(ranked) > len(shown):
            lines.append(f"  and {len(ranked) - len(shown):,} more")
        if self._node and self._node not in found.best:
            lines.append("  A run samples the nodes of a large cluster, so it can miss the best.")
        return lines


def explain_now(world: World, pod: Pod) -> Explanation:
    found = examine(world.scheduler, pod)
    found.tiers = {tier.title: said for tier in world.tiers if (said := tier.explain(pod))}
    return Explanation(pod.key, world.clock.now / SECOND, pod.node, found)


def is_called(pod: Pod, name: str) -> bool:
    """A name may leave out the namespace, or be that of the pod's workload."""
    workload = pod.shape.workload
    return name in (pod.key, pod.name, workload) or workload.endswith(f"/{name}")


def pod_called(world: World, name: str) -> Pod | None:
    """Of several, one that is waiting."""
    pods = world.store.pods
    if exact := pods.get(name) or pods.get(f"default/{name}"):
        return exact
    unmade = [pod for tier in world.tiers for pod in tier.announced()]
    found = [pod for pod in (*pods.values(), *unmade) if is_called(pod, name)]
    return min(found, key=lambda pod: (pod.name != name, pod.node is not None), default=None)


def unknown_pod(world: World, name: str) -> InputError:
    close = suggestion(name.rpartition("/")[2], world.ledger.pod_names[:20_000])
    return InputError(f"{name}: there is no such pod, workload or file{close}")


def pod_described(world: World, given: Any) -> Pod:
    """A pod that is not in the cluster, from its manifest or from that of its workload."""
    documents = read_documents(given, world.ledger.warn)
    batch = Batch(world.store, documents)
    pods = batch.new_pods
    for each in batch.objects:
        if isinstance(each, Workload):
            shape: Shape = batch.admission.admit(pod_template(each, world.store.templates))
            pods.append(Pod(each.name, shape))
    if len(pods) != 1:
        where = documents[0].source if documents else str(given)
        finished = " that has not finished" if any(map(is_pod, documents)) and not pods else ""
        raise InputError(f"{where}: explain takes one pod or workload{finished}, not {len(pods)}")
    known = world.store.pods.get(pods[0].key)
    return known if known and known.shape is pods[0].shape else pods[0]
