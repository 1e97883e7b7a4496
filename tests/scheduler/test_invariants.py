"""What holds for every input. The shortcuts are checked against twins that take none."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.scheduler.config import built_in
from sim.scheduler.config.registry import PHYSICAL
from tests.manifests import GPU, HOST, INSTANT, ZONE, near, node, placed, pod, spread
from tests.properties import examples
from tests.scheduler.literal_queue import without_shortcuts

TAINT = {"key": "special", "effect": "NoSchedule"}
APPS = st.sampled_from(["a", "b"])
BUILT_IN = (*built_in.BUILT_IN, *PHYSICAL)

# The fused kernel stands in for no plugin of a user's, even one that changes nothing.
UNFUSED = [type(kind.name, (kind,), {}) for kind in BUILT_IN if kind.name == "NodeResourcesFit"]


@st.composite
def nodes(draw, name):
    return node(
        name,
        cpu=draw(st.sampled_from([2, 4, 8])),
        zone=draw(st.sampled_from(["x", "y", None])),
        labels={"disk": draw(st.sampled_from(["ssd", "hdd"]))},
        more={GPU: draw(st.sampled_from([0, 2]))},
        taints=draw(st.sampled_from([[], [], [TAINT], [TAINT | {"effect": "PreferNoSchedule"}]])),
    )


RULES = st.one_of(
    st.just({}),
    st.sampled_from(
        [
            {"nodeSelector": {"disk": "ssd"}},
            {"tolerations": [{"key": "special", "operator": "Exists"}]},
            {"ports": [80]},
            {"share": 0.6},
            {"share": 0.3},
            {"more": {GPU: 1}},
        ]
    ),
    st.builds(spread, st.sampled_from([ZONE, HOST]), APPS),
    st.builds(near, st.sampled_from(["podAffinity", "podAntiAffinity"]), st.just(ZONE), APPS),
)


@st.composite
def histories(draw, priorities=(0, 0, 5, 10)):
    """Steps of objects to apply, and seconds to advance."""
    names = [f"n{i}" for i in range(draw(st.integers(1, 4)))]
    kinds = draw(
        st.lists(
            st.tuples(st.sampled_from([1, 2, 3]), APPS, st.sampled_from(priorities), RULES),
            min_size=1,
            max_size=4,
        )
    )
    steps, count = [([draw(nodes(name)) for name in names], 0)], 0
    for number in range(draw(st.integers(1, 5))):
        objects = [draw(nodes(f"late{number}"))] if draw(st.integers(0, 4)) == 0 else []
        for cpu, app, priority, rules in draw(st.lists(st.sampled_from(kinds), max_size=7)):
            count += 1
            run = draw(st.sampled_from([None, 7, 20, 45]))
            more = {"priority": priority, "terminationGracePeriodSeconds": 3, **rules}
            objects.append(pod(f"p{count}", cpu, run, {"app": app}, **more))
        steps.append((objects, draw(st.sampled_from([11, 30]))))
    return steps


def played(steps, **options):
    simulation = sim.Simulation(**options)
    for objects, seconds in steps:
        simulation.apply(objects)
        simulation.advance(seconds)
        yield simulation


def final(steps, **options):
    *_, simulation = played(steps, **options)
    return simulation


@examples(60)
@given(histories())
def test_no_node_is_ever_overcommitted(steps):
    objects = [each for step, _ in steps for each in step]
    room = {o["metadata"]["name"]: o["status"]["allocatable"] for o in objects if "status" in o}
    pods = final(steps).result().pods.dropna(subset="node")
    for name, here in pods.groupby("node", observed=True):
        for moment in here["bound_seconds"]:
            present = here[(here["bound_seconds"] <= moment) & ~(here["ended_seconds"] <= moment)]
            assert present["cpu.requested"].sum() <= room[name]["cpu"]
            gpus = present.get(f"{GPU}.requested", pd.Series([0]))
            assert gpus.sum() <= room[name][GPU] + 1e-9
            assert (gpus > 0.5).sum() <= room[name][GPU]  # no two of these fit on one GPU


@examples(60)
@given(histories())
def test_every_pod_is_accounted_for(steps):
    simulation = final(steps)
    counts = simulation.result().summary()["pods"]
    given_pods = sum(each["kind"] == "Pod" for objects, _ in steps for each in objects)
    assert counts["submitted"] == given_pods == counts["placed"] + counts["never_placed"]
    assert counts["never_placed"] == sum(counts[k] for k in ("withdrawn", "waiting", "unplaceable"))
    assert counts["never_placed"] == list(placed(simulation).values()).count(None)


@examples(60)
@given(histories())
def test_no_pod_stays_unschedulable_once_it_fits(steps):
    simulation = final(steps)
    simulation.advance("1h")
    for name, where in placed(simulation).items():
        if where is None:
            explained = simulation.explain(name).to_dict()
            assert not explained["feasible"]
            assert not explained["preemption"]


@examples(60)
@given(histories(priorities=(0,)), RULES)
def test_a_pod_goes_where_explain_says_is_best(steps, rules):
    simulation = final(steps, settings=INSTANT)
    simulation.advance("1h")
    probe = pod("probe", labels={"app": "a"}, **rules)
    best = simulation.explain(probe).to_dict()["best"]
    simulation.apply(probe)
    simulation.advance(0)
    assert placed(simulation)["probe"] in (best or [None])


@examples(60)
@given(histories())
def test_one_seed_gives_one_result_and_explaining_changes_nothing(steps):
    for watched in played(steps, seed=7):
        for name in placed(watched):
            watched.explain(name)
    assert watched.result().summary() == final(steps, seed=7).result().summary()


@pytest.mark.parametrize("tainted", [0, 100, 280])
def test_sampling_skips_cached_refusals_as_a_full_scan_would(tainted):
    draw = np.random.default_rng(tainted)
    closed = set(draw.choice(400, tainted, replace=False))
    cluster = [
        node(f"n{i:03}", 2, zone=f"z{i % 3}", taints=[TAINT] if i in closed else [])
        for i in range(400)
    ]
    pods = [
        pod(f"p{i}", int(cpu), run=int(run))
        for i, (cpu, run) in enumerate(draw.integers(1, [3, 9], (700, 2)))
    ]
    steps = [(cluster + pods, 1), ([], 3)]
    fast = final(steps, settings=INSTANT)
    with without_shortcuts():
        slow = final(steps, settings=INSTANT)
    pd.testing.assert_frame_equal(fast.result().pods, slow.result().pods)


@pytest.mark.parametrize(
    ("strategy", "memory", "ties"),
    [
        ("LeastAllocated", 2**34, "random"),
        ("MostAllocated", 2**34, "random"),
        ("LeastAllocated", 2**34, "fixed"),
        ("LeastAllocated", 2**48, "random"),
        ("MostAllocated", 2**54, "random"),
    ],
)
def test_the_fused_cycle_chooses_as_the_plugins_do(strategy, memory, ties):
    draw = np.random.default_rng(0)
    cluster = [
        node(
            f"n{i:03}",
            int(draw.choice([1, 2, 5])),
            zone=f"z{i % 3}",
            labels={"disk": "ssd" if i % 50 < 2 or i > 560 else "hdd"},
            more={"memory": int(draw.choice([0, memory + 7, 3 * memory], p=[0.05, 0.5, 0.45]))},
        )
        for i in range(600)
    ]
    rules = [{}, {}, {"nodeSelector": {"disk": "ssd"}}, {"ports": [80]}, spread(ZONE, "a")]
    rules.append(near("podAntiAffinity", HOST, "b"))
    pods = [
        pod(f"p{i}", int(cpu), int(run), {"app": "ab"[app]}, **rules[rule if i > 200 else 0])
        for i, (cpu, run, app, rule) in enumerate(
            draw.integers([1, 1, 0, 0], [3, 9, 2, 6], (900, 4))
        )
    ]
    for each, part in zip(pods, draw.integers(4, size=len(pods)), strict=True):
        each["spec"]["containers"][0]["resources"]["requests"]["memory"] = int(memory // 7 * part)
    profile = sim.Profile(args={"NodeResourcesFit": {"scoringStrategy": {"type": strategy}}})
    steps = [([profile, *cluster, *pods[:200]], 1), (pods[200:], 3)]
    chosen = INSTANT | {"tieBreak": ties}
    fast = final(steps, settings=chosen)
    with without_shortcuts():
        slow = final(steps, settings=chosen)
    # A retry that is only accounted for keeps the reason of the pod's last real attempt.
    fast, slow = (each.result().pods.drop(columns=["reason", "message"]) for each in (fast, slow))
    pd.testing.assert_frame_equal(fast, slow)


def term(key, app):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


@st.composite
def topology_rules(draw):
    keys = st.sampled_from([ZONE, HOST, "rack"])
    constraints = []
    for key, action in sorted(
        draw(
            st.sets(
                st.tuples(keys, st.sampled_from(["DoNotSchedule", "ScheduleAnyway"])), max_size=3
            )
        )
    ):
        rule = spread(key, draw(APPS), draw(st.integers(1, 3)), action)[
            "topologySpreadConstraints"
        ][0]
        more = action == "DoNotSchedule" and draw(st.booleans())
        constraints.append(rule | {"minDomains": draw(st.integers(2, 5))} if more else rule)
    affinity = {}
    for kind in ("podAffinity", "podAntiAffinity"):
        required = draw(st.lists(st.builds(term, keys, APPS), max_size=2)) * draw(st.booleans())
        weighted = st.fixed_dictionaries(
            {"weight": st.integers(1, 100), "podAffinityTerm": st.builds(term, keys, APPS)}
        )
        affinity[kind] = {
            "requiredDuringSchedulingIgnoredDuringExecution": required,
            "preferredDuringSchedulingIgnoredDuringExecution": draw(st.lists(weighted, max_size=2)),
        }
    selector = draw(st.sampled_from([{}, {}, {"disk": "ssd"}]))
    return {
        "topologySpreadConstraints": constraints,
        "affinity": affinity,
        "nodeSelector": selector,
    }


@examples(40)
@given(
    st.lists(st.tuples(APPS, topology_rules()), min_size=1, max_size=3),
    st.sampled_from([6, 30, 240]),
    st.sampled_from(["random", "fixed"]),
    st.booleans(),
)
def test_the_fused_topology_rules_choose_as_the_plugins_do(kinds, size, ties, tainted):
    soft = [TAINT | {"effect": "PreferNoSchedule"}]
    cluster = [
        node(
            f"n{i:03}",
            2 + i % 5,
            zone=f"z{i % 3}" if i % 11 else None,
            labels={"disk": "ssd" if i % 4 else "hdd"} | ({"rack": f"r{i // 5}"} if i % 7 else {}),
            taints=soft * (tainted and i % 2),
        )
        for i in range(size)
    ]
    kinds = [*kinds, ("a", {}), ("b", {})]
    pods = [
        pod(f"p{i}", 1 + i % 2, 2 + i % 7, {"app": app}, **rules)
        for i in range(12)
        for app, rules in [kinds[i * 7 // 3 % len(kinds)]]
    ]
    steps = [(cluster, 0)]
    for wave in range(4):
        named = [
            p | {"metadata": p["metadata"] | {"name": f"w{wave}-{i}"}} for i, p in enumerate(pods)
        ]
        steps.append((named, 2))
    chosen = INSTANT | {"tieBreak": ties}
    fast, slow = played(steps, settings=chosen), played(steps, settings=chosen, plugins=UNFUSED)
    for one, other in zip(fast, slow, strict=True):
        assert placed(one) == placed(other)


@examples(60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, 0, 0.25, 1.5, 3.001]),
            st.sampled_from([None, 0, 2**30 + 1, 9 * 2**30]),
            st.sampled_from([None, 0, 0.3, 1, 2]),
        ),
        min_size=2,
        max_size=16,
    )
)
def test_rows_that_differ_only_in_size_are_placed_as_if_each_were_admitted(sizes):
    table = pd.DataFrame(sizes, columns=["cpu", "memory", "gpu"], dtype=float)
    table = table.assign(name="p" + table.index.astype(str), arrival=table.index, duration=5)
    cluster = [node(f"n{i}", 3 + i, more={GPU: 2 * (i % 2)}) for i in range(3)]
    # Any LimitRange makes admission look at every size.
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "x", "namespace": "y"}}
    fast, slow = sim.run(cluster, table), sim.run(cluster, limits, table)
    pd.testing.assert_frame_equal(fast.pods, slow.pods)


@pytest.mark.slow
def test_results_do_not_depend_on_the_hash_seed():
    code = "import sim; print(sim.run('scenarios/demo.yaml', until='6h').summary())"
    outputs = Counter(
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in ("1", "2")
    )
    assert list(outputs.values()) == [2]


@examples(40)
@given(histories())
def test_a_plugin_that_reads_a_node_and_its_pods_is_not_misled_by_its_cache(steps):
    @sim.scorer(reads=sim.Reads.NODE_PODS)
    def crowded(pod, node):
        return sum(other.labels == pod.labels for other in node.pods) or node.free["cpu"] / 9

    @sim.predicate(reads=sim.Reads.NODE_PODS)
    def few(pod, node):
        return len(node.pods) < 3

    steps = [([sim.Profile(add={crowded: 9, few: 1})], 0), *steps]
    fast = final(steps)
    with without_shortcuts():
        slow = final(steps)
    columns = ["name", "node", "bound_seconds"]
    pd.testing.assert_frame_equal(fast.result().pods[columns], slow.result().pods[columns])


@pytest.mark.parametrize("reads", [sim.Reads.NODE_PODS, sim.Reads.ANYTHING])
def test_a_plugin_is_asked_about_changed_nodes_alone_or_else_gets_a_hint(reads, monkeypatch):
    monkeypatch.setattr("sim.scheduler.config.functions._MANY_CALLS", 1000)
    asked = []

    @sim.scorer(reads=reads)
    def counting(pod, node):
        asked.append(node.name)
        return node.free["cpu"]

    objects = [*(node(f"n{i}") for i in range(50)), *(pod(f"p{i}") for i in range(50))]
    warnings = sim.run(objects, sim.Profile(add=counting)).summary()["warnings"]
    declares = reads == sim.Reads.NODE_PODS
    assert len(asked) <= 150 if declares else len(asked) == 2500
    assert any("reads=sim.Reads.NODE_PODS" in text for text in warnings) != declares
