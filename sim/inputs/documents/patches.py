"""Selects documents by `kind/name`, and patches them without changing the originals."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from sim.inputs.documents.manifests import name_of, namespace_of
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError

# A patch is a pattern and what to merge into its matches. None removes them instead.
Patch = tuple[str, dict[str, Any] | None]

# In these lists of Kubernetes' own kinds, a patch finds an item by the value of this field.
MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers", "env"), "name"),
    **dict.fromkeys(("volumes", "imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    "conditions": "type",
    "hostAliases": "ip",
    "ownerReferences": "uid",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}
_DIRECTIVE = "$patch"


def merged(base: Any, patch: Any, field: str = "") -> Any:
    """Apply a strategic merge patch, as `kubectl patch` does, to the value of a field.

    Mappings merge, null removes, and the lists in `MERGE_KEYS` merge item by item. All else
    replaces. `$patch: delete` removes the item that has it, and `$patch: replace` stops a merge.
    """
    if isinstance(patch, list) and field in MERGE_KEYS:
        return _merged_list(base, patch, field)
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) and patch.get(_DIRECTIVE) != "replace" else {}
    for key, value in patch.items():
        if value is None or (isinstance(value, dict) and value.get(_DIRECTIVE) == "delete"):
            result.pop(key, None)
        elif key != _DIRECTIVE:
            result[key] = merged(result.get(key), value, key)
    return result


def keyed(field: str, items: Any) -> dict[Any, Any] | None:
    """Return a list's items by their merge key, or None if one has no key to be found by.

    Items can share a key, as a port does over TCP and UDP, so those are numbered.
    """
    if field not in MERGE_KEYS or not isinstance(items, list):
        return None
    by_key, seen = {}, Counter[Any]()
    for item in items:
        key = item.get(MERGE_KEYS[field]) if isinstance(item, dict) else None
        if not isinstance(key, str | int):
            return None
        by_key[key, seen[key]] = item
        seen[key] += 1
    return by_key


def _merged_list(base: Any, patch: list[Any], field: str) -> list[Any]:
    old, new = keyed(field, base) or {}, keyed(field, patch)
    if not new:
        return [each for each in patch if each != {_DIRECTIVE: "replace"}]
    # As with kubectl, the patch's items keep their order, and new ones go before the others.
    places = {key: place for place, key in enumerate(old)}
    unnamed, order = deque(key for key in old if key not in new), []
    for key in new:
        while unnamed and places[unnamed[0]] < places.get(key, -1):
            order.append(unnamed.popleft())
        order.append(key)
    items = merged(old, new)
    return [items[key] for key in (*order, *unnamed) if key in items]


def patched(document: Document, patch: dict[str, Any]) -> Document:
    return Document(merged(document.data, patch), document.source)


def reference(document: Document) -> str:
    """Name an object as a pattern would, such as `deployment/shop/web`."""
    name = name_of(document)
    return "/".join(filter(None, [document.kind.lower(), name and namespace_of(document), name]))


def matches(pattern: str, document: Document) -> bool:
    """Tell whether a document matches `kind/name`, in any namespace, or `kind/namespace/name`.

    Each part of the pattern may be a glob.
    """
    kind, *namespace, name = pattern.split("/")
    return (
        _is_like(name_of(document), name)
        and _is_like(document.kind.lower(), kind.lower())
        and all(_is_like(namespace_of(document), each) for each in namespace)
    )


def is_glob(part: str) -> bool:
    return "*" in part or "?" in part or "[" in part


def _is_like(text: str, part: str) -> bool:
    return fnmatchcase(text, part) if is_glob(part) else text == part


def select(pattern: str, documents: Iterable[Document], where: str) -> list[Document]:
    """Return the documents that match the pattern. Raise InputError if none does."""
    if pattern.count("/") not in (1, 2):
        raise InputError(f"{where}: {pattern}: expected kind/name or kind/namespace/name")
    documents = list(documents)
    matching = [document for document in documents if matches(pattern, document)]
    if not matching:
        candidates = [reference(each) for each in documents if each.kind != "Pod"][:5000]
        raise InputError(f"{where}: {pattern} matches no object{suggestion(pattern, candidates)}")
    return matching


def with_patch(
    documents: Iterable[Document], pattern: str, patch: dict[str, Any] | None
) -> list[Document]:
    """Patch the documents that match the pattern, or remove them if the patch is None."""
    if patch is None:
        return [each for each in documents if not matches(pattern, each)]
    return [patched(each, patch) if matches(pattern, each) else each for each in documents]


def with_patches(documents: list[Document], patches: Iterable[Patch]) -> list[Document]:
    for pattern, patch in patches:
        documents = with_patch(documents, pattern, patch)
    return documents
