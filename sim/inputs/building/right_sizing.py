"""Sets the requests of a recording's pods from what their containers really used."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from msgspec.structs import replace

from sim.engine.observed import Usage
from sim.engine.timeline import Apply, Event
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import namespace_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.recordings.usage import OWNERS_OF_REPLICAS, size_of, workload_of
from sim.inputs.scenario.request_rules import RequestRules
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document, decode
from sim.objects.meta import TEMPLATE_HASH
from sim.objects.pods.podspec import Container, PodSpec, PodTemplate
from sim.objects.values.quantity import CPU, MEMORY, ResourceList
from sim.util.text import first_few

# Requests are rounded up to a millicore and to a MiB. These are in thousandths.
_ROUNDING = {CPU: 1, MEMORY: 2**20 * 1000}


def right_sized(loaded: LoadedInputs) -> LoadedInputs:
    """Apply `requestsFromUse` to the pods and owners of each recording that has their use."""
    if not (rules := loaded.requests_from_use):
        return loaded
    documents, traces = loaded.documents, []
    for trace in loaded.traces:
        if trace.usage:
            sizer = _Sizer(trace.usage, rules)
            documents = tuple(
                sizer.document(d) if d.source == trace.source else d for d in documents
            )
            trace = sizer.trace(trace)
        traces.append(trace)
    return dataclasses.replace(loaded, documents=documents, traces=tuple(traces))


class _Sizer:
    def __init__(self, usages: Mapping[str, Usage], rules: RequestRules) -> None:
        self._usages, self._rules = usages, rules
        self._uses = {
            (title, container.name, container.size): container.use
            for title, usage in usages.items()
            for container in usage.containers
        }
        self._unmeasured: set[str] = set()

    def trace(self, trace: Trace) -> Trace:
        """Resize all that comes after the start, and warn of what has kept its requests."""
        rows = trace.table.rows
        rows = dataclasses.replace(rows, templates=tuple(map(self._template, rows.templates)))
        events = tuple(map(self._event, trace.recorded_events))
        scaled = [t for t, usage in self._usages.items() if self._rules.keys() & usage.scaled_on]
        kept = {
            "whose utilization an HPA reads, since it would add replicas": scaled,
            "whose use was not measured": sorted(self._unmeasured),
        }
        warnings = [
            f"requestsFromUse: keeps the requests {why}: {first_few(titles)}"
            for why, titles in kept.items()
            if titles
        ]
        return dataclasses.replace(
            trace,
            table=dataclasses.replace(trace.table, rows=rows),
            recorded_events=events,
            warnings=(*trace.warnings, *warnings),
        )

    def document(self, document: Document) -> Document:
        if document.kind == "Pod":
            pod, owner = document.data, dumps.owner_of(document) or ("", "", "")
        elif document.kind in OWNERS_OF_REPLICAS:
            pod, owner = section(document.data, "spec", "template"), dumps.key_of(document)
        else:
            return document
        revision = section(pod, "metadata", "labels").get(TEMPLATE_HASH, "")
        title = workload_of(namespace_of(document), owner[0], owner[2], revision)
        spec = decode(pod.get("spec"), PodSpec, document, "spec")
        lists = {"containers": spec.containers, "initContainers": spec.init_containers}
        changes = {
            field: [
                {"name": each.name, "resources": {"requests": self._quantities(title, each)}}
                for each in containers
            ]
            for field, containers in lists.items()
            if containers
        }
        patch = {"spec": changes}
        return patched(document, patch if document.kind == "Pod" else {"spec": {"template": patch}})

    def _event(self, event: Event) -> Event:
        if not isinstance(action := event.action, Apply):
            return event
        documents = tuple(map(self.document, action.documents))
        return dataclasses.replace(event, action=dataclasses.replace(action, documents=documents))

    def _template(self, template: PodTemplate) -> PodTemplate:
        kind, name = (template.owner.kind, template.owner.name) if template.owner else ("", "")
        title = workload_of(template.namespace, kind, name, template.labels.get(TEMPLATE_HASH, ""))

        def resized(container: Container) -> Container:
            requests = ResourceList(container.resources.requests | self._requests(title, container))
            return replace(container, resources=replace(container.resources, requests=requests))

        spec = template.spec
        containers, init = (tuple(map(resized, x)) for x in (spec.containers, spec.init_containers))
        return template.with_spec(replace(spec, containers=containers, init_containers=init))

    def _quantities(self, title: str, container: Container) -> dict[str, str]:
        return {name: f"{amount}m" for name, amount in self._requests(title, container).items()}

    def _requests(self, title: str, container: Container) -> dict[str, int]:
        """Return a container's new requests, in thousandths."""
        asked = {name: amount / 1000 for name, amount in container.resources.requests.items()}
        use, new = self._uses.get((title, container.name, size_of(title, asked)), {}), {}
        for resource, (statistic, margin) in self._rules.items():
            if (used := use.get(resource, {}).get(statistic)) is None:
                if asked.get(resource):
                    self._unmeasured.add(title)
            elif resource not in self._usages[title].scaled_on:
                unit = _ROUNDING[resource]
                new[resource] = (
                    max(1, math.ceil(round(used * (1000 + 10 * margin) / unit, 6))) * unit
                )
        return new
