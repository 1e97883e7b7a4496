"""Puts a manifest over an object of the same name, as `kubectl apply` does."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable
from typing import Any

import msgspec

from sim.inputs.documents.dumps import is_dumped
from sim.inputs.documents.manifests import identity, metadata, section
from sim.inputs.documents.patches import keyed, merged
from sim.inputs.files.strip_fields import APPLIED_FIELDS, APPLIED_KINDS, strip_unread_fields
from sim.inputs.input_warnings import Warn
from sim.objects.decoding import Document, convert
from sim.objects.kinds.operators.replicated import DUMPED_SPEC, RESTARTED
from sim.objects.pods.additions import ADMITTED
from sim.objects.pods.podspec import PodSpec

# The cluster writes in these too, so they stay when a manifest no longer has them.
_NEVER_DROPPED = ("metadata", "annotations", "namespace", "creationTimestamp", "status")


def deduplicated(documents: Iterable[Document], warn: Warn) -> list[Document]:
    """Apply each document over any earlier one of the same object, in the position of the first.

    Warn if the two differ.
    """
    kept: dict[Hashable, Document] = {}
    replaced: dict[tuple[str, str], list[Document]] = {}
    for document in documents:
        key = identity(document)
        earlier = kept.get(key)
        if earlier is not None and differ(earlier, document):
            replaced.setdefault((earlier.source, document.source), []).append(document)
        kept[key] = applied(earlier, document, warn)
    for (source, _), (first, *others) in replaced.items():
        more = f" (as do {len(others):,} more objects)" if others else ""
        warn(f"replaces a different one of that name in {source}{more}", str(first))
    return list(kept.values())


def differ(first: Document, second: Document) -> bool:
    """Tell whether two documents differ in more than what was learned about them."""
    return first.data | {ADMITTED: None} != second.data | {ADMITTED: None}


def applied(old: Document | None, new: Document, warn: Warn) -> Document:
    """Return the object that results from applying `new` where `old` is.

    Only a dumped workload or volume claim has fields that no manifest set, so any other object is
    replaced. Its replicas stay if the manifest gives none.
    """
    if old is None or not isinstance(new.data.get("spec"), dict):
        return new
    data, spec, status = new.data, section(old.data, "spec"), section(old.data, "status")
    if is_dumped(old) and not is_dumped(new) and new.kind in APPLIED_KINDS:
        last = _last_applied(old)
        data = merged(_without_dropped(old.data, last, data), data) | {APPLIED_FIELDS: new.data}
        if kept := _kept_in_pods(data, new.data):
            parts = ", ".join(kept)
            text = f"keeps the present {parts}, in the parts that it omits, as kubectl apply does"
            warn(f"{text}; set a field to null to remove it", str(new))
    elif is_dumped(old) and not is_dumped(new) and new.kind == "PersistentVolumeClaim":
        data = merged(old.data, data)  # It stays bound to its volume.
    elif "dumpedTemplate" in status and is_dumped(new) and _version(old) == _version(new):
        # This is a copy, perhaps edited by hand, so the pods are still of the first one's template.
        dumped = {"dumpedTemplate": status["dumpedTemplate"]}
        data = data | {"status": section(data, "status") | dumped}
    if spec.get("replicas") is not None and "replicas" not in new.data["spec"]:
        data = data | {"spec": data["spec"] | {"replicas": spec["replicas"]}}
    # Without the mark of the last restart, even an unchanged template would be rolled out.
    restart = section(spec, "template", "metadata", "annotations").get(RESTARTED)
    template = {} if is_dumped(new) else section(data, "spec", "template")
    if restart and template and RESTARTED not in section(template, "metadata", "annotations"):
        mark = {"template": {"metadata": {"annotations": {RESTARTED: restart}}}}
        data = merged(data, {"spec": mark})
    if RESTARTED in spec:  # An operator's object has the mark in its spec.
        data = data | {"spec": {RESTARTED: spec[RESTARTED]} | data["spec"]}
    if DUMPED_SPEC in status and (not is_dumped(new) or _version(old) == _version(new)):
        data = data | {"status": section(data, "status") | {DUMPED_SPEC: status[DUMPED_SPEC]}}
    if ADMITTED in old.data and (not is_dumped(new) or _version(old)[0] == _version(new)[0]):
        data = {ADMITTED: old.data[ADMITTED]} | data
    return Document(data, new.source)


def _version(document: Document) -> tuple[Any, Any]:
    meta = metadata(document.data)
    return meta.get("uid"), meta.get("generation")


def _last_applied(old: Document) -> dict[str, Any]:
    """Return an object with the fields that the last manifest set. Helm's set all of the spec."""
    meta = metadata(old.data)
    # An object that was given as a mapping, and not in a file, still has kubectl's annotation.
    last = section(old.data, APPLIED_FIELDS) or section(
        strip_unread_fields(old.data), APPLIED_FIELDS
    )
    if not last and "meta.helm.sh/release-name" in section(meta, "annotations"):
        return {"metadata": {"labels": section(meta, "labels")}, "spec": old.data.get("spec")}
    return last


def _without_dropped(live: Any, last: Any, new: Any, field: str = "") -> Any:
    """Remove from the live value what the last manifest had and the new one has not."""
    if isinstance(live, list):
        items, last_items, new_items = (keyed(field, each) for each in (live, last, new))
        if items is None or last_items is None or new_items is None:
            return [] if last else live
        return list(_without_dropped(items, last_items, new_items).values())
    if not (isinstance(live, dict) and isinstance(last, dict)):
        return live
    if new is None and field != "status":
        new = {}
    if not isinstance(new, dict):
        return live
    return {
        key: _without_dropped(value, last.get(key), new.get(key), key)
        for key, value in live.items()
        if key in new or key not in last or key in _NEVER_DROPPED
    }


def _kept_in_pods(result: dict[str, Any], manifest: dict[str, Any]) -> list[str]:
    """Name the fields that scheduling reads in which the pods will differ from the manifest's."""
    with contextlib.suppress(msgspec.ValidationError):  # It is refused later, with its field.
        actual, written = (convert(_pod_spec(each), PodSpec) for each in (result, manifest))
        return [
            field.encode_name
            for field in msgspec.structs.fields(PodSpec)
            if getattr(actual, field.name) != getattr(written, field.name)
        ]
    return []


def _pod_spec(data: dict[str, Any]) -> dict[str, Any]:
    owner = section(data, "spec", "jobTemplate") or data
    return section(owner, "spec", "template", "spec")
