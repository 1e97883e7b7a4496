"""Reads and sets the replicas in the manifests of built-in and operators' workloads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sim.engine.api.kinds import described_kind
from sim.inputs.documents import dumps
from sim.inputs.documents.patches import patched
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.operators import ray
from sim.objects.kinds.operators.cursor import Cursor, with_value
from sim.objects.kinds.operators.description import Framework, frameworks_in
from sim.objects.kinds.operators.replicated import RESTARTED, OperatorWorkload
from sim.objects.meta import KubeObject
from sim.util.reuse import reused


class Replicas:
    """Where each kind keeps its replicas, given the Frameworks among some documents."""

    def __init__(self, documents: Iterable[Document], earlier: Iterable[Framework] = ()) -> None:
        self._frameworks = [*earlier, *frameworks_in(list(documents))]

    def kind_of(self, document: Document) -> type[KubeObject] | None:
        return described_kind(document, self._frameworks)

    def paths(self, document: Document) -> list[str]:
        """Return the path of the object's replicas, or those of a RayService's worker groups."""
        if dumps.is_scalable(document):
            return ["spec.replicas"]
        kind = self.kind_of(document) if "." in document.group else None
        if kind and issubclass(kind, OperatorWorkload) and kind.rule.like != "DaemonSet":
            return [kind.rule.replicas]
        groups = Cursor(document.data).at(ray.SERVICE_GROUPS).data if _is_ray(document) else None
        count = len(groups) if isinstance(groups, list) else 0
        return [f"{ray.SERVICE_GROUPS}[{i}].replicas" for i in range(count)]

    def restarted(self, document: Document, time: str) -> Document | None:
        """Start a rollout, as `kubectl rollout restart` does. Return None if the kind has none."""
        kind = self.kind_of(document)
        if _is_ray(document) or (kind and issubclass(kind, OperatorWorkload)):
            return patched(document, {"spec": {RESTARTED: time}})
        if document.kind not in ("Deployment", "StatefulSet", "DaemonSet"):
            return None
        template = {"metadata": {"annotations": {RESTARTED: time}}}
        return patched(document, {"spec": {"template": template}})


def _is_ray(document: Document) -> bool:
    return (document.group, document.kind) == ("ray.io", "RayService")


def replicas_at(document: Document, path: str) -> Any:
    """Return the replicas at one of the document's paths. They have not been validated."""
    root = Cursor(document.data)
    if _is_ray(document):
        try:
            return ray.replicas_of(root.at(path.removesuffix(".replicas")))
        except InputError as error:
            raise InputError(f"{document}: {error}") from None
    replicas = root.at(path).data
    return 1 if replicas is None else replicas


@reused
def with_replicas(document: Document, path: str, replicas: int) -> Document:
    """Set the replicas at one of the document's paths. A Ray group's limits move with them."""
    data = with_value(document.data, path, replicas)
    if _is_ray(document):
        for limit in ("minReplicas", "maxReplicas"):
            data = with_value(data, f"{path.removesuffix('replicas')}{limit}", replicas)
    return Document(data, document.source)
