"""Scales the quotas of Kueue, of Volcano and of namespaces along with the nodes."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from sim.inputs.building.queues import KUEUE, VOLCANO
from sim.inputs.documents.manifests import is_core, section
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.values.quantity import CPU, parse_quantity

_LARGEST = 2**61  # A quota that is larger than this, in thousandths, stands for no limit.
Place = tuple[dict[str, Any], str, str]  # It is a mapping, a key of it, and the key's resource.


def with_scaled_quotas(document: Document, factors: Mapping[str, float]) -> Document:
    """Multiply each quota by its resource's factor, or else by that under the empty name."""
    of_namespace = is_core(document, "ResourceQuota")
    if not (of_namespace or document.group in (KUEUE, VOLCANO)):
        return document
    data = copy.deepcopy(document.data)
    for mapping, key, resource in _of_namespace(data) if of_namespace else _of_queue(data):
        factor = factors.get(resource, factors[""])
        with suppress(ValueError):  # A bad quantity gets its error when the object is read.
            amount = int(
                parse_quantity(mapping[key]) * (max(1, factor) if of_namespace else factor)
            )
            if amount < _LARGEST:
                mapping[key] = f"{amount}m" if resource == CPU else str(amount // 1000)
    return Document(data, document.source)


def _of_namespace(data: dict[str, Any]) -> Iterator[Place]:
    for hard in (section(data, "spec", "hard"), section(data, "status", "hard")):
        for key in hard:
            yield hard, key, key.removeprefix("requests.").removeprefix("limits.")


def _of_queue(data: dict[str, Any]) -> Iterator[Place]:
    spec = section(data, "spec")
    for path in (("capability",), ("deserved",), ("guarantee", "resource")):
        amounts = section(spec, *path)
        yield from ((amounts, name, name) for name in amounts)
    for group in as_list(spec.get("resourceGroups")):
        for flavor in as_list(section(group).get("flavors")):
            for quota in map(section, as_list(section(flavor).get("resources"))):
                for key in quota.keys() & {"nominalQuota", "borrowingLimit", "lendingLimit"}:
                    yield quota, key, str(quota.get("name"))
