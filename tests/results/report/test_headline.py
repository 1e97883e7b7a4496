"""A report leads with what matters most, and plots take the user's axes and style."""

import matplotlib as mpl
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import sim
from tests.manifests import deployment, job

POOL = {"pools": {"p": {"nodes": 2, "zones": ["a", "b"], "allocatable": {"cpu": 4}}}}
OUTAGE = POOL | {
    "workloads": {"web": {"replicas": 1, "requests": {"cpu": 1}}},
    "events": [{"at": "1h", "fail": {"names": ["p-0"]}, "for": "2h"}],
    "settings": {"tieBreak": "name"},
}


def first_line(result):
    return " ".join(repr(result).split()).partition(" simulated")[0]


def jobs(every, run_time, cpu):
    work = {"arrivals": {"every": every}, "runTime": run_time, "requests": {"cpu": cpu}}
    return POOL | {"workloads": {"jobs": work}}


def test_an_outage_comes_first():
    assert first_line(sim.run(OUTAGE)).startswith("1 workload had no ready replica, for 5.83 min")


def test_jobs_that_wait_long_come_first_and_those_that_are_cut_off_are_no_news():
    result = sim.run(jobs("20m", "1h", 4), until="12h")
    assert first_line(result).startswith("Jobs waited")
    assert "never placed" not in first_line(result)
    assert result.summary()["cut_off"] == result.summary()["pods"]["waiting"] > 0


@pytest.mark.parametrize(("cpu", "is_suggested"), [("100m", True), (4, False)])
def test_a_run_far_from_capacity_suggests_more(cpu, is_suggested):
    assert ("`fill`" in repr(sim.run(jobs("1m", "30s", cpu), until="3h"))) == is_suggested


def test_a_plot_goes_on_the_given_axes_and_marks_events():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert sim.run(OUTAGE).plot_utilization(ax=right) is figure
    assert not left.lines and [text.get_text() for text in right.texts] == ["fail", "recover"]


def test_a_plot_of_several_panels_divides_one_axes_or_needs_enough():
    result = sim.run(OUTAGE, {"pools": {"p": {"price": "1/h"}}})
    figure = Figure()
    result.plot_provisioned(ax=figure.subplots())
    assert len(figure.axes) == 2
    with pytest.raises(sim.InputError, match="expected matplotlib axes"):
        result.plot_provisioned(ax="left")


def test_a_plot_follows_the_settings_that_the_user_changed():
    own = {"axes.prop_cycle": mpl.cycler(color=["#112233"]), "figure.figsize": (4, 3)}
    with mpl.rc_context(own):
        figure = sim.run(OUTAGE).plot_utilization()
        assert to_hex(figure.axes[0].lines[0].get_color()) == "#112233"
    assert figure.get_figwidth() == 4


def test_a_warning_of_lost_work_comes_before_an_assumption_and_a_remark():
    late = job("late", run="1h")
    late["spec"]["activeDeadlineSeconds"] = 60
    inputs = POOL | {"events": [{"at": "peak", "cordon": "p-9"}]}
    first, *_, last = sim.run(inputs, late).summary()["warnings"]
    assert "a Job failed" in first and "the peak is at" in last


def test_warnings_go_from_stuck_work_over_doubtful_input_to_assumptions_and_remarks():
    stuck = deployment("lost", schedulerName="nobody")
    assumed = job("odd", run="1m")
    assumed["spec"]["backoffLimitPerIndex"] = 1
    priced = {"pools": {"q": {"nodes": 1, "allocatable": {"cpu": 1}, "price": "1/h"}}}
    events = {"events": [{"at": "peak", "cordon": "p-0"}]}
    warnings = sim.run(POOL | events, priced, assumed, stuck).summary()["warnings"]
    expected = ["no profile is called", "the cost leaves out", "is not modelled", "the peak is at"]
    assert [part in text for part, text in zip(expected, warnings, strict=True)] == [True] * 4


def test_the_count_of_pods_says_that_it_has_replacements():
    assert "All 2 pods placed on 2 nodes, counting replacements" in first_line(sim.run(OUTAGE))
