"""Imports a cluster's history from Prometheus, and writes it as a recording."""

from __future__ import annotations

import heapq
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, Any

import msgspec

from sim.engine.limits import MAX_FILE_BYTES
from sim.inputs.input_warnings import InputWarnings
from sim.inputs.loading import read_documents
from sim.inputs.recordings.lines import ADDED, DELETED, HEADER, IMPORTED, MODIFIED, USAGE
from sim.live.output import output_to
from sim.live.prometheus.checkpoint import checkpoint_beside
from sim.live.prometheus.client import Access, Client
from sim.live.prometheus.dump import Dump, Manifest
from sim.live.prometheus.manifests import PodManifests, identity
from sim.live.prometheus.nodes import NodeLife, NodeReader
from sim.live.prometheus.owners import Line, owner_lines
from sim.live.prometheus.pods import PodLife, PodReader
from sim.live.prometheus.queries import HOUR, Queries
from sim.live.prometheus.scrapes import Scrapes, date, find_scrapes
from sim.live.prometheus.usage import CPU_SECONDS, UsageReader
from sim.live.prometheus.workloads import Workloads
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.values.duration import SECOND, Duration, Timestamp, format_duration
from sim.util.garbage_collection import fewer_collections
from sim.util.text import counted

Moment = str | float | datetime


@dataclass(frozen=True)
class History:
    """What an import has written. Give it to a run like a path."""

    path: Path
    start: datetime
    end: datetime
    pods: int
    nodes: int
    cpu_hours: float  # The pods requested this much while they were on nodes.
    matched: int  # This many pods have an owner in the dump.
    measured: int  # This many workloads have their real use.
    warnings: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        length = format_duration((self.end - self.start).total_seconds())
        parts = [
            f"{counted(self.pods, 'pod')} on {counted(self.nodes, 'node')}, over {length} from "
            f"{date(self.start.timestamp())}. They requested {self.cpu_hours:,.0f} CPU-hours."
        ]
        if self.matched:
            share = math.floor(1000 * self.matched / self.pods) / 10
            parts.append(f"{share:g}% of the pods have an owner in the dump.")
        if self.measured:
            parts.append(f"The real use of {counted(self.measured, 'workload')} is known.")
        return " ".join(parts)


def history(
    url: str,
    output: str | os.PathLike[str],
    *,
    since: str | float | timedelta | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    dump: Any = None,
    selector: str = "",
    usage: bool = True,
    token: str | None = None,
    user: str | None = None,
    password: str | None = None,
    tenant: str | None = None,
    headers: Mapping[str, str] | None = None,
    ca_file: str | Path | None = None,
    progress: Callable[[float], None] | None = None,
    say: Callable[[str], None] | None = None,
) -> History:
    """Write what a Prometheus holds of a cluster as a recording. Raise InputError if that fails.

    `progress` is given the share that is done, and `say` any news of retries. docs/history.md
    describes the other options.
    """
    period = _period(since, start, end)
    report, say = progress or (lambda share: None), say or (lambda text: None)
    warnings = InputWarnings()
    known = Dump([] if dump is None else read_documents(dump, warnings.warn))
    access = Access(token, user, password, tenant, headers or {}, ca_file)
    with (
        output_to(os.fspath(output)) as file,
        checkpoint_beside(file.target) as checkpoint,
        closing(Client(url, access, say)) as client,
        fewer_collections(),
    ):
        queries = Queries(client, selector)
        scrapes = find_scrapes(queries, *period, warnings.warn)
        client.checkpoint = checkpoint
        if not checkpoint.is_empty:
            say("Going on with the import that was interrupted.")
        job = _Import(queries, scrapes, known, warnings)
        job.read_objects(lambda share: report(0.6 * share))
        if usage:
            job.read_usage(lambda share: report(0.6 + 0.3 * share))
        written = job.write(file.stream, file.target)
        if earlier := file.keep_earlier():
            say(f"The earlier {file.target.name} is now {earlier.name}.")
        file.publish()
    report(1)
    return written


def _period(since: Any, start: Moment | None, end: Moment | None) -> tuple[float, float]:
    if (since is None) == (start is None):
        raise InputError("give either since, such as 30d, or start, such as 2026-01-01T00:00:00Z")
    last = min(time.time(), math.inf if end is None else _seconds(end, "end"))
    if start is None:
        first = last - decode(since, Duration, "since") / SECOND
    else:
        first = _seconds(start, "start")
    if not 0 <= first < last:
        raise InputError("the period must start after 1970, and before both its end and now")
    return first, last


def _seconds(moment: Moment, where: str) -> float:
    """Read a date, or seconds since 1970 as Prometheus writes them."""
    if str(moment).replace(".", "", 1).isdecimal() and float(str(moment)) > 10**8:
        return float(str(moment))
    return decode(moment, Timestamp, where) / SECOND


class _Import:
    """The steps of one import, and what each leaves for the next."""

    def __init__(
        self, queries: Queries, scrapes: Scrapes, dump: Dump, warnings: InputWarnings
    ) -> None:
        self._queries, self._scrapes, self._dump, self._warnings = queries, scrapes, dump, warnings
        self._workloads = Workloads(queries, dump)
        self._usage: UsageReader | None = None

    def read_objects(self, progress: Callable[[float], None]) -> None:
        nodes = NodeReader(self._queries, self._scrapes, self._dump)
        pods = PodReader(self._queries, self._scrapes, self._dump.names, self._warnings.warn)
        days = self._scrapes.days
        for done, day in enumerate(days, 1):
            for reader in (nodes, pods, self._workloads):
                reader.read(day)
            progress(0.8 * done / len(days))
        self._nodes, self._pods = nodes.lives(), pods.lives(lambda x: progress(0.8 + 0.2 * x))
        self._node_of = _nodes_of(self._pods, self._nodes)
        if not self._dump.documents and all(
            len(life.versions[-1][1]["metadata"]["labels"]) <= 2 for life in self._nodes
        ):
            self._warnings.warn(
                "the nodes' labels are not exported, so their pools are not known: give a dump too"
            )

    def read_usage(self, progress: Callable[[float], None]) -> None:
        self._usage = UsageReader(self._queries, self._scrapes, self._pods, self._workloads)
        days = self._scrapes.days
        for done, day in enumerate(days, 1):
            self._usage.read(day)
            progress(done / len(days))

    def write(self, stream: IO[bytes], path: Path) -> History:
        scrapes, pods, warnings = self._scrapes, self._pods, self._warnings

        def write(seconds: float, verb: str, data: Manifest) -> None:
            moment = datetime.fromtimestamp(max(seconds, scrapes.start), UTC)
            line = {"time": moment, "type": verb, "object": data}
            stream.write(msgspec.json.encode(line) + b"\n")

        manifests = PodManifests(self._dump, self._workloads, self._node_of, scrapes.end)
        write(scrapes.start, ADDED, HEADER | IMPORTED)
        measured = 0
        if self._usage:
            for name, usage in self._usage.usages():
                data = USAGE | {"metadata": {"name": name}} | msgspec.to_builtins(usage)
                write(scrapes.start, ADDED, data)
                measured += bool(usage.containers)
            if not measured:
                series = self._queries.series(CPU_SECONDS)
                warnings.warn(f"no pod has a series {series} of its real use")
        for data in self._dump.copied():
            write(scrapes.start, ADDED, data)
        for line in self._changes(manifests):
            if line[0] <= scrapes.end:
                write(*line)
        matched = sum(manifests.template(pod) is not None for pod in pods)
        warnings += [text for text in manifests.warnings(pods, matched) if text not in warnings]
        if stream.tell() > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: would be larger than schedsim reads; import a shorter period"
            )
        write(scrapes.end, MODIFIED, HEADER | IMPORTED | {"warnings": list(warnings)})
        start, end = (datetime.fromtimestamp(each, UTC) for each in (scrapes.start, scrapes.end))
        hours = sum(pod.cores * pod.seconds_on_node(scrapes) for pod in pods) / HOUR
        nodes = len(self._nodes)
        return History(path, start, end, len(pods), nodes, hours, matched, measured, (*warnings,))

    def _changes(self, manifests: PodManifests) -> Iterator[Line]:
        """Yield all changes in order. In one instant, nodes and owners come before pods."""
        start, nodes = self._scrapes.start, self._nodes
        others = [line for node in nodes for line in _node_lines(node, start)]
        others += owner_lines(self._pods, nodes, self._node_of, manifests, self._scrapes)
        others.sort(key=lambda line: max(line[0], start))
        return heapq.merge(
            others,
            _pod_lines(self._pods, manifests, start),
            key=lambda line: max(line[0], start),
        )


def _nodes_of(pods: list[PodLife], nodes: list[NodeLife]) -> dict[PodLife, NodeLife]:
    """Find each pod's node, and end the pod before the node, as its series may linger."""
    by_name, found = defaultdict[str, list[NodeLife]](list), {}
    for life in nodes:
        by_name[life.name].append(life)
    for pod in pods:
        if node := next((each for each in by_name[pod.node] if pod.bound < each.end), None):
            found[pod] = node
            pod.end = min(pod.end, max(node.end - 0.001, (pod.bound + node.end) / 2))
    return found


def _node_lines(node: NodeLife, start: float) -> Iterator[Line]:
    first = max(sum(time <= start for time, _ in node.versions) - 1, 0)
    for index, (since, manifest) in enumerate(node.versions[first:]):
        meta = manifest["metadata"] | {"uid": f"{node.name}/{node.start:.0f}"}
        yield since, MODIFIED if index else ADDED, manifest | {"metadata": meta}
    if node.end < math.inf:
        yield node.end, DELETED, manifest | {"metadata": meta}


def _pod_lines(pods: list[PodLife], manifests: PodManifests, start: float) -> Iterator[Line]:
    """Yield the pods' changes in order. Each manifest is made only when its line is due."""
    ended, created, bound = range(3)
    steps = []
    for number, pod in enumerate(pods):
        if pod.bound > start and pod.owner_kind != "Node":
            steps.append((pod.created, created, number))
        steps += [(pod.bound, bound, number), (pod.end, ended, number)]
    steps.sort()
    for seconds, step, number in steps:
        pod = pods[number]
        if seconds == math.inf:
            return
        if step == created:
            yield seconds, ADDED, manifests.make(pod) | {"status": {"phase": "Pending"}}
        elif step == bound:
            data = manifests.make(pod)
            data |= {"spec": data["spec"] | {"nodeName": pod.node}, "status": {"phase": "Running"}}
            is_first = seconds <= start or pod.owner_kind == "Node"
            yield seconds, ADDED if is_first else MODIFIED, data
        else:
            data = {"apiVersion": "v1", "kind": "Pod", "metadata": identity(pod)}
            if pod.disrupted:
                data["status"] = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
            yield seconds, DELETED, data
