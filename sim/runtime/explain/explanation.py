"""What `explain` returns."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Any

from sim.controllers.quotas.enforcement import TITLE as QUOTA
from sim.objects.values.duration import format_duration
from sim.runtime.explain.history import Preemptions, RelatedPods
from sim.scheduler.explain.findings import Findings
from sim.util.text import aligned, and_more, counted, first_few, first_lines, printable

_NODES_SHOWN, _NAMES_SHOWN = 10, 4


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What each tier makes of one pod at one moment, and what the scheduler finds on each node."""

    _pod: str
    _seconds: float
    _node: str | None
    _findings: Findings
    _cluster: str | None = ""  # It is None if no node plays a part, as on a hub.
    _related: RelatedPods = dataclasses.field(default_factory=RelatedPods)
    _preemptions: Preemptions = dataclasses.field(default_factory=Preemptions)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, with `feasible`, `rejected`, `scores`, `best`, `message` and more."""
        about = {"pod": self._pod, "time": self._seconds, "node": self._node}
        past = {name: list(map(dict, rows)) for name, rows in self._preemptions._asdict().items()}
        return (
            about | {"cluster": self._cluster or None} | dataclasses.asdict(self._findings) | past
        )

    def __repr__(self) -> str:
        findings, lines = self._findings, [self._heading()]
        for title, said in findings.tiers.items():
            lines += ["", title, *(f"  {line}" for line in said)]
        lines += [*self._remedies(), *self._preemptions.lines()]
        if findings.held:
            lines += ["", f"Not in the queue: {findings.held}"]
        if findings.message and findings.message != findings.held:
            lines += ["", "FailedScheduling", f"  {findings.message}"]
        if findings.preemption:
            lines += ["", f"Would preempt on {findings.preemption['node']}"]
            lines += [f"  {victim}" for victim in findings.preemption["victims"]]
        lines += self._refusals() + self._scores()
        return "\n".join(map(printable, lines))

    def _heading(self) -> str:
        when = format_duration(self._seconds)
        if self._cluster is None:
            return f"{self._pod}, at {when}"
        feasible = len(self._findings.feasible)
        nodes = counted(feasible + len(self._findings.rejected), "node")
        member = f" in {self._cluster}" if self._cluster else ""
        placed = f", and is placed on {self._node}" if self._node else ""
        if QUOTA in self._findings.tiers and not self._node:
            placed = f", {'but' if feasible else 'and'} a ResourceQuota keeps it from being made"
        return f"Pod {self._pod}{member}, at {when}: fits {feasible:,} of {nodes}{placed}"

    def _remedies(self) -> list[str]:
        why, remedies = self._findings.why, self._findings.remedies
        reasons = [f"  {text}" for text in self._findings.too_large]
        reasons += [f"  On {counted(row['nodes'], 'node')}, {row['text']}" for row in why]
        lines = ["", "Why no node takes it", *first_lines(reasons, _NODES_SHOWN, "  ")] * bool(why)
        if remedies and not self._findings.preemption:
            lines += ["", "The smallest change that would give it a node"]
            for number, remedy in enumerate(remedies):
                changes = ", and ".join(remedy["changes"])
                lines.append(f"  {'Or for' if number else 'For'} {remedy['node']}: {changes}")
        return lines

    def _refusals(self) -> list[str]:
        nodes_by_reason: defaultdict[str, list[str]] = defaultdict(list)
        for node, refusal in self._findings.rejected.items():
            nodes_by_reason[f"{refusal['plugin']}: {', '.join(refusal['reasons'])}"].append(node)
        lines = ["", "Refused"] if nodes_by_reason else []
        for reason, names in sorted(nodes_by_reason.items(), key=lambda item: -len(item[1])):
            details = [
                f"    {name}: {text}"
                for name in names[:_NAMES_SHOWN]
                for text in self._findings.details.get(name, ())
            ]
            lines.append(f"  {reason}")
            if len(names) > _NAMES_SHOWN or not details:
                lines.append(f"    {first_few(names, _NAMES_SHOWN)}")
            lines += details
        return lines

    def _scores(self) -> list[str]:
        totals, scores, best = self._findings.total, self._findings.scores, self._findings.best
        if not totals:
            return []
        ranked = sorted(totals, key=lambda node: (-totals[node], node != self._node))
        shown = ranked[:_NODES_SHOWN]
        if self._node in ranked[_NODES_SHOWN:]:
            shown.append(str(self._node))
        plugins = [name for name in scores[shown[0]] if any(scores[node][name] for node in shown)]
        table = [["node", "total", *(name.removeprefix("NodeResources") for name in plugins)]]
        for node in shown:
            numbers = [totals[node], *(scores[node][plugin] for plugin in plugins)]
            label = f"{node} *" if node in best else node
            table.append([label, *(f"{round(number, 1):g}" for number in numbers)])
        lines = ["", f"Scores, times their weights (* best: {counted(len(best), 'node')})"]
        lines += [f"  {line}" for line in aligned(table)]
        if rest := and_more(len(ranked) - len(shown), "  {}"):
            lines.append(rest)
        if self._node and self._node not in best:
            lines.append("  A run samples the nodes of a large cluster, so it can miss the best.")
        return lines
