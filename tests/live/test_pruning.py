"""What a snapshot or a recording drops changes no decision."""

import json
import re

import pytest

import sim
from sim.live.kinds import wanted_kinds
from sim.live.pruning import pruned
from sim.tiers.registry import TIERS
from tests.controllers.test_operators import one
from tests.controllers.test_ray_and_spark import SERVICE, spark
from tests.live.support import manual_role
from tests.manifests import node
from tests.paths import TESTS
from tests.reference.matcher import read_suite, run_case
from tests.tiers.kueue.builders import kueue, manifest, simulate, template, warned

SUITES = sorted((TESTS / "reference").glob("*.gz"))
VOLCANO, EXCLUSIVE = "scheduling.volcano.sh/v1beta1", "alpha.jobset.sigs.k8s.io/exclusive-topology"


def job_set(fields, **meta):
    jobs = [{"name": "w", "template": {"spec": {"template": template()}}}]
    spec = {"replicatedJobs": jobs} | fields
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "x", spec, **meta)


def as_taken(manifest, kinds):
    version, kind = manifest.get("apiVersion", ""), manifest.get("kind")
    model = kinds.get((version.rpartition("/")[0], kind))
    return pruned(manifest, version, kind, model) if model and "metadata" in manifest else manifest


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES, ids=lambda path: path.name.partition(".")[0])
def test_the_reference_cases_hold_for_pruned_objects(suite):
    kinds = wanted_kinds()
    for case in read_suite(suite)[::3]:
        steps = [step for step in case["steps"] if "refuse" not in step]
        for step in (step for step in steps if "apply" in step):
            step["apply"] = [as_taken(each, kinds) for each in step["apply"]]
        assert run_case(case | {"steps": steps}, 0) == [], case["id"]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (kueue("ClusterQueue", "q", admissionChecks=["provision"]), "admission checks"),
        (kueue("ClusterQueue", "q", admissionScope={"admissionMode": "Usage"}), "admissionScope"),
        (job_set({"managedBy": "kueue.x-k8s.io/multikueue"}), "managedBy"),
        (job_set({"startupPolicy": {"startupPolicyOrder": "InOrder"}}), "startupPolicyOrder"),
        (job_set({}, annotations={EXCLUSIVE: "rack"}), EXCLUSIVE),
        (
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": "x", "annotations": {"openshift.io/node-selector": "a=b"}},
            },
            "openshift.io/node-selector",
        ),
    ],
)
def test_what_is_not_modelled_still_gets_its_warning(given, text):
    assert warned(simulate(as_taken(given, wanted_kinds())).result(), text)


def test_the_manuals_role_allows_every_kind_that_is_taken():
    rules = manual_role()["rules"]
    allowed = {(g, name) for rule in rules for g in rule["apiGroups"] for name in rule["resources"]}
    in_config_maps = [tier.configuration_kind for tier in TIERS if tier.config_maps]
    missing = [
        (group, kind)
        for (group, kind), model in wanted_kinds().items()
        for word in [kind.lower()]
        if model not in in_config_maps
        and allowed.isdisjoint((group, n) for n in (f"{word}s", f"{word}es", f"{word[:-1]}ies"))
    ]
    assert missing == [], "add these to the ClusterRole in docs/recording.md"
    named = {name for rule in rules for name in rule.get("resourceNames", ())}
    assert named == {name for tier in TIERS for name in tier.config_maps}


PLACEMENT = {
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "reserved", "operator": "Exists"}],
}
PRIVATE = {
    "password": "20202",
    "url": "https://hunter2",
    "args": ["hunter2"],
    "volumes": ["hunter2"],
}
SPARK_CONF = {
    "spark.executor.memoryOverhead": "2g",
    "spark.kubernetes.driver.node.selector.disk": "ssd",
    "spark.hadoop.fs.s3a.access.key": "20202",
    "spark.driver.extraJavaOptions": "hunter2",
}
CANARY = {"canary": {"maxSurge": "100%", "maxUnavailable": 0, "steps": [{"setWeight": 5}]}}


@pytest.mark.parametrize(
    "given",
    [
        one("Prometheus", resources={"requests": {"memory": "3Gi"}}, remote=PRIVATE, **PLACEMENT),
        one("Alertmanager", containers=[{"name": "x", "resources": {"requests": {"cpu": "2"}}}]),
        one("Rollout", strategy=CANARY, hook=PRIVATE),
        one("CloneSet", updateStrategy={"type": "InPlaceIfPossible", "maxUnavailable": "50%"}),
        one("StatefulSet", podManagementPolicy="Parallel"),
        one("DeploymentConfig", strategy={"type": "Recreate"}),
        spark(type="Python", sparkConf=SPARK_CONF, executor={"memory": "4g"} | PLACEMENT),
        SERVICE,
    ],
    ids=lambda given: given["kind"],
)
def test_an_operators_object_makes_the_same_pods_when_pruned(given):
    reserved = {"labels": {"disk": "ssd"}, "taints": [{"key": "reserved", "effect": "NoSchedule"}]}
    nodes = [node("a", 64, "256Gi"), node("b", 64, "256Gi", **reserved)]
    taken = as_taken(given, wanted_kinds())
    assert not {"hunter2", "20202"} & set(re.findall(r"\w+", json.dumps(taken)))
    whole, kept = (sim.run(nodes, each, until="5m").summary() for each in (given, taken))
    assert kept == whole
    assert whole["pods"]["placed"]
