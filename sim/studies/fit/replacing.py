"""Finds the objects that the cluster has already, and applies them as `kubectl apply` does."""

from __future__ import annotations

from typing import NamedTuple

from sim.engine.api.kinds import is_pod, kind_of
from sim.inputs.documents import dumps
from sim.inputs.documents.applying import applied
from sim.inputs.documents.manifests import identity, metadata, name_of, namespace_of
from sim.inputs.documents.patches import patched
from sim.inputs.documents.replicas import Replicas, replicas_at, with_replicas
from sim.objects.decoding import Document
from sim.objects.kinds.operators.description import Framework
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.studies.fit.cluster import FrozenCluster
from sim.studies.fit.workloads import makes_pods


class Release(NamedTuple):
    """The documents that `fit` is given, by what they do to the cluster."""

    updates: dict[str, Document]  # These are the workloads that roll out, by their titles.
    others: list[Document]


def in_namespace(document: Document, namespace: str | None, cluster: FrozenCluster) -> Document:
    """Give a document that names no namespace this one, or else warn if it may mean another."""
    kind = kind_of(document)
    if metadata(document.data).get("namespace") or not (
        is_pod(document) or (kind and kind.namespaced)
    ):
        return document
    if namespace:
        return patched(document, {"metadata": {"namespace": namespace}})
    if makes_pods(document) and identity(document) not in cluster.documents:
        named = document.kind, name_of(document)
        for live in cluster.documents.values():
            if (live.kind, name_of(live)) == named:
                other = namespace_of(live)
                cluster.world.ledger.warn(
                    f"has no namespace, so it is taken as a new workload in default: to replace"
                    f" the one in {other}, give --namespace {other}",
                    str(document),
                )
                break
    return document


def as_release(documents: list[Document], cluster: FrozenCluster) -> Release:
    """Merge documents with the cluster's objects of the same names.

    A job or a pod cannot be changed, so the cluster's is deleted to make way for it.
    """
    world, release = cluster.world, Release({}, [])
    where = Replicas(documents, world.store.all(Framework).values())
    keys, doomed = {dumps.key_of(each) for each in documents}, []
    # Pods may have been dumped without the workload that owns them.
    running = {pod.shape.workload for pod in world.store.pods.values()}
    for document in documents:
        title = f"{document.kind.lower()}/{namespace_of(document)}/{name_of(document)}"
        live, kind = cluster.documents.get(identity(document)), where.kind_of(document)
        is_operators = kind is not None and issubclass(kind, OperatorWorkload)
        if dumps.owner_of(document) in keys:
            release.others.append(document)
        elif dumps.is_scalable(document) or is_operators or document.kind == "DaemonSet":
            if live or title in running:
                merged = applied(live, document, world.ledger.warn)
                release.updates[title] = _at_present_size(merged, document, title, where, cluster)
            else:
                release.others.append(document)
        elif is_pod(document) or makes_pods(document):
            if live and document.kind != "CronJob":
                doomed.append(live)
            release.others.append(document)
        else:
            release.others.append(applied(live, document, world.ledger.warn))
    if doomed:
        world.delete(doomed, graceful=False)
        cluster.settle()
    return release


def _at_present_size(
    merged: Document, given: Document, title: str, where: Replicas, cluster: FrozenCluster
) -> Document:
    """Keep the replicas that there are now, if the manifest gives none or an HPA restores them."""
    paths = where.paths(merged)
    controller = cluster.world.controllers.owners.find(
        given.kind, namespace_of(given), name_of(given)
    )
    if len(paths) != 1 or controller is None or controller.scale is None:
        return merged
    if replicas_at(given, paths[0]) is None or title in cluster.scaled:
        return with_replicas(merged, paths[0], controller.scale)
    return merged
