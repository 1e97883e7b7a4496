"""Reads the files of a Troubleshoot support bundle, most of which scheduling does not need."""

from __future__ import annotations

import re
from pathlib import PurePath

from sim.engine.api.kinds import kind_of
from sim.inputs.documents.unwrapping import NotKubernetesError, unwrap
from sim.inputs.files.contents import File
from sim.inputs.files.folders import BUNDLE_OBJECTS
from sim.inputs.files.parsing import parse
from sim.inputs.files.strip_fields import strip_unread_fields
from sim.inputs.input_warnings import Warn
from sim.objects.decoding import Document
from sim.objects.errors import InputError

# Older bundles hold bare arrays of objects without a kind, which only the file's path tells.
_KINDS = {
    "nodes": ("v1", "Node"),
    "namespaces": ("v1", "Namespace"),
    "pods": ("v1", "Pod"),
    "services": ("v1", "Service"),
    "limitranges": ("v1", "LimitRange"),
    "resource-quota": ("v1", "ResourceQuota"),
    "pvs": ("v1", "PersistentVolume"),
    "pvcs": ("v1", "PersistentVolumeClaim"),
    "deployments": ("apps/v1", "Deployment"),
    "replicasets": ("apps/v1", "ReplicaSet"),
    "statefulsets": ("apps/v1", "StatefulSet"),
    "daemonsets": ("apps/v1", "DaemonSet"),
    "jobs": ("batch/v1", "Job"),
    "cronjobs": ("batch/v1", "CronJob"),
    "pod-disruption-budgets": ("policy/v1", "PodDisruptionBudget"),
    "priorityclasses": ("scheduling.k8s.io/v1", "PriorityClass"),
    "storage-classes": ("storage.k8s.io/v1", "StorageClass"),
}
_HEADER_FIELDS = {
    field: re.compile(rf'\b{field}"?:\s*"?([\w./-]+)'.encode()) for field in ("apiVersion", "kind")
}


def in_bundle(file: File) -> bool:
    return BUNDLE_OBJECTS in PurePath(file.source).parts[:-1]


def bundled_objects(file: File, warn: Warn) -> list[Document]:
    """Read one file of a bundle. Raise NotKubernetesError if it is unreadable, and not needed."""
    # Unquoted, the mark of a redacted value would be a YAML alias.
    file = File(file.source, file.data.replace(b"***HIDDEN***", b"HIDDEN"))
    parts = PurePath(file.source).parts
    header = _KINDS.get(PurePath(parts[-parts[::-1].index(BUNDLE_OBJECTS)]).stem)
    if file.source.endswith("-errors.json"):
        header = None
    try:
        values = parse(file, warn)
        if header and len(values) == 1 and isinstance(values[0], list):
            whole = {"apiVersion": header[0], "kind": f"{header[1]}List", "items": values[0]}
            values = [strip_unread_fields(whole)]
        return list(unwrap(values, file.source, warn))
    except InputError as error:
        if header or _holds_a_simulated_kind(file):
            raise
        raise NotKubernetesError(str(error)) from None


def _holds_a_simulated_kind(file: File) -> bool:
    """Tell by the first API version and kind in a file, which need not be well-formed."""
    found = {field: pattern.search(file.data) for field, pattern in _HEADER_FIELDS.items()}
    header = {field: match[1].decode() for field, match in found.items() if match}
    return len(header) == 2 and kind_of(Document(header, file.source)) is not None
