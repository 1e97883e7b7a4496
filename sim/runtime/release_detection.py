"""The release of a cluster is told from its nodes, and from kube-scheduler's own pod."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from sim.inputs.documents.manifests import is_core, metadata, section
from sim.objects.decoding import Document
from sim.objects.releases import Version

_SCHEDULER_IMAGE = re.compile(r"(?:^|/)kube-scheduler(?:-amd64|-arm64)?:([^@]+)")


def highest_version(documents: Iterable[Document]) -> Version | None:
    """Return the highest version that shows, since no kubelet is ahead of its control plane."""
    texts = set[str]()
    for document in documents:
        if document.kind == "Pod":
            if metadata(document.data).get("namespace") == "kube-system":
                texts.update(_scheduler_versions(document))
        elif is_core(document, "Node"):
            texts.add(str(section(document.data, "status", "nodeInfo").get("kubeletVersion")))
    return max(filter(None, map(Version.of, texts)), default=None)


def _scheduler_versions(pod: Document) -> Iterator[str]:
    containers = section(pod.data, "spec").get("containers")
    for container in containers if isinstance(containers, list) else ():
        image = container.get("image") if isinstance(container, dict) else ""
        if found := _SCHEDULER_IMAGE.search(str(image)):
            yield found[1]
