"""The causes that Volcano gives to waits for a queue's resources."""

from tests.manifests import INSTANT, node, started
from tests.tiers.volcano.builders import configuration, manifest, volcano_job


def causes(*waves):
    simulation = started(*waves[0], seconds=5, settings=INSTANT)
    for wave in waves[1:]:
        simulation.apply(wave)
    simulation.advance(2000)
    return set(simulation.result().summary()["latency"]["by_cause"])


def with_memory(job):
    job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"] = {
        "requests": {"cpu": 2, "memory": "1Gi"}
    }
    return job


def test_a_queues_limit_names_every_resource_and_the_job_that_is_ahead():
    queue = manifest("Queue", "a", capability={"cpu": 2, "memory": "1Gi"})
    jobs = [with_memory(volcano_job(name, 1, run=100, queue="a")) for name in "xy"]
    limit = "not enqueued: queue a is at its limit of cpu and memory"
    assert causes([node("n", 8), queue, *jobs]) >= {limit, f"{limit}, behind another job"}


def test_a_wait_after_reclaim_says_so():
    tiers = [["priority", "conformance"], ["predicates", "proportion"]]
    cluster = [node("n", 4), configuration(tiers=tiers), *(manifest("Queue", q) for q in "ab")]
    borrower = volcano_job("x", 4, run=500, queue="a", minAvailable=1)
    found = causes([*cluster, borrower], [volcano_job("y", 2, run=100, queue="b")])
    assert "reclaimed by another queue" in found
