"""Applies a scenario's `load` to counts, and to the replicas of workloads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from sim.engine.limits import MAX_REPLICAS, check_count
from sim.inputs.documents.dumps import (
    Key,
    belongs_to_node,
    is_finished,
    key_of,
    owner_of,
)
from sim.inputs.documents.manifests import is_core, metadata
from sim.inputs.documents.replicas import Replicas, replicas_at, with_replicas
from sim.inputs.input_warnings import Warn
from sim.objects.decoding import Document
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.operators.prometheus import PRODUCTS
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.util.text import counted


def scaled(count: int, load: float) -> int:
    """Multiply a count by the load and round it, but never from some down to none."""
    return max(min(count, 1), math.floor(count * load + 0.5))


def warn_of_rounding(
    what: str, before: int, after: int, load: float, where: str, warn: Warn
) -> None:
    """Warn if rounding has put a scaled count more than 5% away from what the load asks for."""
    if abs(after - before * load) > 0.05 * before * load:
        change = f"{before:,} {what} become {after:,}"
        warn(f"{what} are whole numbers, so at load {load:g} {change}", where)


def with_load(
    documents: Iterable[Document], load: float, warn: Warn, known: Iterable[Document] = ()
) -> list[Document]:
    """Scale the replicas of each workload, unless its owner is scaled too.

    Warn of the objects that make pods and cannot be scaled. `known` may hold more Frameworks.
    """
    result = list(documents)
    where = Replicas([*known, *result])
    scalable = {key_of(each) for each in result if where.paths(each)}
    before = after = 0
    for index, document in enumerate(result):
        if key_of(document) not in scalable or owner_of(document) in scalable:
            continue
        for path in where.paths(document):
            replicas = replicas_at(document, path)
            if type(replicas) is int and replicas > 0:
                check_count(replicas, MAX_REPLICAS, "replicas", document)
                count = scaled(replicas, load)
                check_count(count, MAX_REPLICAS, f"replicas at load {load:g}", document)
                result[index] = with_replicas(result[index], path, count)
                before, after = before + replicas, after + count
    warn_of_rounding("replicas", before, after, load, "", warn)
    if unscaled := _unscaled(result, scalable, where):
        kinds = ", ".join(counted(count, kind) for kind, count in sorted(unscaled.items()))
        text = f"load leaves {counted(unscaled.total(), 'object')} unscaled: {kinds}"
        warn(f"{text}; demand is too low if they would grow too, so patch them by hand", "")
    return result


def _unscaled(documents: list[Document], scalable: set[Key], where: Replicas) -> Counter[str]:
    """Count, by kind, the bare pods and the makers of pods that load does not scale.

    An object is not counted if its owner is scaled or counted.
    """
    makers = [
        each
        for each in documents
        if each.kind != "Pod" and key_of(each) not in scalable and _makes_pods(each, where)
    ]
    owners = scalable | {key_of(each) for each in makers}
    names = {key[1:] for key in scalable}
    pods = [
        each
        for each in documents
        if is_core(each, "Pod")
        and owner_of(each) not in owners
        and names.isdisjoint(_names_above(owner_of(each)))
        and not (is_finished(each) or belongs_to_node(each))
    ]
    return Counter(each.kind for each in (*makers, *pods) if owner_of(each) not in owners)


def _names_above(owner: Key | None) -> list[tuple[str, str]]:
    """Guess from the name of an owner that was not dumped whose it is, as the controllers do."""
    if owner is None:
        return []
    kind, namespace, name = owner
    if kind in ("ReplicaSet", "ReplicationController"):
        return [(namespace, name.rpartition("-")[0])]
    prefixes = [f"{each.prefix}-" for each in PRODUCTS.values()] if kind == "StatefulSet" else []
    return [(namespace, name.removeprefix(each)) for each in prefixes if name.startswith(each)]


def _makes_pods(document: Document, where: Replicas) -> bool:
    if document.kind in ("Job", "CronJob", "DaemonSet"):
        return True
    if document.kind == "Workload" and metadata(document.data).get("ownerReferences"):
        return False  # This is Kueue's record of another job or pod.
    kind = where.kind_of(document)
    if kind and issubclass(kind, FrameworkJob):
        return bool(kind.rules)
    return bool(kind and issubclass(kind, OperatorWorkload))
