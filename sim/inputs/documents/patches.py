"""Selects documents by `kind/name`, and patches them without changing the originals."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from sim.inputs.documents.manifests import name_of, namespace_of
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError

# A patch is a pattern and what to merge into its matches. None removes them instead.
Patch = tuple[str, dict[str, Any] | None]


def merged(base: Any, patch: Any) -> Any:
    """Apply a JSON merge patch (RFC 7386): mappings merge, null removes, and all else replaces."""
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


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
        fnmatchcase(document.kind.lower(), kind.lower())
        and fnmatchcase(name_of(document), name)
        and all(fnmatchcase(namespace_of(document), each) for each in namespace)
    )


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
