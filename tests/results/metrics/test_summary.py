"""The summary's numbers, against values worked out by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sim
from sim.objects.meta import HOSTNAME, QUEUE, ZONE
from sim.objects.values.taints import UNREACHABLE
from sim.results.metrics import paths
from sim.runtime.result import worst_of
from tests.manifests import GPU, INSTANT, node, spread
from tests.results.metrics.ledgers import History, eventful, shape


def table(*rows, **more):
    columns = ["name", "arrival", "duration", "cpu"]
    return pd.DataFrame(rows, columns=columns).assign(memory="1Gi", **more)


def queue(**options):
    """One node of 4 cores: a runs from 0 to 100, b from 100 to 150, and c from 200 to 300."""
    rows = table(("a", 0, 100, 4), ("b", 40, 50, 2), ("c", 200, 100, 1), namespace=["x", "y", "y"])
    return sim.run(node("n"), rows, settings=INSTANT, **options)


def test_a_queue_of_three_pods():
    summary = queue().summary()
    assert summary["window"] == {"start": 0, "end": 200}
    assert summary["simulated_seconds"] == 300
    cpu = summary["utilization"]["cpu"]
    assert (cpu["allocatable"], cpu["peak"], cpu["final"]) == (4, 1, 0)
    assert cpu["mean"] == approx((4 * 100 + 2 * 50) / (4 * 200))
    assert cpu["hours"] == approx(600 / 3600)
    assert summary["utilization"]["memory"]["hours"] == approx(250 / 3600)
    latency = summary["latency"]
    assert [latency[key] for key in ("mean", "p50", "p90", "max")] == approx([20, 0, 48, 60])
    assert latency["by_cause"] == {"Insufficient cpu": {"mean": 20, "share": 1}}
    assert latency["by_namespace"]["y"]["mean"] == 30
    assert summary["pending"] == {"mean": approx(60 / 200), "peak": 1, "final": 0}


def test_warm_up_leaves_out_early_arrivals_and_early_peaks():
    summary = queue(warm_up=120).summary()
    assert (summary["latency"]["pods"], summary["latency"]["max"]) == (1, 0)
    assert summary["pods"]["placed"] == 3
    cpu = summary["utilization"]["cpu"]
    assert (cpu["mean"], cpu["peak"]) == (approx(2 * 30 / (4 * 80)), 0.5)
    assert cpu["hours"] == approx(600 / 3600)


def test_groups_have_their_own_pods_latency_and_utilization():
    groups = queue().summary(by="namespace")
    assert groups["y"]["pods"]["submitted"] == 2
    assert groups["y"]["latency"]["max"] == 60
    assert [groups[name]["utilization"]["cpu"]["mean"] for name in "xy"] == approx([0.5, 0.125])
    with pytest.raises(sim.InputError, match="expected queue, namespace or priority"):
        queue().summary(by="team")


def test_queues_go_by_their_label():
    history = History()
    history.pod(shape(labels={QUEUE: "ml"}))
    history.pod(shape())
    assert list(history.result().summary(by="queue")) == ["ml", "(none)"]


def test_percentiles_are_those_of_numpy():
    history, waits = History(), np.random.default_rng(1).exponential(9, 37).round(3)
    for i, wait in enumerate(waits):
        history.pod(shape(priority=i % 2), "n", bound=wait)
    found = history.result().summary()["latency"]
    for p in (50, 90, 95, 99):
        assert found[f"p{p}"] == approx(np.percentile(waits, p))
        assert found["by_priority"]["1"][f"p{p}"] == approx(np.percentile(waits[1::2], p))


def test_pods_that_were_never_placed_have_states_and_reasons():
    rows = table(("a", 0, None, 4), ("b", 1, 5, 2), ("c", 2, 5, 2), ("huge", 3, 5, 9))
    summary = sim.run(node("n"), rows).summary()
    assert summary["pods"] == {
        "submitted": 4,
        "placed": 1,
        "never_placed": 3,
        "withdrawn": 0,
        "waiting": 2,
        "unplaceable": 1,
        "preempted": 0,
    }
    found = [(r["state"], r["pods"], r["example"]) for r in summary["never_placed_reasons"]]
    assert found == [("waiting", 2, "default/b"), ("unplaceable", 1, "default/huge")]
    assert "Insufficient cpu" in summary["never_placed_reasons"][0]["message"]


def test_initial_pods_are_counted_but_have_no_latency():
    history = History()
    history.pod(shape(), "n", bound=50, initial=True)
    summary = history.result().summary()
    assert summary["pods"]["placed"] == 1
    assert summary["latency"]["p99"] is None


def test_recorded_waits_cover_the_same_pods_as_the_simulated_ones():
    found = eventful().summary()["recorded_waits"]
    assert (found["pods"], found["recorded"]["mean"], found["simulated"]["mean"]) == (1, 9, 5)


def test_work_lost():
    history = History()
    history.node("n")
    urgent = history.pod(shape(priority=9), at=30)
    for started, end, outcome in [(-10, 60, "preempted"), (0, 35, "finished"), (20, None, "")]:
        victim = history.pod(shape(cpu=2), "n", terminating=30, end=end, outcome=outcome)
        history.preempt(30, urgent, victim, "n", started)
    history.preempt(31, urgent, victim, "n", 20)
    result = history.result()
    assert result.preemptions["work_lost_seconds"].tolist() == [70, 0, 80, 0]
    assert result.metric("pods.preempted") == 3
    assert result.metric("preemptions.work_lost_hours.cpu") == approx(2 * 150 / 3600)


def test_cost_follows_the_nodes_that_are_there():
    history = History()
    history.node("a", pool="small", price=1)
    history.node("b", at=1800, pool="large", price=10)
    history.delete_node("a", 5400)
    history.node("c", pool="free")
    summary = history.result((0, 3600), end=7200).summary()
    assert summary["cost"] == {"per_hour": 10, "window": 1 + 5, "total": 1.5 + 15}
    assert summary["pools"]["small"]["cost"] == {"per_hour": 0, "window": 1, "total": 1.5}
    assert summary["pools"]["free"]["cost"]["total"] is None
    [warning] = summary["warnings"]
    assert warning.startswith("the cost leaves out 1 node with no price")


def test_exabytes_do_not_overflow():
    history = History()
    for name in "abcd":
        history.node(name, memory=2**32)
    history.pod(shape(memory=2**31), "a")
    memory = history.result().summary()["utilization"]["memory"]
    assert (memory["allocatable"], memory["mean"]) == (2**34, 1 / 8)


@pytest.mark.parametrize(
    ("held", "unusable"),
    [
        # Each GPU has 0.4 free, so neither kind of pod fits, though 0.8 is free in all.
        ([(0.6, 0), (0.6, 1)], 0.4),
        # 0.8 and 0.4 are free: both kinds fit on the first GPU.
        ([(0.2, 0), (0.6, 1)], 0),
        # 0.7 is free on one GPU: the share would fit, and the whole GPU would not.
        ([(1, -1), (0.3, 1)], 0.35 / 2),
    ],
)
def test_shares_must_fit_on_one_gpu(held, unusable):
    history = History()
    history.node("n", gpu=2)
    for gpu, device in held:
        history.pod(shape(gpu=gpu), "n", device=device)
    assert history.result().metric(f"utilization[{GPU}].unusable") == approx(unusable)


def test_a_sample_of_many_shapes_gives_nearly_the_exact_unusable_share():
    history = History()
    history.node("n", cpu=1)
    for millicores in range(1, 1501):
        history.pod(shape(cpu=f"{millicores}m"))
    assert history.result().metric("utilization.cpu.unusable") == approx(1 / 3, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([(0, 0, 4), (10, 2, 4), (20, 4, 4)], (1, 1, 1), id="a first roll-up"),
        pytest.param([(0, 0, 4)], (0, 0, 0), id="never ready"),
        pytest.param([(0, 0, 4), (10, 3, 4)], (0.75, 0.75, 0.75), id="never all ready"),
        pytest.param([(0, 0, 4), (0, 2, 4), (500, 4, 4)], (0.5, 0.875, 1), id="found half ready"),
        pytest.param(
            [(0, 0, 2), (400, 1, 2), (1200, 2, 2)], (0.5, 0.75, 1), id="a roll-up that stalls"
        ),
        pytest.param([(0, 0, 2), (1000, 2, 2)], (0, 0.5, 1), id="a roll-up that is slow to start"),
        pytest.param(
            [(0, 2, 2), (100, 0, 2), (300, 2, 2)], (0, 0.9, 1), id="a later outage counts"
        ),
        pytest.param([(0, 3, 2), (50, 0, 0)], (1, 1, None), id="a surge, then scaled to zero"),
        pytest.param([(0, 2, 2), (9, 0, 2), (9, 2, 2)], (1, 1, 1), id="a dip of no length"),
    ],
)
def test_availability(rows, expected):
    history = History()
    history.replicas("before", (0, 0, 1))
    history.replicas("web", *rows)
    history.replicas("after", (0, 9, 9))
    found = history.result((0, 2000)).summary()["available"]["web"]
    assert (found["min"], found["mean"], found["final"]) == approx(expected)


def test_a_zone_outage_shows_in_availability_and_in_the_skew_that_stays():
    scenario = {
        "apiVersion": "schedsim.io/v1",
        "kind": "Scenario",
        "pools": {
            "p": {"nodes": 2, "zones": ["a", "b"], "allocatable": {"cpu": 8, "memory": "8Gi"}}
        },
        "workloads": {"web": {"replicas": 4, "requests": {"cpu": 1}}},
        "events": [{"at": "1h", "fail": {"zone": "a"}, "for": "1h"}],
    }
    summary = sim.run(scenario).summary()
    web = summary["available"]["deployment/default/web"]
    assert (web["min"], web["final"]) == (0.5, 1)
    # The failure is noticed after 50 s, and tolerated for 300 s more.
    assert web["mean"] == approx(1 - 0.5 * 350 / 7200, abs=0.0001)
    assert summary["skew"]["by_key"][ZONE]["final"] == 4


def three_zones():
    history = History()
    for zone in "abc":
        history.node(zone, zone=zone)
    return history


def test_a_constraint_counts_all_revisions_and_no_other_namespace():
    history = three_zones()
    [constraint] = spread(ZONE, "web")["topologySpreadConstraints"]
    constraint["matchLabelKeys"] = ["pod-template-hash"]
    for revision, at in (("old", 0), ("new", 70)):
        labels = {"pod-template-hash": revision}
        history.pod(shape(labels=labels, topologySpreadConstraints=[constraint]), "a", at)
    history.pod(shape(namespace="other"), "a")
    found = history.result().summary()["skew"]["by_workload"]["app/default/web"][ZONE]
    assert found == {"max": 2, "mean": 1.3, "final": 2, "seconds_above_max_skew": 30, "max_skew": 1}


def test_a_breach_shows_in_a_run_of_no_length():
    history = three_zones()
    history.pod(shape(**spread(ZONE, "web")), "a")
    history.pod(shape(**spread(ZONE, "web")), "a")
    result = history.result((0, 0))
    assert result.metric("skew.workloads_ending_above_max_skew") == 1
    assert "1 workload ended above maxSkew" in repr(result)


def test_a_workload_that_moves_to_another_pool_is_measured_where_it_may_run():
    history = History()
    for name in ("old-1", "old-2", "new-1", "new-2"):
        history.node(name, pool=name[:3])
    old, new = (shape(nodeSelector={"schedsim.io/pool": pool}) for pool in ("old", "new"))
    history.pod(old, "old-1", end=50)
    history.pod(old, "old-2", end=50)
    for name in ("new-1", "new-2", "new-2", "new-2"):
        history.pod(new, name, at=40)
    rows = history.result().skew
    assert rows[["time_seconds", "skew"]].to_numpy().tolist() == [[0, 0], [40, 2]]


def test_failed_nodes_stay_eligible_and_dedicated_ones_do_not():
    history = History()
    history.node("up")
    history.node("dedicated", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    history.node("down", at=60, taints=[{"key": UNREACHABLE, "effect": "NoExecute"}])
    history.pod(shape(), "up")
    history.pod(shape(), "up")
    assert history.result().metric(f"skew.by_key[{HOSTNAME}].mean") == approx(0.8)


def test_daemons_and_lone_pods_stay_out_of_the_headline():
    history = three_zones()
    history.pod(shape(workload="daemonset/default/logs"), "a")
    history.pod(shape(workload="daemonset/default/logs"), "b")
    history.pod(shape("lone"), "a", end=10)
    history.pod(shape("lone"), "b", at=10)
    skew = history.result().summary()["skew"]
    assert skew["max"] is None
    assert list(skew["by_workload"]) == ["app/default/lone"]


def test_long_lists_keep_their_worst_and_every_path_still_works():
    history = History()
    for i in range(150):
        history.replicas(f"w{i}", (0, 200 - i, 200))
    result = history.result()
    short = result.summary()
    assert short["omitted"] == {"available": 50}
    assert next(iter(short["available"])) == short["availability"]["workload"] == "w149"
    assert result.metric("available.w0.min") == 1
    assert len(result.summary(full=True)["available"]) == 150


@pytest.mark.parametrize("result", [eventful, lambda: History().result((0, 0))])
def test_the_summary_is_plain_json(result):
    for summary in (result().summary(), result().summary(by="priority")):
        assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_every_number_of_a_summary_has_a_path():
    def leaves(data, keys):
        for key, value in data.items():
            if isinstance(value, dict):
                yield from leaves(value, (*keys, key))
            elif isinstance(value, int | float) and key not in ("format", "seed"):
                yield paths.join((*keys, key)), value

    result = worst_of({"zone=a": eventful()})
    expected = dict(leaves(result.summary(), ()))
    assert {path: result.metric(path) for path in expected} == expected
    assert expected.items() <= paths.numbers(result.summary()).items()


def test_workloads_that_ask_for_the_same_count_as_one_size_in_the_unusable_share():
    history = History()
    history.node("n", cpu=1)
    history.pod(shape(cpu=2))
    for number in range(199):
        history.pod(shape(f"app-{number}", cpu=1))
    assert history.result().metric("utilization.cpu.unusable") == approx(1 / 200)
