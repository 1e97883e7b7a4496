"""When the descheduler runs, what it reports and what it refuses. Its choices are in a suite."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.live.configurations import pruned_config_map
from sim.live.kinds import wanted_kinds
from sim.tiers.descheduler.runner import Runner
from tests.live.test_pruning import as_taken
from tests.manifests import (
    HOST,
    INSTANT,
    ZONE,
    deployment,
    near,
    node,
    scenario,
    spread,
    started,
)
from tests.manifests import pod as bare_pod
from tests.recordings import at_start, bound, owned, owner, write
from tests.tiers.descheduler.builders import (
    DUPLICATES,
    LIFETIME,
    SPREAD,
    TAINTS,
    config_map,
    every,
    installed,
    policy,
    run,
    skewed,
    times,
    warned,
)

SOFT = {SPREAD: {"constraints": ["ScheduleAnyway"]}}
RESPREAD = policy(**SOFT)
LOW = {"thresholds": {"cpu": 30}, "targetThresholds": {"cpu": 50}}


def test_it_restores_the_spread_and_then_lets_the_run_end(tmp_path):
    result = run(*skewed(), RESPREAD)
    assert times(result) == [120, 120]
    assert result.metric(f"skew.by_key[{ZONE}].final") == 0
    assert result.summary()["descheduler"] == {
        "evictions": 2,
        "last_eviction": 120,
        "by_strategy": {SPREAD: 2},
        "by_workload": {"deployment/default/web": 2},
    }
    assert result.summary()["warnings"] == []
    result.save(tmp_path / "saved")
    assert sim.load(tmp_path / "saved").summary() == result.summary()


@pytest.mark.parametrize(
    ("others", "want"),
    [
        ([installed("Deployment", "--descheduling-interval", "7m")], 420),
        ([installed("Deployment", "--descheduling-interval=90s", "--v=3")], 180),
        ([installed("CronJob", schedule="*/10 * * * *")], 600),
        ([installed("CronJob", schedule="*/10 * * * *"), every("50s")], 100),
        ([installed("CronJob", schedule="* * * * *", suspend=True)], None),
        ([installed("Deployment", "--descheduling-interval=1m", "--dry-run")], None),
        ([installed("Deployment", "--descheduling-interval=1m", replicas=0)], None),
        ([installed("Job")], None),
        ([], 120),
    ],
)
@pytest.mark.parametrize("in_snapshot", [False, True])
def test_a_dump_says_when_it_runs(others, want, in_snapshot):
    held = config_map(RESPREAD)
    if in_snapshot:
        held, others = pruned_config_map(held), [as_taken(o, wanted_kinds()) for o in others]
    result = run(*skewed(), held, *others, until="20m")
    assert times(result) == ([want] * 2 if want else [])


def test_a_snapshot_keeps_no_other_argument_and_no_query():
    program = installed("Deployment", "--descheduling-interval=1m", "--token", "hunter2")
    measured = LOW | {"metricsUtilization": {"prometheus": {"query": "hunter2"}}}
    provider = {"metricsProviders": [{"prometheus": {"url": "https://hunter2"}}]}
    held = pruned_config_map(config_map(policy(LowNodeUtilization=measured, fields=provider)))
    assert "hunter2" not in json.dumps([held, as_taken(program, wanted_kinds())])
    assert warned(run(*skewed(), held), "metricsUtilization is not modelled")


def test_a_file_takes_the_place_of_the_dumps_policy_and_keeps_its_timing():
    dump = [config_map(policy(DUPLICATES)), installed("Deployment", "--descheduling-interval=5m")]
    result = run(*skewed(), *dump, RESPREAD)
    assert (times(result), result.metric(f"descheduler.by_strategy.{SPREAD}")) == ([300] * 2, 2)


def test_what_a_dump_lacks_or_cannot_run_gets_a_warning():
    program = installed("Deployment", "--descheduling-interval=5m")
    assert warned(run(*skewed(), program), "its policy is not in the input")
    old = {"apiVersion": "descheduler/v1alpha1", "kind": "DeschedulerPolicy", "strategies": {}}
    assert warned(run(*skewed(), program, config_map(old)), "must be descheduler/v1alpha2")
    assert warned(run(*skewed(), every(60)), "does nothing without a DeschedulerPolicy")


def test_a_recording_has_its_own_evictions_already(tmp_path):
    made = bare_pod("web", labels={"app": "web"})
    replica_set = owner("ReplicaSet", "web", made, replicas=2)
    pods = [owned(bound(bare_pod(n, labels={"app": "web"}), "a"), replica_set) for n in "xy"]
    program = installed("Deployment", "--descheduling-interval=1m")
    objects = [node("a"), node("b"), replica_set, *pods, program, config_map(policy(DUPLICATES))]
    path = write(tmp_path, at_start(*objects), [(300, "ADDED", node("c"))])
    assert times(run(path)) == []
    assert times(run(path, policy(DUPLICATES))) == [0]


def test_a_budget_spreads_evictions_over_passes():
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    header = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    budget = header | {"metadata": {"name": "web"}, "spec": spec}
    assert times(run(*skewed(), budget, RESPREAD)) == [120, 240]


def test_local_storage_protects_a_pod_and_explain_says_so():
    volumes = [{"name": "scratch", "emptyDir": {}}]
    assert times(run(*skewed(volumes=volumes), RESPREAD)) == []
    lifted = {"podProtections": {"defaultDisabled": ["PodsWithLocalStorage"]}}
    assert len(times(run(*skewed(volumes=volumes), policy(evictor=lifted, **SOFT)))) == 2
    simulation = started(*skewed(volumes=volumes)[:3], RESPREAD)
    assert "since it has local storage" in str(simulation.explain("deployment/web"))


def test_a_pod_is_evicted_when_it_comes_of_age():
    assert min(times(run(*skewed(), policy(evictor={"minPodAge": "9m"}, **SOFT)))) == 600


@pytest.mark.parametrize(("until", "want"), [("25m", [720, 1440]), (None, [])])
def test_lifetimes_end_with_the_run(until, want):
    short = policy(**{LIFETIME: {"maxPodLifeTimeSeconds": 600}})
    result = run(node("a"), node("b"), deployment("web"), short, until=until)
    assert times(result) == want
    assert not warned(result, "loop")
    assert warned(result, "set --until") == (until is None)


@pytest.mark.parametrize(("until", "want"), [(None, range(11, 25)), ("1h", [30])])
def test_a_loop_with_the_scheduler_ends_and_is_named(until, want):
    nodes = [node("a"), node("b", cpu="100m")]
    result = run(*nodes, deployment("web", 2), policy(DUPLICATES), until=until)
    assert len(times(result)) in want
    assert warned(result, "loop: RemoveDuplicates evicted pods of deployment/default/web")


def test_one_comparison_shows_the_spread_and_its_price():
    variants = {"without": None, "with": RESPREAD}
    options = {"seeds": 1, "workers": 1, "cache": False, "settings": INSTANT}
    runs = sim.compare(*skewed(), variants=variants, **options).runs
    assert list(runs["skew.workloads_ending_above_max_skew"]) == [1, 0]
    assert list(runs["evictions.total"]) == [0, 2]


def without_entry():
    made = policy(DUPLICATES)
    made["profiles"][0]["pluginConfig"] = []
    return made


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (policy("RemoveDuplicate"), "did you mean RemoveDuplicates"),
        (policy(RemoveDuplicates={"nodeFit": True}), "RemoveDuplicates: unknown argument nodeFit"),
        (policy(LowNodeUtilization={"thresholds": {"cpu": 20}}), "the same resources"),
        (policy(HighNodeUtilization={"thresholds": {"cpu": 120}}), "thresholds.*<= 100"),
        (policy(evictor={"priorityThreshold": {"name": "gold"}}), "no PriorityClass gold"),
        (policy(fields={"nodeSelector": "a b"}), "nodeSelector: 'a b' is not a selector"),
        (RESPREAD | {"apiVersion": "descheduler/v1alpha1"}, "must be descheduler/v1alpha2"),
        (without_entry(), "RemoveDuplicates is enabled, so it needs an entry"),
        (every(0), "interval: must be at least 1s"),
    ],
)
def test_what_the_real_program_refuses_is_refused(bad, message):
    with pytest.raises(sim.InputError, match=message):
        run(*skewed(), bad)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 7), min_size=3, max_size=3),
    events=st.dictionaries(st.integers(0, 1500), st.sampled_from(["fail", "cordon"]), max_size=3),
    evictor=st.sampled_from([None, {"nodeFit": True}, {"minPodAge": "5m", "minReplicas": 3}]),
    most=st.integers(1, 4),
)
def test_sleeping_and_skipping_namespaces_change_no_decision(sizes, events, evictor, most):
    rules = (spread(ZONE, "w0", action="ScheduleAnyway"), near("podAntiAffinity", HOST, "w1"), {})
    objects = [
        *(node(f"n{i}", zone=f"z{i % 2}") for i in range(4)),
        *(deployment(f"w{i}", n, 0.7, f"ns{i}", **rules[i]) for i, n in enumerate(sizes)),
        scenario(events=[{"at": t, do: f"n{t % 4}", "for": "9m"} for t, do in events.items()]),
    ]
    names = (DUPLICATES, TAINTS, "RemovePodsViolatingInterPodAntiAffinity")
    limit = {"maxNoOfPodsToEvictTotal": most}
    objects.append(policy(*names, evictor=evictor, fields=limit, LowNodeUtilization=LOW, **SOFT))
    asleep, one_pass = run(*objects, until="50m"), Runner._run
    assert all(times(asleep).count(time) <= most and not time % 120 for time in times(asleep))

    def stay_awake(self, _):
        one_pass(self, _)
        self.wake()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "_run", stay_awake)
        assert run(*objects, until="50m").evictions.equals(asleep.evictions)
