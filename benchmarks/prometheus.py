"""Fills a real Prometheus with what kube-state-metrics and cAdvisor would export of a cluster."""

from __future__ import annotations

import json
import math
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np

GIB = 2**30
# promtool reads its input once for each block. Up to 60 days from this time fit in one.
_BLOCK_HOURS = 1458
ORIGIN = 332 * _BLOCK_HOURS * 3600 + 7200


@dataclass
class Node:
    """Times are seconds from ORIGIN."""

    name: str
    allocatable: dict[str, float]
    created: float = -3600
    end: float = math.inf
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[tuple[str, float, float]] = field(default_factory=list)  # Each has a period.


@dataclass
class Pod:
    """Times are seconds from ORIGIN."""

    name: str
    requests: dict[str, float]
    created: float
    bound: float = math.inf
    end: float = math.inf
    node: str = ""
    owner: tuple[str, str] = ("", "")
    priority_class: str = ""
    lingers: float = 0  # If this is above 0, the pod finishes, and is deleted that much later.
    evicted: bool = False  # It fails without a container's end.
    crashes: float = math.inf  # A container ends at this time, and is restarted.
    sidecar: float = 0  # A sidecar requests this many cores.
    cores: Callable[[np.ndarray], np.ndarray] | None = None  # This is the use at given times.
    memory: float = 0


class Exporter:
    """Writes the samples of one scraper of one cluster, as lines of OpenMetrics."""

    def __init__(self, times: np.ndarray, clashing: bool = False, **target: str) -> None:
        """With `clashing`, the target's labels push aside those of the same name."""
        self._times, self._target, self._clashing = times, target, clashing
        self._stamps = [f" {ORIGIN + each:.3f}\n" for each in times]

    def node(self, node: Node) -> Iterator[str]:
        def series(metric: str, value: float, **labels: str) -> str:
            return self.series(metric, value, node.created, node.end, node=node.name, **labels)

        yield series("kube_node_created", ORIGIN + node.created)
        labels = {f"label_{_exported(key)}": value for key, value in node.labels.items()}
        yield series("kube_node_labels", 1, **labels)
        for resource, amount in node.allocatable.items():
            yield series("kube_node_status_allocatable", amount, resource=_exported(resource))
        for key, since, until in node.taints:
            period = max(since, node.created), min(until, node.end)
            labels = {"node": node.name, "key": key, "effect": "NoSchedule"}
            yield self.series("kube_node_spec_taint", 1, *period, **labels)

    def pod(self, pod: Pod) -> Iterator[str]:
        gone = pod.end + pod.lingers
        name = {"namespace": "default", "pod": pod.name}

        def series(
            metric: str, value: float, since: float, until: float = gone, **more: str
        ) -> str:
            uid = f"{pod.name}@{pod.created:.0f}"
            return self.series(f"kube_pod_{metric}", value, since, until, **name, uid=uid, **more)

        info = dict(zip(("created_by_kind", "created_by_name"), pod.owner, strict=True))
        info["priority_class"] = pod.priority_class
        for node, *period in (("", pod.created, min(pod.bound, gone)), (pod.node, pod.bound, gone)):
            yield series("info", 1, *period, node=node, host_ip=node and "10.0.0.1", **info)
            for resource, amount in pod.requests.items():
                labels = {"container": "main", "node": node, "resource": _exported(resource)}
                yield series("container_resource_requests", amount, *period, **labels)
        if pod.sidecar:
            labels = {"container": "proxy", "resource": "cpu"}
            yield series("init_container_resource_requests", pod.sidecar, pod.created, **labels)
            yield series(
                "init_container_info", 1, pod.created, container="proxy", restart_policy="Always"
            )
        yield series("created", _stamp(pod.created), pod.created)
        yield series("status_scheduled_time", _stamp(pod.bound), pod.bound)
        phase = "Failed" if pod.evicted else "Succeeded"
        yield series("status_phase", 0, pod.created, pod.end, phase=phase)
        yield series("status_phase", 1, pod.end, phase=phase)
        yield series("completion_time", _stamp(pod.crashes), pod.crashes, pod.crashes + 300)
        if pod.evicted:
            yield series("status_reason", 1, pod.end, reason="Evicted")
        else:
            yield series("completion_time", _stamp(pod.end), pod.end)
        if pod.cores:
            first, stop = self._times.searchsorted([pod.bound, pod.end])
            times = self._times[first:stop]
            seconds = np.cumsum(pod.cores(times) * np.diff(times, prepend=pod.bound))
            memory = np.full(len(times), pod.memory)
            for container in ("main", ""):  # cAdvisor also has the sum over the pod.
                for metric, values in (
                    ("container_cpu_usage_seconds_total", seconds),
                    ("container_memory_working_set_bytes", memory),
                ):
                    head = _head(metric, self._target | name | {"container": container})
                    stamps = self._stamps[first:stop]
                    yield "".join(f"{head}{v:.3f}{t}" for v, t in zip(values, stamps, strict=True))

    def series(
        self, metric: str, value: float, since: float, until: float, /, **labels: str
    ) -> str:
        first, stop = self._times.searchsorted([since, until])
        if self._clashing:
            labels = {f"exported_{k}" if k in self._target else k: v for k, v in labels.items()}
        head = f"{_head(metric, self._target | labels)}{value!r}"
        return head + head.join(self._stamps[first:stop]) if first < stop else ""


def fill(folder: Path, lines: Iterable[str]) -> None:
    """Add samples to the database in a folder."""
    text = folder / "samples.txt"
    with text.open("w") as stream:
        stream.writelines(lines)
        stream.write("# EOF\n")
    command = ["promtool", "tsdb", "create-blocks-from", f"--max-block-duration={_BLOCK_HOURS}h"]
    subprocess.run(
        [*command, "openmetrics", text, folder / "data"], check=True, capture_output=True
    )
    text.unlink()


@contextmanager
def serving(folder: Path, *flags: str, prefix: str = "") -> Iterator[str]:
    """Serve a folder's database on loopback, and yield the URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (folder / "empty.yaml").write_text("")
    command = [
        "prometheus",
        f"--config.file={folder / 'empty.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--storage.tsdb.retention.time=100y",
        "--storage.tsdb.max-block-duration=2h",  # This turns compaction off.
        f"--web.listen-address={address}",
        f"--web.external-url=http://{address}{prefix}",
        *flags,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(url := f"http://{address}{prefix}"):
                if server.poll() is not None:
                    raise RuntimeError("Prometheus did not start")
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def _is_ready(url: str) -> bool:
    try:
        return httpx.get(f"{url}/-/ready").is_success
    except httpx.TransportError:
        return False


def _head(metric: str, labels: dict[str, str]) -> str:
    return f"{metric}{{{','.join(f'{k}={json.dumps(v)}' for k, v in labels.items() if v)}}} "


def _stamp(seconds: float) -> float:
    """Kubernetes' timestamps have whole seconds."""
    return float(np.floor(ORIGIN + seconds))


def _exported(key: str) -> str:
    return re.sub(r"\W", "_", key)
