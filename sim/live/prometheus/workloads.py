"""Reads which workloads own ReplicaSets, and which are scaled by their utilization."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from sim.inputs.documents.manifests import namespace_of, section
from sim.inputs.recordings.usage import workload_of
from sim.inputs.scenario.values import as_list
from sim.live.prometheus.dump import Dump
from sim.live.prometheus.pods import PodLife
from sim.live.prometheus.queries import Period, Queries

_HPA = "horizontalpodautoscaler"
_TARGET = ("scaletargetref_kind", "scaletargetref_name")
_HASH = re.compile(r"[b-df-hj-np-tv-xz2-9]{6,10}")  # Kubernetes' hashes have no vowels.


class Workloads:
    """What the series and the dump tell of the owners of pods."""

    def __init__(self, queries: Queries, dump: Dump) -> None:
        self._queries = queries
        self._owners: dict[tuple[str, str], tuple[str, str]] = {}
        # These resources' utilization scales a workload, such as `deployment/shop/web`.
        self.scaled_on = defaultdict[str, set[str]](set)
        for hpa in (each for each in dump.documents if each.kind == "HorizontalPodAutoscaler"):
            spec, target = section(hpa.data, "spec"), section(hpa.data, "spec", "scaleTargetRef")
            title = f"{str(target.get('kind')).lower()}/{namespace_of(hpa)}/{target.get('name')}"
            self.scaled_on[title].update(_utilized(as_list(spec.get("metrics"))))

    def read(self, day: Period) -> None:
        for namespace, name, kind, owner in self._labels(
            day, "kube_replicaset_owner", "replicaset", "owner_kind", "owner_name"
        ):
            self._owners[namespace, name] = kind, owner
        targets = {
            (namespace, hpa): f"{kind.lower()}/{namespace}/{name}"
            for namespace, hpa, kind, name in self._labels(day, f"kube_{_HPA}_info", _HPA, *_TARGET)
        }
        for namespace, hpa, resource, kind in self._labels(
            day, f"kube_{_HPA}_spec_target_metric", _HPA, "metric_name", "metric_target_type"
        ):
            if kind == "utilization" and (namespace, hpa) in targets:
                self.scaled_on[targets[namespace, hpa]].add(resource)

    def revision(self, pod: PodLife) -> str:
        """Return the hash that ends the name of the pod's ReplicaSet, if that is a revision."""
        if pod.owner_kind != "ReplicaSet":
            return ""
        stem, _, suffix = pod.owner_name.rpartition("-")
        if owner := self._owners.get((pod.namespace, pod.owner_name)):
            return suffix if stem == owner[1] else ""
        return suffix if stem and _HASH.fullmatch(suffix) else ""

    def title(self, pod: PodLife) -> str:
        """Return the name under which the pod's use is kept."""
        return workload_of(pod.namespace, pod.owner_kind, pod.owner_name, self.revision(pod))

    def scale_target(self, pod: PodLife) -> str:
        """Return the name by which an HPA would know the pod's workload, such as a Rollout."""
        if self.revision(pod) and (owner := self._owners.get((pod.namespace, pod.owner_name))):
            return f"{owner[0].lower()}/{pod.namespace}/{owner[1]}"
        return self.title(pod)

    def _labels(self, day: Period, metric: str, *labels: str) -> Iterator[list[str]]:
        by = ("namespace", *labels)
        for series in self._queries.greatest(self._queries.series(metric), by, day):
            yield [series.metric.get(label, "") for label in by]


def _utilized(metrics: list[object]) -> Iterator[str]:
    """Yield the resources whose utilization an HPA reads. Without metrics, that is CPU."""
    if not metrics:
        yield "cpu"
    for metric in metrics:
        source = section(metric, "resource") or section(metric, "containerResource")
        if section(source, "target").get("type") == "Utilization":
            yield str(source.get("name"))
