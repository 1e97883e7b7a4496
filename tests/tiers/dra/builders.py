"""Short ways to write DRA objects."""

from tests.manifests import pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"


def manifest(kind, name, spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def device_class(name="gpu", expression="true"):
    return manifest("DeviceClass", name, {"selectors": [{"cel": {"expression": expression}}]})


def gpus(node, count=2, **fields):
    devices = [{"name": f"gpu-{i}", "attributes": {"numa": {"int": i % 2}}} for i in range(count)]
    spec = {"driver": DRIVER, "nodeName": node, "pool": {"name": node}, "devices": devices}
    return manifest("ResourceSlice", node, spec | fields)


def template(name, count=1, kind="gpu", constraints=(), **request):
    requests = [{"name": "r", "exactly": {"deviceClassName": kind, "count": count, **request}}]
    devices = {"requests": requests, "constraints": list(constraints)}
    return manifest("ResourceClaimTemplate", name, {"spec": {"devices": devices}})


def claiming(name, template, **options):
    claims = [{"name": "c", "resourceClaimTemplateName": template}]
    return pod(name, resourceClaims=claims, **options)


def allocated(simulation):
    """Every device of every allocation, with repeats."""
    claims = simulation.state()["claims"].values()
    return [d for claim in claims for found in (claim["devices"] or {}).values() for d in found]
