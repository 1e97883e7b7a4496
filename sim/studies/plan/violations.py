"""The rule that decides whether a size is enough.

Each run reports its violations. Some kinds are excused if ample nodes have them too, since more
nodes evidently do not help. A size passes if none of its runs has a violation left.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple


class ViolationCode(StrEnum):
    """The kind of a violation, which also says what its subject and amount are."""

    # The subject is the requirement, and the amount is how far the value is beyond its bound.
    MISSED_REQUIREMENT = auto()
    # The subject is the state of the pods, such as `waiting`, and the amount is their number.
    BLOCKED_PODS = auto()
    # Every node was down at once. There is no subject, and the amount is 1.
    NO_NODE_UP = auto()
    # The subject describes the work, such as a Job that failed, and the amount is 1.
    WORK_GIVEN_UP = auto()

    @property
    def is_excusable(self) -> bool:
        """Tell whether such a violation is excused when ample nodes have it too."""
        return self in (ViolationCode.MISSED_REQUIREMENT, ViolationCode.WORK_GIVEN_UP)


class Violation(NamedTuple):
    """One way in which a run shows that its pools are too small."""

    code: ViolationCode
    subject: str = ""
    amount: float = 1


class PassRule:
    """Judges the violations of a size, given those that remain with ample nodes."""

    def __init__(self, with_ample_nodes: Iterable[Violation] = ()) -> None:
        self._excused = dict.fromkeys(
            (code, subject) for code, subject, _ in with_ample_nodes if code.is_excusable
        )

    def unexcused(self, violations: Iterable[Violation]) -> list[Violation]:
        return [each for each in violations if (each.code, each.subject) not in self._excused]

    def passes(self, violations: Iterable[Violation]) -> bool:
        return not self.unexcused(violations)

    def excused(self, code: ViolationCode) -> list[str]:
        """List the subjects of one kind that are excused, in the order in which they were seen."""
        return [subject for kind, subject in self._excused if kind is code]


def total_amount(violations: Iterable[Violation], code: ViolationCode) -> float:
    return sum(each.amount for each in violations if each.code is code)
