"""Where the window of a run ends, and what happens in its last instant."""

import pandas as pd
import pytest

import sim
from tests.controllers.support import STARTUP, cron_job, play, rolling, warnings_of
from tests.manifests import job, node, pod, workload

NODES = [node("a", 1), node("b", 1)]
WEB = workload("Deployment", strategy=rolling(0, 1))


def window_end(result):
    return result.summary()["window"]["end"]


@pytest.mark.parametrize(
    ("event", "settled", "down"),
    [
        ({"drain": "old"}, 30, STARTUP),
        ({"restart": "deployment/web"}, STARTUP, STARTUP),
        ({"fail": "old"}, 350 + STARTUP, 350 + STARTUP),
    ],
)
@pytest.mark.parametrize("at", [0.001, 600])
def test_the_window_lasts_until_the_last_event_has_settled(event, settled, down, at):
    old = node("old", 1)
    events = [{"at": 100, "apply": NODES}, {"at": 100 + at, **event}]
    summary = play(old, WEB, events=events, warmUp=100).summary()
    assert summary["window"]["end"] == pytest.approx(100 + at + settled)
    assert summary["availability"]["mean"] == pytest.approx(1 - down / (at + settled), abs=1e-4)


def test_the_window_does_not_wait_for_jobs():
    result = play(*NODES, job("long", 2, "1h", completions=6), events=[{"at": 60, "cordon": "a"}])
    assert window_end(result) == 60


def test_until_ends_the_window_whatever_is_under_way():
    result = play(*NODES, WEB, events=[{"at": 60, "restart": "deployment/web"}], until=65)
    assert window_end(result) == 65


def test_events_at_the_start_that_only_add_give_the_final_state():
    assert window_end(play(*NODES, events=[{"at": 0, "apply": WEB}])) == 0


def test_a_drain_at_the_start_has_a_window():
    result = play(*NODES, pod("p", nodeName="a"), events=[{"at": 0, "drain": "a"}])
    assert window_end(result) == 30


@pytest.mark.parametrize(
    ("work", "before"),
    [
        (cron_job("0 * * * *"), 1),
        (job("steps", 1, 3600 - STARTUP, completions=5), 2),
        (pd.DataFrame({"arrival": [0, 3600, 7200], "duration": 60, "cpu": 1}), 2),
        ({"events": [{"at": "2h", "apply": pod("late")}]}, 0),
    ],
    ids=["CronJob", "Job", "table", "event"],
)
def test_nothing_is_submitted_at_the_instant_of_until(work, before):
    assert len(play(*NODES, work, until=7200).pods) == before
    assert len(play(*NODES, work, until=7201).pods) == before + 1


def test_an_event_that_is_left_out_at_until_gets_a_warning():
    result = play(*NODES, WEB, events=[{"at": 60, "scale": {"deployment/web": 2}}], until=60)
    assert "just as the run ends" in warnings_of(result)
    assert result.summary()["availability"]["final"] == 1


def test_a_run_of_no_length_still_has_its_pods():
    assert len(play(*NODES, WEB, until=0).pods) == 1


def test_fit_sees_the_cluster_after_an_event_at_until():
    events = {"events": [{"at": 60, "scale": {"deployment/web": 2}}]}
    assert not sim.fit(pod("new"), into=[*NODES, WEB, events], until=60)
