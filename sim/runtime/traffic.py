"""Connects a run's traffic to the HPAs of its clusters."""

from __future__ import annotations

from collections.abc import Iterator

from sim.controllers.workloads.scale import replicas_of
from sim.engine.timeline import Apply
from sim.engine.traffic import Traffic
from sim.inputs.documents.manifests import cluster_of, name_of, namespace_of
from sim.inputs.documents.replicas import with_replicas
from sim.objects.decoding import Document
from sim.objects.errors import Assumption
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.runtime.world import World
from sim.tiers.hpa.tier import Hpa
from sim.util.text import first_few


def hpas_of(world: World) -> dict[str, Hpa]:
    """Return the HPA tier of each cluster, by the cluster's name."""
    planes = world.planes.items()
    return {name: tier for name, plane in planes for tier in plane.tiers if isinstance(tier, Hpa)}


def with_scaled_replicas(world: World, action: Apply) -> list[Document]:
    """Return an event's documents, with the replicas that HPAs have set where it gives none."""
    documents, tiers = list(action.documents), hpas_of(world)
    for index in action.keeps_replicas:
        document = documents[index]
        title = f"{document.kind.lower()}/{namespace_of(document)}/{name_of(document)}"
        if workload := tiers[cluster_of(document)].scaled_workload(title):
            path = (
                workload.rule.replicas
                if isinstance(workload, OperatorWorkload)
                else "spec.replicas"
            )
            documents[index] = with_replicas(document, path, replicas_of(workload))
    return documents


def warn_of_unused_traffic(world: World, traffic: Traffic) -> None:
    """Warn of the traffic that has reached no HPA, and of HPAs that no cluster runs."""
    if any(world.hub.store.all(kind) for kind in Hpa.kinds):
        world.ledger.warn(
            Assumption(
                "a hub's HPAs are not simulated: only those in a member's own files are, so move"
                " them there if they should scale"
            )
        )
    for text, where in _unused(world, traffic):
        world.ledger.warn(text, where)


def _unused(world: World, traffic: Traffic) -> Iterator[tuple[str, str]]:
    subjects = (
        [each for tier in hpas_of(world).values() for each in tier.subjects()] if traffic else []
    )
    for rule in traffic:
        used = {rule.column_for(subject) for subject in subjects} - {None}
        if not used:
            remedy = "" if subjects else "; `load` scales workloads that have none"
            yield f"changes nothing, since it is for no workload with an HPA{remedy}", rule.where
        elif unused := [key for key in rule.curves if key and key not in used]:
            yield f"these columns name no workload with an HPA: {first_few(unused, 3)}", rule.where
