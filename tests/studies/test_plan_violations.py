"""The rule by which `plan` decides whether a size is enough."""

import pytest

from sim.studies.plan.violations import PassRule, Violation, ViolationCode

MISSED = Violation(ViolationCode.MISSED_REQUIREMENT, "latency.p99 <= 1s", 3.0)
GIVEN_UP = Violation(ViolationCode.WORK_GIVEN_UP, "job/default/a: a Job failed")
BLOCKED = Violation(ViolationCode.BLOCKED_PODS, "waiting", 2)
ALL_DOWN = Violation(ViolationCode.NO_NODE_UP)


@pytest.mark.parametrize(
    ("violation", "excused"),
    [(MISSED, True), (GIVEN_UP, True), (BLOCKED, False), (ALL_DOWN, False)],
)
def test_only_some_kinds_are_excused_when_ample_nodes_have_them(violation, excused):
    assert not PassRule().passes([violation])
    assert PassRule([violation]).passes([violation]) == excused


def test_an_excuse_covers_one_subject_at_any_amount():
    rule, other = PassRule([MISSED, GIVEN_UP]), MISSED._replace(subject="pending.peak <= 1")
    assert rule.unexcused([MISSED._replace(amount=50.0), other]) == [other]
    assert rule.excused(ViolationCode.MISSED_REQUIREMENT) == [MISSED.subject]
