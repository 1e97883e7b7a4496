"""Input that has no effect, or not the one that it would have in a real cluster."""

import pytest

import sim
from tests.controllers.support import cron_job, dumped, warnings_of, workload
from tests.manifests import configuration, node, pod

NODE = node("only")


def annotated(manifest, key, value="1"):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {key: value}}}


@pytest.mark.parametrize(
    ("key", "value", "warns"),
    [
        ("openshift.io/node-selector", "tier=small", True),
        ("openshift.io/node-selector", "", False),
        ("scheduler.alpha.kubernetes.io/node-selector", "tier=small", True),
        ("scheduler.alpha.kubernetes.io/defaultTolerations", '[{"operator": "Exists"}]', True),
        ("scheduler.alpha.kubernetes.io/defaultTolerations", "[]", False),
        ("scheduler.alpha.kubernetes.io/tolerationsWhitelist", '[{"key": "a"}]', True),
    ],
)
def test_a_namespaces_rules_for_its_pods(key, value, warns):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    assert (key in warnings_of(sim.run(NODE, pod("a"), annotated(namespace, key, value)))) == warns
