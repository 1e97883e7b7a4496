"""What the plots show."""

from importlib.resources import files
from xml.etree import ElementTree

import numpy as np
import pytest

import sim
from sim.objects.values.taints import UNREACHABLE
from tests.results.metrics.ledgers import History, eventful, shape

PLOTS = [name for name in dir(sim.Result) if name.startswith("plot_")]
OF_OTHER_TIERS = {
    "plot_clusters": "There are no member clusters",
    "plot_cluster_skew": "Nothing was placed on a member",
    "plot_quota": "There are no ClusterQueues",
}
# The tests of these plots' own tiers draw them.
OF_OTHER_INPUT = {
    "plot_history": "The run replays no recording",
    "plot_usage": "No recording has the real use",
    "plot_hpas": "There are no HPAs",
    "plot_topology": "The nodes have no topology",
}


def texts(figure):
    svg = ElementTree.fromstring(figure.render("svg"))
    return ["".join(each.itertext()) for each in svg.findall(".//{*}text")]


@pytest.fixture(scope="module")
def all_tiers():
    return sim.run(files("sim.scenarios") / "all-tiers.yaml")


@pytest.mark.parametrize("plot", [plot for plot in PLOTS if plot not in OF_OTHER_INPUT])
def test_every_plot_has_a_title_and_labelled_axes(plot, all_tiers):
    figure = getattr(all_tiers if plot in OF_OTHER_TIERS else eventful(), plot)()
    panels = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    assert all(axes.get_title("left") for axes in panels)
    assert panels[-1].get_xlabel()
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("plot", ["nodes", "skew", "availability", "pending", "causes"])
def test_names_are_drawn_as_they_are_written(plot):
    name = r"_$\x$<b>"
    assert any(name in text for text in texts(getattr(eventful(name), f"plot_{plot}")()))


def test_a_plot_of_nothing_says_so():
    result = History().result((0, 0))
    assert texts(result.plot_preemptions()) == ["No pod was preempted"]
    assert texts(result.plot_latency()) == ["No pod has a latency; 0 never placed"]


@pytest.mark.parametrize(("plot", "said"), (OF_OTHER_TIERS | OF_OTHER_INPUT).items())
def test_a_plot_of_a_tier_that_is_absent_says_so(plot, said):
    assert texts(getattr(eventful(), plot)()) == [said]


def test_skew_is_drawn_against_max_skew():
    skew, limit = eventful().plot_skew().axes[1].lines
    assert skew.get_xydata()[:3].tolist() == [[0, 1], [11, 2], [50, 1]]
    assert list(limit.get_ydata()) == [1, 1]


def test_a_long_series_is_thinned_and_keeps_its_peak():
    history, small = History(), shape(cpu=1)
    history.node("n", cpu=10)
    for second in range(3000):
        history.pod(small, "n", second, end=second + 0.5)
    history.pod(shape(cpu=9), "n", 1000, end=1000.001)
    axes = history.result((0, 3000)).plot_utilization().axes[0]
    means = axes.lines[0].get_ydata()
    assert len(means) < 1000
    assert np.median(means) == pytest.approx(0.05, abs=0.002)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == 1


def test_the_heat_map_shows_each_node_while_it_is_there():
    history = History()
    history.node("a")
    history.node("b", at=50)
    history.pod(shape(cpu=3), "a", end=50)
    history.pod(shape(cpu=1), "b")
    cells = history.result().plot_nodes("cpu").axes[0].images[0].get_array().filled(np.nan)
    np.testing.assert_allclose(cells[:, [10, -10]], [[0.75, 0], [np.nan, 0.25]], atol=1e-9)


def test_the_heat_map_covers_a_node_while_it_has_failed():
    history = History()
    history.node("a")
    history.node("a", at=50, taints=[{"key": UNREACHABLE, "effect": "NoExecute"}])
    cover = history.result().plot_nodes().axes[0].images[1].get_array()
    assert cover[0, [10, -10], 3].tolist() == pytest.approx([0, 1])


def test_many_nodes_share_the_heat_maps_rows():
    history = History()
    for i in range(900):
        history.node(f"n{i}", pool="ab"[i % 2])
    axes = history.result().plot_nodes().axes[0]
    assert len(axes.images[0].get_array()) == 300
    assert sorted(each.get_text() for each in axes.get_yticklabels()) == ["a (450)", "b (450)"]


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(sim.InputError, match="did you mean memory"):
        eventful().plot_nodes("memroy")


def test_a_small_pool_has_rows_of_its_own_and_full_nodes_come_first():
    history = History()
    history.node("lone", pool="a")
    history.pod(shape(cpu=1), "lone")
    for i in range(1000):
        history.node(f"n{i}", pool="b")
        if i % 2:
            history.pod(shape(cpu=4), f"n{i}")
    column = history.result().plot_nodes("cpu").axes[0].images[0].get_array()[:, 100]
    assert column.tolist() == pytest.approx([0.25] * 14 + [1] * 143 + [0] * 143)


def test_the_smallest_of_many_pools_share_a_band():
    history = History()
    for i in range(40):
        history.node(f"n{i}", pool=f"p{min(i, 29):02}")
    names = [each.get_text() for each in history.result().plot_nodes().axes[0].get_yticklabels()]
    assert (len(names), names[-2:]) == (20, ["p29 (11)", "other pools (11)"])


@pytest.mark.parametrize(
    ("asked", "shown"), [({"memory": "5Gi"}, "memory"), ({"example.com/none": 1}, "cpu")]
)
def test_the_heat_map_shows_what_pods_waited_for_if_a_node_has_it(asked, shown):
    scenario = {
        "pools": {"all": {"nodes": 1, "allocatable": {"cpu": 1, "memory": "8Gi"}}},
        "workloads": {
            "busy": {"replicas": 1, "requests": {"cpu": 1}},
            "large": {"replicas": 2, "requests": asked},
        },
    }
    assert f"{shown} on 1 node" in texts(sim.run(scenario, until="1h").plot_nodes())


@pytest.fixture(scope="module")
def demo():
    return sim.run(files("sim.scenarios") / "demo.yaml")


def test_only_its_own_workloads_are_drawn_beside_a_max_skew(demo):
    by_zone = demo.plot_skew().axes[1].get_legend().get_texts()
    assert [each.get_text() for each in by_zone] == ["deployment/default/web", "maxSkew 1"]


def test_every_victim_is_counted_in_bars_of_a_round_length(demo):
    (axes,) = demo.plot_preemptions().axes
    assert axes.get_ylabel() == "Pods in each 30 min"
    assert axes.patches[0].get_data().values.sum() == demo.metric("pods.preempted") > 0


def test_a_cause_too_brief_to_see_is_not_in_the_legend(demo):
    shown = texts(demo.plot_pending())
    assert "Insufficient cpu" in shown
    assert "scheduling" not in shown
