"""Reads Cluster Autoscaler's flags from its Deployment, and its groups from its ConfigMaps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from sim.inputs.documents.manifests import cluster_of, in_cluster, name_of, section
from sim.inputs.files.yaml_text import parse_yaml
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.errors import Assumption, InputError
from sim.tiers.autoscaler.flags import is_modelled, named_values
from sim.tiers.autoscaler.kinds import PRIORITIES_MAP, STATUS_MAP

_IMAGE = re.compile(r"(?:^|/)cluster-autoscaler(?:-a(?:md|rm)64)?(?::v?(1\.\d+))?(?:$|[:.@-])")
# Up to 1.29 the status was text, with these two lines for each group.
_GROUP_LINES = re.compile(
    r"Name: +(\S+)\s+Health:[^\n]*?cloudProviderTarget=(\d{1,9}) "
    r"\(minSize=(\d{1,9}), maxSize=(\d{1,9})\)"
)


def autoscaler_objects(document: Document, warn: Warn) -> Iterator[Document]:
    """Yield the simulator's own object for a document, if it is one of the autoscaler's."""
    if document.kind == "Deployment" and section(document.data, "spec").get("replicas") != 0:
        containers = section(document.data, "spec", "template", "spec").get("containers")
        for container in filter(is_autoscaler, as_list(containers)):
            yield _object("ClusterAutoscaler", _program(container, document, warn), document)
    elif document.kind == "ConfigMap":
        texts = section(document.data, "data")
        if name_of(document) == STATUS_MAP:
            groups = _groups(str(texts.get("status") or ""), f"{document}: status", warn)
            yield _object("ClusterAutoscalerStatus", {"nodeGroups": groups}, document)
        elif name_of(document) == PRIORITIES_MAP:
            given = _mapping(str(texts.get("priorities") or ""), f"{document}: priorities", warn)
            priorities = {str(number): patterns for number, patterns in given.items()}
            yield _object("ExpanderPriorities", {"priorities": priorities}, document)


def is_autoscaler(container: Any) -> bool:
    return isinstance(container, dict) and bool(_IMAGE.search(str(container.get("image"))))


def command_line(container: dict[str, Any]) -> list[str]:
    """Return the words of a container's command and arguments, also those given to a shell."""
    given = [*as_list(container.get("command")), *as_list(container.get("args"))]
    return [word.strip("\"'") for each in given for word in str(each).split()]


def _program(container: dict[str, Any], document: Document, warn: Warn) -> dict[str, Any]:
    args = []
    for name, value in named_values(command_line(container)):
        if is_modelled(name) and "$" in value:
            warn(
                Assumption(
                    f"--{name} is set from a variable, so its default is taken: patch in the value"
                    " if it differs"
                ),
                str(document),
            )
        else:
            args.append(f"--{name}={value if is_modelled(name) else ''}")
    image = _IMAGE.search(container["image"])
    return {"args": args, "version": (image and image[1]) or ""}


def _groups(text: str, where: str, warn: Warn) -> list[dict[str, Any]]:
    if text.lstrip().startswith("Cluster-autoscaler status"):
        return [
            {"name": name, "size": int(size), "minSize": int(least), "maxSize": int(most)}
            for name, size, least, most in _GROUP_LINES.findall(text)
        ]
    return [
        {
            "name": group.get("name"),
            "size": section(group, "health").get("cloudProviderTarget", 0),
            "minSize": section(group, "health").get("minSize", 0),
            "maxSize": section(group, "health").get("maxSize", 0),
        }
        for group in as_list(_mapping(text, where, warn).get("nodeGroups"))
        if isinstance(group, dict)
    ]


def _mapping(text: str, where: str, warn: Warn) -> dict[Any, Any]:
    value = next(iter(parse_yaml(text, where, warn)), None) or {}
    if not isinstance(value, dict):
        raise InputError(f"{where}: expected a mapping")
    return value


def _object(kind: str, spec: dict[str, Any], source: Document) -> Document:
    data = {"apiVersion": "schedsim.io/v1", "kind": kind, "metadata": {"name": "default"}}
    return in_cluster(Document(data | {"spec": spec}, str(source)), cluster_of(source))
