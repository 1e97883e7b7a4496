"""What the real kube-controller-manager and kubectl did in the cases that `record.py` played."""

import copy
from pathlib import Path

import pytest

import sim
from sim.objects.values.duration import SECOND
from sim.runtime.running import Experiment
from tests.manifests import INSTANT, RUN_TIME, configuration, node
from tests.reference.controllers.cases import STEP_SECONDS, describe, make_case, tally
from tests.reference.matcher import read_suite

CASES = list(read_suite(Path(__file__).parent / "cases.jsonl.gz"))
# A quick run takes every third case.
PARAMETERS = [
    pytest.param(case, id=case["id"], marks=[pytest.mark.slow] if number % 3 else [])
    for number, case in enumerate(CASES)
]
# All nodes tie, and the tie is broken by name, so a pod goes to the first node that has room.
SCORES = {"disabled": [{"name": "*"}], "enabled": [{"name": "ImageLocality"}]}
FIRST_FIT = configuration({"plugins": {"score": SCORES}})
# The recorder cuts short the backoff after a quota's refusal, which can last 1,000 s. Here the
# steps are made long enough to wait it out instead.
STRETCH = 100
STEP = STEP_SECONDS * STRETCH
SETTINGS = {"tieBreak": "name", "latency": INSTANT["latency"] | {"startup": STEP}}


class OldestFirst(sim.Plugin):
    """The recorder places pods in the order of their creation, whatever attempts have failed."""

    def sort_key(self, pod):
        return pod.uid


def simulated(case, seed=0):
    """List the pods at the end of each step.

    Each action comes later in its step than the one before it did. All that the earlier ones set
    off in that step, backoffs included, is therefore over by then, as it was in the recording.
    """
    actions = [(number, action) for number, action in enumerate(case["steps"]) if action]
    events = [
        {"at": number * STEP + STEP // 10 * rank, **_stretched(action)}
        for rank, (number, action) in enumerate(actions, 1)
    ]
    nodes = [node(name, room) for name, room in case["nodes"].items()]
    scenario = {"events": events, "settings": SETTINGS}
    playback = Experiment.of([nodes, FIRST_FIT, sim.Profile(add=[OldestFirst]), scenario]).playback(
        seed
    )
    playback.schedule()
    world, steps = playback.world, []
    for number in range(len(case["steps"])):
        world.advance((number + 1) * STEP * SECOND - 1)
        pods = [(pod.name, pod.labels, pod.node, _state(pod)) for pod in world.pods()]
        steps.append(tally(describe(case["shows"], *each) for each in pods))
    return steps


def _stretched(action):
    action = copy.deepcopy(action)
    templates = [each["spec"].get("template") for each in action.get("apply", ())]
    for template in filter(None, templates):
        template["spec"]["terminationGracePeriodSeconds"] *= STRETCH
        if run_time := template["metadata"]["annotations"].get(RUN_TIME):
            template["metadata"]["annotations"][RUN_TIME] = str(int(run_time) * STRETCH)
    return action


def _state(pod):
    if pod.terminating:
        return "terminating"
    return "ready" if pod.ready else "starting" if pod.node else "pending"


@pytest.mark.parametrize("case", PARAMETERS)
def test_agrees_with_the_real_controllers(case):
    for seed in (0, 1, 2):
        assert simulated(case, seed) == case["expect"]


def test_the_seeds_still_make_the_recorded_cases():
    for case in CASES:
        seed = int(case["id"].rpartition("-")[2])
        assert make_case(seed) | {"expect": case["expect"]} == case
