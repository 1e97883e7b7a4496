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
    is_scalable,
    key_of,
    owner_of,
    replicas_of,
)
from sim.inputs.documents.manifests import is_core, metadata
from sim.inputs.documents.patches import patched
from sim.inputs.input_warnings import Warn
from sim.objects.decoding import Document
from sim.objects.kinds.frameworks import BY_KIND, Framework, custom_kind, frameworks_in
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


def with_load(documents: Iterable[Document], load: float, warn: Warn) -> list[Document]:
    """Scale the replicas of each workload, unless its owner is scaled too.

    Warn of the objects that make pods and cannot be scaled.
    """
    result = list(documents)
    scalable = {key_of(each) for each in result if is_scalable(each)}
    before = after = 0
    for index, document in enumerate(result):
        replicas = replicas_of(document) if is_scalable(document) else None
        if type(replicas) is int and replicas > 0 and owner_of(document) not in scalable:
            check_count(replicas, MAX_REPLICAS, "replicas", document)
            count = scaled(replicas, load)
            check_count(count, MAX_REPLICAS, f"replicas at load {load:g}", document)
            result[index] = patched(document, {"spec": {"replicas": count}})
            before, after = before + replicas, after + count
    warn_of_rounding("replicas", before, after, load, "", warn)
    if unscaled := _unscaled(result, scalable):
        kinds = ", ".join(counted(count, kind) for kind, count in sorted(unscaled.items()))
        warn(f"load leaves {counted(unscaled.total(), 'object')} unscaled: {kinds}", "")
    return result


def _unscaled(documents: list[Document], scalable: set[Key]) -> Counter[str]:
    """Count, by kind, the bare pods and the makers of pods that load does not scale.

    An object is not counted if its owner is scaled or counted.
    """
    custom_frameworks = frameworks_in(documents)
    makers = [
        each for each in documents if each.kind != "Pod" and _makes_pods(each, custom_frameworks)
    ]
    owners = scalable | {key_of(each) for each in makers}
    pods = [
        each
        for each in documents
        if is_core(each, "Pod")
        and owner_of(each) not in owners
        and not (is_finished(each) or belongs_to_node(each))
    ]
    return Counter(each.kind for each in (*makers, *pods) if owner_of(each) not in owners)


def _makes_pods(document: Document, custom_frameworks: list[Framework]) -> bool:
    if document.kind in ("Job", "CronJob", "DaemonSet"):
        return True
    if document.kind == "Workload" and metadata(document.data).get("ownerReferences"):
        return False  # This is Kueue's record of another job or pod.
    framework = BY_KIND.get(document.kind)
    if not (framework and framework.group == document.group):
        framework = custom_kind(document, custom_frameworks)
    return bool(framework and framework.rules)
