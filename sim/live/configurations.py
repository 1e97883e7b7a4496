"""Takes the tiers' configurations out of their ConfigMaps. Nothing else of a ConfigMap is kept."""

from __future__ import annotations

from typing import Any

import msgspec

from sim.inputs.documents.cluster_autoscaler import autoscaler_objects
from sim.inputs.documents.manifests import metadata, section
from sim.inputs.documents.unwrapping import unwrap
from sim.live.pruning import pruned_configuration
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.tiers.registry import TIERS

_TIER_OF = {
    (kind.group, kind.__name__): tier for tier in TIERS if (kind := tier.configuration_kind)
}


def pruned_config_map(data: dict[str, Any]) -> dict[str, Any]:
    """Return a ConfigMap's identity, and what is read of the configurations that it holds."""
    meta = {key: metadata(data).get(key) for key in ("name", "namespace", "uid", "resourceVersion")}
    kept = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta}
    texts = {key: _pruned_text(key, text) for key, text in section(data, "data").items()}
    texts = {key: text for key, text in texts.items() if text} | _autoscaler_texts(data)
    return kept | ({"data": texts} if texts else {})


def _autoscaler_texts(data: dict[str, Any]) -> dict[str, str]:
    """Return what is read of Cluster Autoscaler's status, or of its expander's priorities."""
    try:
        found = list(
            autoscaler_objects(Document(data | {"kind": "ConfigMap"}, ""), lambda *_: None)
        )
    except InputError:
        return {}
    kept = {}
    for spec in (document.data["spec"] for document in found):
        if "priorities" in spec:
            kept["priorities"] = spec["priorities"]
        else:
            kept["status"] = {"nodeGroups": list(map(_group_status, spec["nodeGroups"]))}
    return {key: msgspec.json.encode(value).decode() for key, value in kept.items()}


def _group_status(group: dict[str, Any]) -> dict[str, Any]:
    sizes = {"minSize": group["minSize"], "maxSize": group["maxSize"]}
    return {"name": group["name"], "health": sizes | {"cloudProviderTarget": group["size"]}}


def _pruned_text(key: str, text: str) -> str:
    """Return what is read of the configuration in one entry, or no text if it holds none."""
    alone = {"apiVersion": "v1", "kind": "ConfigMap", "data": {key: text}}
    try:
        documents = list(unwrap(alone, "ConfigMap", lambda *_: None))
    except InputError:  # Its program cannot read it either.
        return ""
    for document in documents:
        tier = _TIER_OF.get((document.group, document.kind))
        if tier and tier.configuration_kind:
            kept = pruned_configuration(document.data, tier.configuration_kind)
            if not tier.kindless_configuration:
                kept |= {"apiVersion": document.data["apiVersion"], "kind": document.kind}
            return msgspec.json.encode(kept).decode()  # JSON is YAML too.
    return ""
