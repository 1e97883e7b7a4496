"""Users' plugins, through the public interface."""

import re
import sys
from collections import Counter

import numpy as np
import pytest

import sim
from tests.manifests import GPU, INSTANT, configuration, enabling, node, placed, pod, started

TWO = [node("big", 16), node("small", 2)]


@sim.scorer
def tight(pod, nodes):
    return pod.requests["cpu"] - nodes.free["cpu"]


def tight_by_node(pod, node):
    return -node.free["cpu"]


class Tight(sim.Plugin):
    def score(self, pod, nodes, state):
        return (nodes.allocatable["cpu"] <= self.args.get("cores", 2)) * 100


@pytest.mark.parametrize("plugin", [tight, tight_by_node, Tight, Tight()])
def test_a_scorer_changes_the_choice(plugin):
    assert placed(started(*TWO, pod("p"))) == {"p": "big"}
    assert placed(started(*TWO, pod("p"), sim.Profile(add={plugin: 5}))) == {"p": "small"}


def test_a_configuration_names_it_and_gives_it_args():
    config = enabling("Tight", pluginConfig=[{"name": "Tight", "args": {"cores": 16}}])
    scores = started(*TWO, config, plugins=[Tight]).explain(pod("p")).to_dict()["scores"]
    assert scores["big"]["Tight"] == scores["small"]["Tight"] == 100


def test_an_entry_point_is_found_by_name(tmp_path, monkeypatch):
    (tmp_path / "published.py").write_text("def small(pod, nodes): return -nodes.free['cpu']")
    info = tmp_path / "published-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: published\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[schedsim.plugins]\nSmall = published:small\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "published", raising=False)
    assert placed(started(*TWO, enabling("Small"), pod("p"))) == {"p": "small"}


def test_a_plugin_may_have_attributes_of_any_undocumented_name():
    own = dict.fromkeys(["needs", "wakes", "watches", "cache_key", "details", "idle_points"], 7)
    refusing = {"reads": sim.Reads.NODE, "filter": lambda self, pod, nodes, state: False}
    simulation = started(*TWO, pod("p"), sim.Profile(add=type("No", (sim.Plugin,), own | refusing)))
    assert "refused by No" in simulation.explain("p").to_dict()["message"]


def test_every_extension_point_runs_in_order():
    calls = []

    def noting(name, answer=None):
        def method(self, *arguments):
            calls.append(name)
            return answer

        return method

    points = "prepare pre_enqueue sort_key pre_filter filter pre_score score normalize_score "
    points += "reserve permit pre_bind bind post_bind"
    answers = {"sort_key": 0, "filter": True, "score": 1, "normalize_score": 1}
    every = type("Every", (sim.Plugin,), {p: noting(p, answers.get(p)) for p in points.split()})
    assert placed(started(*TWO, pod("p"), sim.Profile(add=every))) == {"p": "big"}
    assert calls == points.split()


def test_a_queue_sort_plugin_orders_waiting_pods_too():
    class ShortestFirst(sim.Plugin):
        def sort_key(self, pod):
            return pod.run_time_seconds

    pods = [pod(f"p{run}", run=run) for run in (30, 10, 40, 20)]
    result = sim.run(node("n", 1), pods, sim.Profile(add=ShortestFirst), settings=INSTANT)
    assert result.pods["bound_seconds"].tolist() == [30, 0, 60, 10]


class Gang(sim.Plugin):
    def permit(self, pod, node, state):
        waiting = self.context.waiting_pods()
        if len(waiting) < 2:
            return sim.Wait(60)
        for other in waiting:
            self.context.allow(other)
        return None


def test_permit_holds_pods_until_they_are_allowed():
    simulation = started(node("n"), pod("a"), pod("b"), sim.Profile(add=Gang), seconds=30)
    assert placed(simulation) == {"a": None, "b": None}
    assert simulation.explain(pod("wide", 3)).to_dict()["feasible"] == []
    simulation.apply(pod("c"))
    simulation.advance(1)
    assert set(placed(simulation).values()) == {"n"}


def test_a_run_ends_though_permit_never_lets_a_pod_go():
    summary = sim.run(node("n"), pod("a"), pod("b"), sim.Profile(add=Gang)).summary()
    assert summary["pods"]["waiting"] == 2
    assert summary["utilization"]["cpu"]["peak"] == 0


def test_a_failed_pre_bind_unreserves_and_backs_off():
    calls = []

    class Flaky(sim.Plugin):
        def reserve(self, pod, node, state):
            calls.append(("reserve", round(self.context.now)))

        def unreserve(self, pod, node, state):
            calls.append(("unreserve", round(self.context.now)))

        def pre_bind(self, pod, node, state):
            return sim.Refusal("not yet") if self.context.now < 2 else None

    assert placed(started(node("n"), pod("p"), sim.Profile(add=Flaky), seconds=9)) == {"p": "n"}
    assert [time for call, time in calls if call == "reserve"] == [0, 1, 3]
    assert [time for call, time in calls if call == "unreserve"] == [0, 1]


class OwnColumn(sim.Plugin):
    reads = sim.Reads.NODE_PODS
    reasons = ("node(s) had a pod already",)

    def start(self):
        self.counts = Counter()

    def add_pod(self, pod, row):
        self.counts[row] += 1

    def remove_pod(self, pod, row):
        self.counts[row] -= 1

    def filter(self, pod, nodes, state):
        return np.array([self.counts[row] for row in nodes.rows]) + nodes.change(lambda _: 1) == 0


@sim.predicate(reason="node(s) had a pod already")
def alone(pod, node):
    return not node.pods


@pytest.mark.parametrize("plugin", [OwnColumn, alone])
def test_preemption_shows_a_filter_the_node_without_its_victims(plugin):
    simulation = started(node("n"), pod("low"), pod("next"), sim.Profile(add=plugin))
    assert "1 node(s) had a pod already" in simulation.explain("next").to_dict()["message"]
    found = simulation.explain(pod("high", priority=5)).to_dict()["preemption"]
    assert found == {"node": "n", "victims": ["default/low"]}


def test_pre_filter_can_narrow_or_refuse():
    class Picky(sim.Plugin):
        def pre_filter(self, pod, state):
            return sim.Only({"small"}) if pod.name == "p" else sim.Refusal("not today")

    simulation = started(*TWO, pod("p"), pod("q"), sim.Profile(add=Picky))
    assert placed(simulation) == {"p": "small", "q": None}
    assert (
        simulation.explain("q")
        .to_dict()["message"]
        .startswith("0/2 nodes are available: not today.")
    )


def test_a_policy_picks_the_gpu():
    class Emptiest(sim.Plugin):
        def pick_gpu(self, pod, node):
            return int(node.gpus.argmax())

    objects = [
        node("n", more={GPU: 2}),
        pod("a", share=0.5),
        pod("b", share=0.5),
        pod("c", more={GPU: 1}),
    ]
    assert placed(started(*objects))["c"] == "n"
    assert placed(started(*objects, sim.Profile(add=Emptiest)))["c"] is None


def test_a_loop_of_preemptions_is_named_and_stopped():
    class Bully(sim.Plugin):
        def post_filter(self, pod, diagnosis, state):
            (only,) = diagnosis.unschedulable
            return sim.Nomination(only.name, only.pods)

    scenario = {
        "pools": {"one": {"nodes": 1, "allocatable": {"cpu": 1}}},
        "workloads": {"twins": {"arrivals": {"burst": 2}, "requests": {"cpu": 1}}},
    }
    warnings = sim.run(scenario, sim.Profile(add=Bully)).summary()["warnings"]
    assert "preemption loop: pods of app/default/twins" in warnings[0]


def test_a_plugin_that_raises_is_reported_with_pod_and_traceback():
    def broken(pod, nodes):
        return 1 / 0

    with pytest.raises(sim.PluginError) as caught:
        started(*TWO, pod("p"), sim.Profile(add=broken))
    assert re.search(
        r"plugin broken.*default/p.*return 1 / 0.*ZeroDivisionError", str(caught.value), re.S
    )


@pytest.mark.parametrize(
    ("method", "answer", "words"),
    [
        ("score", 101, "from 0 to 100"),
        ("score", float("nan"), "from 0 to 100"),
        ("score", [1, 2, 3], "one value for each of the 2 nodes"),
        ("filter", None, "not None"),
        ("permit", False, "None or Refusal or Wait"),
    ],
)
def test_a_nonsensical_answer_is_an_error(method, answer, words):
    odd = type("Odd", (sim.Plugin,), {method: lambda *_: answer})
    with pytest.raises(sim.PluginError, match=words):
        started(*TWO, pod("p"), sim.Profile(add=odd))


def test_an_unknown_plugin_says_how_to_go_on():
    with pytest.raises(
        sim.InputError, match=r"enabled\[0\]: unknown plugin Coscheduling.*--plugin.*--skip-plugin"
    ):
        sim.run(*TWO, pod("p"), enabling("Coscheduling"))
    summary = sim.run(
        *TWO, pod("p"), enabling("Coscheduling"), settings={"skipPlugins": ["Coscheduling"]}
    ).summary()
    assert summary["pods"]["placed"] == 1
    assert "without the plugin Coscheduling" in summary["warnings"][0]


def test_a_profile_changes_the_users_configuration():
    most = {"scoringStrategy": {"type": "MostAllocated"}}
    config = configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": most}]})
    only_fit = sim.Profile(remove_scores="*", add={"NodeResourcesFit": 2})
    scores = started(*TWO, config, only_fit).explain(pod("p")).to_dict()["scores"]
    assert scores == {"big": {"NodeResourcesFit": 6}, "small": {"NodeResourcesFit": 50}}
