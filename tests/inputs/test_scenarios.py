import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import yaml

from sim.engine.timeline import Apply, Delete, Disrupt, NodeChoice, RandomFailures, Scale
from sim.inputs.loading import load
from sim.inputs.scenario import fields as scenario
from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, HOUR, MINUTE, SECOND
from tests.inputs.support import dumped_node, of_kind, refusal, running_pod, timeline, write
from tests.manifests import ZONE, owned_by, workload
from tests.paths import DOCS

VERSION_1 = Path(__file__).parent / "version1"
POOL = {"nodes": 3, "zones": ["a", "b"], "allocatable": {"cpu": 8, "memory": "32Gi"}}


def rows_of(seed=0, load=1, until="10d", **fields):
    usual = {"arrivals": "60/h", "runTime": "1m"}
    given = {"workloads": {"w": usual | fields}, "until": until, "load": load}
    return timeline(given, seed=seed).rows[0]


def test_version_1_keeps_its_meaning():
    line = timeline(VERSION_1 / "scenario.yaml")
    [warning] = line.warnings
    assert "history.csv: 4 of its rows arrive after the end" in warning
    assert (line.until, line.warm_up) == (12 * HOUR, 30 * MINUTE)
    assert (line.settings.tie_break, line.settings.latency.startup) == ("fixed", 4 * SECOND)
    prices = {
        name: float(each["metadata"]["annotations"]["schedsim.io/price"])
        for name, each in of_kind(line, "Node").items()
    }
    assert prices == {"old-a": 0.2, "old-new-0": 0.2, "gpu-0": 2.1, "gpu-1": 2.1, "gpu-2": 2.1}
    replicas = {name: d["spec"]["replicas"] for name, d in of_kind(line, "Deployment").items()}
    assert (replicas, of_kind(line, "Job")) == ({"api": 8, "web": 6}, {})
    history, filling, train, report, _ = line.rows
    assert (history.arrival // MINUTE).tolist() == [5, 5, 695, 695, 725, 725, 1415, 1415]
    assert (history.run_time[0], history.requests[0].tolist()) == (HOUR, [1500, 4 * 2**30])
    assert len(filling) == 6
    assert (train.all_at_once, train.templates[0].namespace) == (True, "ml")
    assert (report.arrival // HOUR).tolist() == [0] * 4 + [4] * 4 + [8] * 4
    actions = [event.action for event in line.events]
    assert [type(each) for each in actions] == [
        *(Apply, Scale, Apply, Apply, Delete, Apply),
        *[Disrupt] * 5,
        *(RandomFailures, Disrupt),
    ]
    assert actions[1] == Scale("Deployment", "shop/web", 10)
    assert actions[2].documents[0].data["spec"]["replicas"] == 10
    assert actions[5].documents[0].data["metadata"]["name"] == "gpu-3"
    assert actions[8] == Disrupt("drain", NodeChoice(pool="gpu", count=1, order="largest"), 600e9)
    assert actions[11].mean_time_between == 30 * DAY
    assert (line.events[-1].time, actions[-1].each) == ("peak", ZONE)


def test_version_1_uses_every_field():
    """A queue's `quota` is written as its resources."""
    words = set(re.findall(r"(\w+):", (VERSION_1 / "scenario.yaml").read_text()))
    structs = [
        each
        for each in vars(scenario).values()
        if isinstance(each, type) and issubclass(each, msgspec.Struct)
        if each.__module__ == scenario.__name__
    ]
    assert {field for each in structs for field in each.__struct_encode_fields__} - words == {
        "quota"
    }


@pytest.mark.slow
def test_inputs_need_no_disk_and_hash_alike_anywhere(tmp_path):
    copy = shutil.copytree(VERSION_1, tmp_path / "copy")
    inputs = pickle.loads(pickle.dumps(load(copy / "scenario.yaml")))
    shutil.rmtree(copy)
    assert inputs.plugin_files == (copy / "tight.py",)
    varied = {name: inputs.variant(each)[0] for name, each in inputs.variants.items()}
    assert all(timeline(each).rows for each in varied.values())
    hashes = {name: each.fingerprint() for name, each in varied.items()}
    assert len(set(hashes.values())) == len(hashes) - 1
    assert hashes["filed"] == hashes["short"]
    code = f"from sim.inputs.loading import load; print(load({str(VERSION_1)!r}).fingerprint())"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == hashes["today"] == inputs.fingerprint()


BAD = {
    "pols: {}": "pols: unknown field (did you mean pools?)",
    "pools: {a: {node: 1}}": "pools.a.node: unknown field (did you mean nodes?)",
    "pools: {a: {nodes: 2000000000, allocatable: {cpu: 1}}}": "limit of 100,000",
    "pools: {a: {nodes: 1, allocatable: {cpu: lots}}}": "pools.a.allocatable: cpu: 'lots' is not",
    "pools: {a: {nodes: 1, allocatable: {memroy: 1Gi}}}": "did you mean memory?",
    "pools: {a: {allocatable: {cpu: 1}}}": "pools.a: has no `nodes`; give a number, or run `sched",
    "pools: {a: {selector: x=y}}": "pools.a: its selector matches no node",
    "pools: {a: {allocatable: {cpu: 1}, taints: [gpu]}}": "pools.a.taints: expected key=value:",
    "pools: {a: {allocatable: {cpu: 1}, zones: [x, y]}}": "zones[1]: expected text: put it in",
    "nodes: 7": "nodes: can only be `unlimited`",
    "apiVersion: schedsim.io/v2\nkind: Scenario": "reads schedsim.io/v1",
    "workloads: {w: {replicas: 2000000000}}": "limit of 1,000,000",
    "workloads: {w: {requests: {cpu: 1}}}": "workloads.w: give either replicas or arrivals",
    "workloads: {w: {replicas: 1, requests: {cpu: [1, 2]}}}": "replicas are alike",
    "workloads: {w: {arrivals: 30/h}}": "workloads.w.arrivals: never end",
    "workloads: {w: {arrivals: 30}}": "'30' is not a rate",
    "workloads: {w: {arrivals: 1e9/s}}\nuntil: 1d": "limit of 20,000,000",
    "workloads: {w: {arrivals: 1/h, runTime: {medain: 1m}}}": "runTime.medain: unknown field (did",
    "workloads: {w: {arrivals: 1/h, runTime: {median: 1h, p99: 1m}}}": "no more than p99",
    "traces: [{file: gone.csv}]": "gone.csv: no such file",
    "traces: [{file: a.csv, colums: {}}]": "traces[0].colums: unknown field (did you mean columns",
    "files: [s.yaml]": "in a loop",
    "events: [{at: 1h}]": "events[0]: give exactly one of",
    "events: [{at: soon, fail: a=b}]": "events[0].at: 'soon' is not a duration",
    "events: [{scale: {deployment/w: 1}}]": "events[0].scale: deployment/w matches no object",
    "events: [{drain: {pool: gone}}]": "there is no pool gone",
    "events: [{randomFailures: {rate: 1/d}, for: 1h}]": "never end",
    "settings: {tiebreak: fixed}": "settings.tiebreak: unknown field (did you mean tieBreak?)",
    "variants: {a: {laod: 2}}": "variants.a.laod: unknown field (did you mean load?)",
    "load: 0": "load: expected a number > 0",
}


@pytest.mark.parametrize("text", BAD)
def test_a_bad_scenario_names_its_file_and_field(tmp_path, text):
    path = write(tmp_path, "s.yaml", text)
    assert refusal(path).startswith(f"{path}: ")
    assert BAD[text] in refusal(path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"pools": {"a": {"nodes": 1, "allocatable": {"memory": 64}}}}, "64 bytes"),
        ({"workloads": {"w": {"replicas": 1, "requests": {"memory": 64}}}}, "64 bytes"),
        ({"workloads": {"w": {"arrivals": {"burst": 1}}}}, "run for ever"),
        ({"pools": {"a": POOL}, "events": [{"fail": {"zone": "z"}}]}, "matches no node"),
    ],
)
def test_doubtful_scenarios_get_a_warning(given, expected):
    assert [expected in text for text in timeline(given).warnings] == [True]


def test_the_examples_in_the_manual_are_valid():
    text = (DOCS / "scenarios.md").read_text()
    examples = [yaml.safe_load(each) for each in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]
    for example in examples:
        scenario.decode_scenario(example, "manual")
    assert len(of_kind(timeline(examples[0]), "Node")) == 6


def test_poisson_arrivals():
    gaps = np.diff(rows_of().arrival) / MINUTE
    assert (gaps.mean(), gaps.std()) == pytest.approx((1, 1), rel=0.04)
    assert len(rows_of(load=1.5)) == pytest.approx(1.5 * 14400, rel=0.03)


@pytest.mark.parametrize(
    ("arrivals", "factor", "minutes"),
    [
        ({"every": "10m", "end": "30m"}, 1, [0, 10, 20]),
        ({"every": "10m", "count": 2, "start": "5m"}, 2, [5, 10, 15, 20]),
        ({"burst": 3, "start": "5m"}, 1, [5, 5, 5]),
        ({"burst": 2, "every": "1h", "count": 3}, 1, [0, 0, 60]),
        ({"burst": 2, "every": "1h", "end": "2h"}, 1.5, [0, 0, 0, 60, 60, 60]),
    ],
)
def test_scheduled_arrivals(arrivals, factor, minutes):
    assert (
        rows_of(arrivals=arrivals, load=factor, until=None).arrival / MINUTE
    ).tolist() == minutes


def test_a_daily_cycle_peaks_when_told_and_keeps_the_mean_rate():
    arrivals = {"rate": "200/h", "daily": {"peak": "14.5h", "amplitude": 0.5}, "start": "3h"}
    hourly = np.bincount(rows_of(arrivals=arrivals, until="243h").arrival // HOUR % 24) / 10
    assert (hourly.mean(), hourly[14], hourly[2]) == pytest.approx((200, 300, 100), rel=0.08)


@pytest.mark.parametrize(
    ("run_time", "quantiles"),
    [
        ("5m", {0: 5, 1: 5}),
        ({"min": "1m", "max": "3m"}, {0: 1, 0.5: 2, 1: 3}),
        ({"mean": "10m"}, {0.5: 6.93, 0.9: 23.03}),
        ({"mean": "10m", "min": "5m", "max": "15m"}, {0.1: 5, 0.5: 6.93, 0.9: 15}),
        ({"median": "20m", "p99": "2h"}, {0.5: 20, 0.99: 120}),
        ({"values": ["1m", "9m"], "weights": [3, 1]}, {0.73: 1, 0.77: 9}),
    ],
)
def test_run_times(run_time, quantiles):
    drawn = np.quantile(rows_of(runTime=run_time).run_time / MINUTE, list(quantiles))
    assert drawn == pytest.approx(list(quantiles.values()), rel=0.06)


def test_draws_depend_only_on_the_seed_and_their_own_field():
    varied = {"runTime": {"mean": "1m"}, "requests": {"cpu": [1, 2]}}
    base = rows_of(**varied)
    other = rows_of(**varied | {"requests": {"memory": ["1Gi", "2Gi"], "cpu": [1, 2]}}, until="1d")
    count = len(other)
    assert (base.arrival[:count] == other.arrival).all()
    assert (base.run_time[:count] == other.run_time).all()
    assert (base.requests[:count, 0] == other.requests[:, 1]).all()
    assert base.arrival[0] != rows_of(seed=1).arrival[0]


def test_is_random():
    fixed = {"workloads": {"w": {"arrivals": {"every": "1m"}, "runTime": 5}}}
    assert not load(fixed).is_random
    assert load(fixed).variant({"workloads": {"w": {"runTime": [5, 6]}}})[0].is_random


def test_a_job_as_the_template():
    job = workload("Job", "own", parallelism=4, completions=3)
    job["metadata"]["annotations"] = {
        "schedsim.io/run-time": "1h",
        "schedsim.io/all-at-once": "true",
    }
    rows = rows_of(template=job, runTime=None, priority="high")
    assert (rows.pods[0], rows.run_time[0], rows.all_at_once) == (3, HOUR, True)
    [template] = rows.templates
    assert (template.labels["app"], template.spec.priority_class_name) == ("own", "high")


def test_replicas_keep_the_templates_kind_and_replace_its_requests():
    template = workload("StatefulSet", "db", podManagementPolicy="Parallel")
    template["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
    fields = {"replicas": 2, "template": template, "requests": {"cpu": 2, "nvidia.com/gpu": 0.5}}
    spec = of_kind(timeline({"workloads": {"w": fields}}), "StatefulSet")["w"]["spec"]
    assert (spec["replicas"], spec["podManagementPolicy"]) == (2, "Parallel")
    assert spec["template"]["metadata"]["annotations"] == {"schedsim.io/gpu-share": "500m"}
    resources = spec["template"]["spec"]["containers"][0]["resources"]
    assert resources == {"requests": {"cpu": "2000m"}, "limits": {}}


def test_load_scales_each_workload_once_and_says_what_it_cannot():
    owned = owned_by("Deployment/web", workload("ReplicaSet", "web-1", replicas=10))
    line = timeline(
        workload("Deployment", "web", replicas=10), owned, running_pod("bare"), {"load": 1.3}
    )
    assert [each.data["spec"].get("replicas") for each in line.documents] == [13, 10, None]
    assert "leaves 1 object unscaled" in line.warnings[0]
    assert "1 replicas become 1" in timeline(workload("Deployment", "a"), {"load": 1.3}).warnings[0]


def test_a_table_that_a_scenario_names_counts_once(tmp_path):
    table = write(tmp_path, "jobs.csv", "name,arrival,duration,cpu,memory\na,0,1,1,1Gi")
    path = write(tmp_path, "s.yaml", "traces: [jobs.csv]")
    assert [len(timeline(*each).rows) for each in ([tmp_path], [table, path], [path, table])] == [
        1
    ] * 3
    write(tmp_path, "other.yaml", "until: 1h")
    assert "several scenarios" in refusal(tmp_path)


def test_variants_say_what_they_change_and_leave_the_base_alone():
    web = {"web": {"replicas": 2}}
    base = load({"pools": {"p": POOL}, "workloads": web}, workload("Deployment", "api", replicas=1))
    varied, changes = base.variant(
        {
            "pools": {"p": {"nodes": np.int64(5)}},
            "settings": {"tieBreak": "fixed"},
            "patch": {"Deployment/*": {"spec": {"replicas": 7}}, "node/p-4": None},
        }
    )
    assert changes == [
        "pools.p.nodes: 3 -> 5",
        "settings.tieBreak: unset -> fixed",
        "patches deployment/default/api, deployment/default/web: spec.replicas",
        "removes node/p-4",
    ]
    for inputs, nodes, replicas in ((varied, 4, [7, 7]), (base, 3, [1, 2])):
        line = timeline(inputs)
        assert len(of_kind(line, "Node")) == nodes
        assert [d["spec"]["replicas"] for d in of_kind(line, "Deployment").values()] == replicas
    with pytest.raises(InputError, match="deployment/wbe matches no object"):
        base.variant({"patch": {"deployment/wbe": {}}})


def test_a_variants_objects_replace_those_of_their_name():
    config = {"kind": "KubeSchedulerConfiguration"}
    base = load(dumped_node("a"), config | {"parallelism": 1})
    varied, changes = base.variant([dumped_node("a", cpu="8"), dumped_node("b"), config])
    assert changes == ["adds node/b", "replaces node/a, kubeschedulerconfiguration"]
    assert [d.data for d in timeline(varied).documents] == [
        dumped_node("a", cpu="8"),
        config,
        dumped_node("b"),
    ]
    assert base.variant([dumped_node("a")])[1] == []


def test_removing_a_workload_removes_its_pods():
    owned = owned_by("Deployment/web", workload("ReplicaSet", "web-1"))
    base = load(
        workload("Deployment", "web"),
        owned,
        running_pod("p", owner="ReplicaSet/web-1"),
        running_pod("q"),
    )
    varied, _ = base.variant({"patch": {"deployment/web": None}})
    assert [each.data for each in timeline(varied).documents] == [running_pod("q")]


def test_overrides():
    base = load({"settings": {"victims": "lost"}, "until": "1h", "require": "a <= 1"})
    changed = base.replace(until=5, warm_up=2, settings={"tieBreak": "fixed"}, require=["b <= 2"])
    line = timeline(changed)
    assert (line.until, line.warm_up, line.requirements) == (5, 2, ("b <= 2",))
    assert (line.settings.victims, line.settings.tie_break) == ("lost", "fixed")
    assert base.replace(settings=changed.settings).settings == changed.settings
    assert (base.until, base.requirements) == (HOUR, ("a <= 1",))
