"""The decisions of the real schedulers, recorded on inputs made for this project."""

from pathlib import Path

import pytest

from tests.reference.matcher import read_suite, run_case

CASES = [case for path in sorted(Path(__file__).parent.glob("*.gz")) for case in read_suite(path)]
# A quick run takes every tenth case.
PARAMETERS = [
    pytest.param(case, id=case["id"], marks=[pytest.mark.slow] if number % 10 else [])
    for number, case in enumerate(CASES)
]


@pytest.mark.parametrize("case", PARAMETERS)
def test_agrees_with_the_real_program(case):
    for seed in (0, 1, 2):
        assert run_case(case, seed) == [], case["about"]


def test_the_matcher_sees_a_wrong_answer():
    case = next(case for case in CASES if case["id"] == "kube-timelines-0001")
    step = case["steps"][0] | {"expect": {"pods": {"$exact": {}}}}
    assert run_case({"steps": [step]}) != []
