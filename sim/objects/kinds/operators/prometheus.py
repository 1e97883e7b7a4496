"""The StatefulSets that the Prometheus operator makes of its kinds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from sim.objects.errors import InputError
from sim.objects.kinds.operators.cursor import Cursor, with_changes, with_value

_SHARD, _NAME = "operator.prometheus.io/shard", "operator.prometheus.io/name"
_MOST_SHARDS = 1000
# This is the operator's default. Its own flags can change it, and no object shows them.
_RELOADER = {"cpu": "10m", "memory": "50Mi"}
_POD_FIELDS = (
    "affinity",
    "nodeSelector",
    "priorityClassName",
    "schedulerName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "volumes",
)


class Product(NamedTuple):
    """What differs between the operator's kinds."""

    prefix: str  # The names of its StatefulSets start with this.
    app: str
    container: str
    name_labels: tuple[str, ...]  # The value of these labels is the object's name.
    grace: int
    memory: str = ""  # This is requested if the object requests no memory.
    volume: str = "db"


PRODUCTS = {
    "Prometheus": Product("prometheus", "prometheus", "prometheus", (_NAME, "prometheus"), 600),
    "PrometheusAgent": Product("prom-agent", "prometheus-agent", "prometheus", (_NAME,), 600),
    "Alertmanager": Product(
        "alertmanager", "alertmanager", "alertmanager", ("alertmanager",), 120, "200Mi"
    ),
    "ThanosRuler": Product(
        "thanos-ruler", "thanos-ruler", "thanos-ruler", ("thanos-ruler",), 120, "200Mi", "data"
    ),
}


def stateful_sets(kind: str, name: str, spec: Cursor) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and spec of the StatefulSet of each shard."""
    product = PRODUCTS[kind]
    sharded, base = _NAME in product.name_labels, f"{product.prefix}-{name}"
    shards = max(1, spec.number("shards")) if sharded else 1
    if shards > _MOST_SHARDS:
        raise InputError(f"spec.shards: more than the limit of {_MOST_SHARDS:,}")
    labels = dict.fromkeys(("app.kubernetes.io/instance", *product.name_labels), name)
    labels["app.kubernetes.io/name"] = product.app
    labels["app.kubernetes.io/managed-by"] = "prometheus-operator"
    fields = {"podManagementPolicy": "Parallel", "replicas": spec.number("replicas")}
    fields |= spec.given("podManagementPolicy", "minReadySeconds", "updateStrategy")
    claim = spec.mapping("storage.volumeClaimTemplate")
    if claim and not spec.at("storage").given("emptyDir", "ephemeral"):
        defaults = {
            "metadata": {"name": f"{base}-{product.volume}"},
            "spec": {"accessModes": ["ReadWriteOnce"]},
        }
        fields["volumeClaimTemplates"] = [with_changes(defaults, {}, claim)]
    for shard in range(shards):
        selector = labels | ({_SHARD: str(shard)} if sharded else {})
        meta = {
            "labels": spec.mapping("podMetadata.labels") | selector,
            "annotations": spec.mapping("podMetadata.annotations"),
        }
        template = {"metadata": meta, "spec": _pod_spec(product, spec, selector)}
        own = {"selector": {"matchLabels": selector}, "template": template}
        yield f"{base}-shard-{shard}" if shard else base, fields | own


def _pod_spec(product: Product, spec: Cursor, selector: dict[str, str]) -> dict[str, Any]:
    resources = spec.mapping("resources")
    if product.memory and "memory" not in spec.mapping("resources.requests"):
        resources = with_value(resources, "requests.memory", product.memory)
    reloader = {"resources": {"requests": _RELOADER, "limits": _RELOADER}}
    containers = [
        {"name": product.container, "resources": resources} | spec.given("image"),
        {"name": "config-reloader"} | reloader,
    ]
    if spec.at("thanos").data is not None:
        containers.append({"name": "thanos-sidecar", "resources": spec.mapping("thanos.resources")})
    pod: dict[str, Any] = {"terminationGracePeriodSeconds": product.grace}
    first = [{"name": "init-config-reloader"} | reloader]
    for field, own in (("containers", containers), ("initContainers", first)):
        given = [each.data for each in spec.items(field)]
        pod[field] = with_changes(own, [], given)
    rules = [_spread_rule(each, selector) for each in spec.items("topologySpreadConstraints")]
    return pod | spec.given(*_POD_FIELDS) | {"topologySpreadConstraints": rules}


def _spread_rule(rule: Cursor, selector: dict[str, str]) -> Any:
    """Add the set's own labels to a spread constraint that asks for them."""
    if not (scope := rule.at("additionalLabelSelectors").data):
        return rule.data
    added = {key: value for key, value in selector.items() if key != _SHARD or scope == "OnShard"}
    labels = rule.mapping("labelSelector.matchLabels") | added
    return with_value(rule.data, "labelSelector.matchLabels", labels)
