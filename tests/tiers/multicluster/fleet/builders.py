"""Short ways to write Fleet's manifests."""

LOCATION, SUBSCRIPTION = "fleet.azure.com/location", "fleet.azure.com/subscription-id"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SIZE = "Standard_D4s_v5"


def member(name, labels=None, properties=None, status=None, **spec):
    values = {key: {"value": str(value)} for key, value in (properties or {}).items()}
    return {
        "apiVersion": "cluster.kubernetes-fleet.io/v1",
        "kind": "MemberCluster",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec,
        "status": {"properties": values, **(status or {})},
    }


def located(name, location):
    return member(name, {LOCATION: location, SUBSCRIPTION: "sub"})


def selector(kind="Namespace", group="", **fields):
    return {"group": group, "version": "v1", "kind": kind, **fields}


def placement(name="web", n=None, selectors=None, namespace=None, **policy):
    if n is not None:
        policy |= {"placementType": "PickN", "numberOfClusters": n}
    return {
        "apiVersion": "placement.kubernetes-fleet.io/v1",
        "kind": "ResourcePlacement" if namespace else "ClusterResourcePlacement",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"resourceSelectors": selectors or [selector(name=name)], "policy": policy},
    }


def needs(*requirements):
    expressions = [{"name": n, "operator": op, "values": [str(v)]} for n, op, v in requirements]
    terms = [{"propertySelector": {"matchExpressions": expressions}}]
    return {"clusterAffinity": {REQUIRED: {"clusterSelectorTerms": terms}}}


def needs_vms(count=10):
    return needs((f"kubernetes.azure.com/vm-sizes/{SIZE}/capacity", "Ge", count))


def sorted_by(name, order="Descending", weight=100):
    preference = {"propertySorter": {"name": name, "sortOrder": order}}
    return {"clusterAffinity": {PREFERRED: [{"weight": weight, "preference": preference}]}}


def table(errors=None, **counts):
    regions = {region: {SIZE: count} for region, count in counts.items()}
    return {
        "apiVersion": "schedsim.io/v1",
        "kind": "SkuCapacity",
        "metadata": {"name": "capacity"},
        "spec": {"regions": regions, "errors": errors or {}},
    }


def inside(cluster, manifest, **annotations):
    meta = manifest["metadata"]
    annotations |= meta.get("annotations", {}) | {"schedsim.io/cluster": cluster}
    return manifest | {"metadata": meta | {"annotations": annotations}}


def clusters(simulation, name="web"):
    return simulation.state()["placements"][name]["clusters"]
