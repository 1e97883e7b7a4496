"""Tells apart two variants whose changes to the input read alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from sim.inputs.building.builder import generated_objects
from sim.inputs.building.fingerprint import fingerprint
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.documents.manifests import cluster_of
from sim.inputs.documents.patches import reference
from sim.objects.decoding import Document
from sim.util.text import first_few


def contrast(loaded: LoadedInputs, other: LoadedInputs) -> list[str]:
    """Name what differs between two inputs. Values are left out, since they may be private."""
    ours, theirs = _objects(loaded), _objects(other)
    by_fields: dict[str, list[str]] = {}
    for key, document in (theirs | ours).items():
        if key not in ours or key not in theirs:
            by_fields.setdefault("having" if key in ours else "lacking", []).append(
                reference(document)
            )
        elif fields := list(_differing(document.data, theirs[key].data)):
            by_fields.setdefault(f"{first_few(fields)} of", []).append(reference(document))
    parts = [f"{fields} {first_few(names, 1)}" for fields, names in by_fields.items()]
    return parts + [
        f"its {field}"
        for field in ("traces", "events", "traffic")
        if getattr(loaded, field) is not getattr(other, field)
        and fingerprint(getattr(loaded, field)) != fingerprint(getattr(other, field))
    ]


def _objects(loaded: LoadedInputs) -> dict[Hashable, Document]:
    """Key the objects so that two configurations, which have no names, count as one."""
    documents = (*generated_objects(loaded), *loaded.documents)
    return {(cluster_of(each), each.group, reference(each)): each for each in documents}


def _differing(ours: Any, theirs: Any, path: str = "") -> Iterator[str]:
    """Yield the path of each field that differs, without going into lists."""
    if ours is theirs or ours == theirs:
        return
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from _differing(ours.get(key), theirs.get(key), f"{path}.{key}".lstrip("."))
    else:
        yield path
