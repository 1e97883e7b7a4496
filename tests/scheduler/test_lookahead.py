"""Many pods that arrive together are placed in one step. Their twin takes an attempt for each."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.scheduler import scheduler
from sim.scheduler.fastpath import lookahead
from sim.scheduler.queue.scheduling_queue import SchedulingQueue
from tests.manifests import deployment, node, pod
from tests.properties import examples

URGENT = {
    "apiVersion": "scheduling.k8s.io/v1",
    "kind": "PriorityClass",
    "metadata": {"name": "urgent"},
    "value": 5,
}
LATENCIES = [{}, {}, {"cycle": "1s", "binding": 0}, {"cycle": "500ms"}, {"startup": 1}]


def run(seed, fewest_pods):
    """Apply two batches of pods, and return the result and the state after each step."""
    draw = np.random.default_rng(seed)

    def pick(choices):
        return choices[draw.integers(len(choices))]

    def batch(prefix):
        run_times = pick([[None], [None, 30, 90], [None] * 20 + [0, 0.1]])
        specs = [{}] * 40 + pick([[], [{"priorityClassName": "urgent"}] * 10, [{"ports": [80]}]])
        return [
            pod(f"{prefix}{i}", pick([0.5, 1, 2]), pick(run_times), {"a": "b"}, **pick(specs))
            for i in range(80)
        ]

    settings = {"latency": pick(LATENCIES), "kubernetes": pick(["1.34", "1.36"])}
    simulation, states = sim.Simulation(seed, settings=settings), []
    simulation.apply([URGENT, *(node(f"n{i}", pick([2, 4, 8])) for i in range(pick([20, 130])))])
    with (
        patch.object(lookahead, "FEWEST_PODS", fewest_pods),
        patch.object(scheduler, "FEWEST_PODS", fewest_pods),
    ):
        for prefix in "pq":
            pods = batch(prefix)
            simulation.apply([*pods, *pick([[]] * 5 + [[deployment("web")]])])
            simulation.delete(pods[: pick([0, 3])])
            for seconds in (pick([0.1, 30, 100, 100]), 200):
                simulation.advance(seconds)
                states.append(simulation.state())
    return simulation.result(), states


@examples(40)
@given(st.integers(0, 2**32))
def test_pods_placed_in_one_step_give_the_same_result(seed):
    (fast, fast_states), (slow, slow_states) = run(seed, 2), run(seed, 10**9)
    assert fast_states == slow_states
    pd.testing.assert_frame_equal(fast.pods, slow.pods)
    assert fast.summary() == slow.summary()


def test_those_cases_do_place_pods_in_one_step():
    take_first = SchedulingQueue.take_first
    with patch.object(SchedulingQueue, "take_first", autospec=True, side_effect=take_first) as spy:
        for seed in range(20):
            run(seed, 2)
    assert sum(call.args[1] > 20 for call in spy.call_args_list) >= 4
