"""A table's first rows may skip the clock. Their twin is the same run with every row on it."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.runtime import plain_rows
from tests.manifests import GPU, deployment, node, pod
from tests.properties import examples

TAINT = {"key": "special", "effect": "NoSchedule"}
LATENCIES = [{}, {}, {"cycle": "1s", "binding": 0}, {"cycle": "500ms"}, {"startup": 1}]


def case(seed):
    """Return the inputs and the options of a run. Whole seconds make many things coincide."""
    draw = np.random.default_rng(seed)

    def pick(choices):
        return choices[draw.integers(len(choices))]

    count = 150
    table = pd.DataFrame(
        {
            "name": [f"p{i}" for i in range(count)],
            "arrival": draw.choice([0, 1, 2, 5], count).cumsum(),
            "duration": draw.choice([0, 1, 3, 20, 90, np.nan], count, p=[0.19] * 5 + [0.05]),
            "cpu": draw.choice([0.5, 1, 2], count),
            "gpu": draw.choice([0, 1, 0.5], count, p=[0.95, 0.047, 0.003]),
            "priority": draw.choice(pick([[0], [0, 5]]), count),
            "pods": draw.choice([1, 2], count, p=[0.998, 0.002]),
        }
    )
    nodes = [
        node(f"n{i:03}", pick([2, 4, 8]), more={GPU: 2}, taints=[TAINT] * (i % 7 == 1))
        for i in range(pick([5, 30, 130]))
    ]
    others = pick(
        [
            *[[]] * 4,
            [pod("p90", nodeName="n000")],
            [deployment("web")],
            [{"events": [{"at": 200, "fail": "n000", "for": 30}]}],
        ]
    )
    settings = {"latency": pick(LATENCIES), "kubernetes": pick(["1.34", "1.36"])}
    return [nodes, table, *others], {"settings": settings, "until": pick([None, 150])}


def run(seed, fewest_rows):
    inputs, options = case(seed)
    with patch.object(plain_rows, "_FEWEST_ROWS", fewest_rows):
        return sim.run(*inputs, **options)


@examples(40)
@given(st.integers(0, 2**32))
def test_rows_that_skip_the_clock_give_the_same_result(seed):
    fast, slow = run(seed, 1), run(seed, 10**9)
    pd.testing.assert_frame_equal(fast.pods, slow.pods)
    assert fast.summary() == slow.summary()


def test_those_cases_do_skip_the_clock():
    with patch.object(plain_rows, "_record", wraps=plain_rows._record) as record:
        for seed in range(20):
            run(seed, 1)
    assert sum(len(call.args[1]) > 20 for call in record.call_args_list) >= 3
