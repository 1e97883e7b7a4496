"""No queue or cohort is ever admitted past its limits, and no shortcut strands a job."""

from hypothesis import given
from hypothesis import strategies as st

from tests.properties import examples
from tests.tiers.kueue.builders import (
    admitted,
    configuration,
    groups,
    kueue,
    queue,
    queued_job,
    simulate,
)
from tests.tiers.kueue.literal_loop import without_the_bound

FLAVORS, QUEUES = ("default", "second"), "abcd"
PARENTS = {"left": "root", "right": "root", "root": None}
amounts, limits = st.integers(0, 6), st.none() | st.integers(0, 4)
nodes = st.fixed_dictionaries({"nominal": amounts, "borrow": limits, "lend": limits})
policies = st.fixed_dictionaries(
    {
        "cohortName": st.sampled_from(list(PARENTS)),
        "queueingStrategy": st.sampled_from(["BestEffortFIFO", "StrictFIFO"]),
        "fairSharing": st.sampled_from([{"weight": weight} for weight in (1, 0, 3)]),
        "preemption": st.sampled_from(
            [
                {},
                {"withinClusterQueue": "LowerOrNewerEqualPriority"},
                {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
                {
                    "reclaimWithinCohort": "LowerPriority",
                    "borrowWithinCohort": {"policy": "LowerPriority"},
                },
            ]
        ),
    }
)
jobs = st.fixed_dictionaries(
    {
        "cpu": st.integers(1, 4),
        "pods": st.integers(1, 3),
        "priority": st.integers(0, 2),
        "queue": st.sampled_from(QUEUES),
        "run": st.integers(1, 12),
        "annotations": st.sampled_from([{}, {"kueue.x-k8s.io/job-min-parallelism": "1"}]),
    }
)


def limits_of(node):
    lend = None if node["lend"] is None else min(node["lend"], node["nominal"])
    return {"borrowingLimit": node["borrow"], "lendingLimit": lend}


def within_limits(name, tree, parents, used):
    """Return what the subtree offers to its parent, and what it takes from there."""
    below = [within_limits(child, tree, parents, used) for child in tree if parents[child] == name]
    total = tree[name]["nominal"] + sum(offered for offered, _ in below)
    use = used.get(name, 0) + sum(taken for _, taken in below)
    if parents[name] is None:
        assert use <= total
        return 0, 0
    borrow, lend = limits_of(tree[name]).values()
    assert borrow is None or use <= total + borrow
    kept = 0 if lend is None else max(0, total - lend)
    return total - kept, max(0, use - kept)


@examples(60)
@given(
    st.fixed_dictionaries(dict.fromkeys([*QUEUES, *PARENTS], nodes)),
    st.fixed_dictionaries(dict.fromkeys(QUEUES, policies)),
    st.lists(st.lists(jobs, min_size=1, max_size=8), min_size=3, max_size=8),
    st.booleans(),
)
def test_nothing_is_admitted_past_its_limits(tree, specs, waves, fair):
    objects = [kueue("ResourceFlavor", "second")]
    for name, parent in PARENTS.items():
        own = groups(tree[name]["nominal"], FLAVORS, **(limits_of(tree[name]) if parent else {}))
        objects.append(kueue("Cohort", name, parentName=parent, resourceGroups=own))
    for name, spec in specs.items():
        objects += queue(name, tree[name]["nominal"], FLAVORS, limits_of(tree[name]), **spec)
    strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    if fair:
        objects.append(configuration(fairSharing={"preemptionStrategies": strategies}))
    parents = PARENTS | {name: spec["cohortName"] for name, spec in specs.items()}
    simulation, cores = simulate(objects), {}

    quiet_seconds = [[]] * 12
    for wave in [*waves, *quiet_seconds]:
        for each in wave:
            cores[name := f"j{len(cores)}"] = each["cpu"]
            simulation.apply(queued_job(name, **each))
        simulation.advance(1)
        state, used = simulation.state(), {flavor: dict.fromkeys(QUEUES, 0) for flavor in FLAVORS}
        # Counted from the pods that run, and not from what Kueue believes.
        for key in state["pods"]:
            name = key.removeprefix("default/").partition("-")[0]
            workload = state["workloads"][f"Job/default/{name}"]
            used[workload["flavors"]["main"]["cpu"]][workload["clusterQueue"]] += cores[name]
        for flavor in FLAVORS:
            within_limits("root", tree, parents, used[flavor])


@examples(25)
@given(st.lists(jobs, min_size=30, max_size=50), policies)
def test_no_inadmissible_job_could_have_started(given_jobs, policy):
    """Lines this long are woken by a bound on what each job could get."""
    spec = policy | {"queueingStrategy": "BestEffortFIFO", "fairSharing": {}}
    made = [queued_job(f"j{number}", **each) for number, each in enumerate(given_jobs)]
    simulation = simulate(*(queue(name, 5, **spec) for name in QUEUES), *made)
    for _ in range(4):
        simulation.advance(2)
        for key, each in simulation.state()["workloads"].items():
            if not each["admitted"]:
                with without_the_bound():
                    assert "the quota is kept" not in repr(simulation.explain(key))


def test_a_preemptor_is_not_passed_by_the_jobs_that_its_victim_wakes():
    """Or else the victim would take its quota back, to be evicted again."""
    spec = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    simulation = simulate(queue("a", 2, **spec), queue("b", 4, **spec), queued_job("victim", 5))
    for each in (queued_job("parked", 6, priority=9, queue="b"), queued_job("owner", 2, queue="b")):
        simulation.apply(each)
        simulation.advance(1)
    assert admitted(simulation) == ["owner"]
    assert simulation.result().metric("quota.evictions") == 1
