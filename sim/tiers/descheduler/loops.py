"""Notices when the scheduler keeps putting pods back where the descheduler evicts them."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field

from sim.objects.pods.pod import Pod

ROUNDS_ALLOWED = 10


@dataclass
class _Streak:
    """The evictions of one workload since the descheduler was last content with it."""

    owed: int = 0  # So many evicted pods have not been replaced yet.
    replacements: set[Pod] = field(default_factory=set)
    rounds: int = 0  # So many passes have evicted a replacement.
    last_round: int = -1


class Loops:
    """The workloads whose replacements are evicted in their turn."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}  # This has each looping workload, and its strategy.
        self._streaks: dict[str, _Streak] = {}

    def is_looping(self, pod: Pod) -> bool:
        streak = self._streaks.get(pod.shape.workload)
        return bool(streak and streak.rounds >= ROUNDS_ALLOWED)

    def evicted(self, pod: Pod, strategy: str, now: int) -> None:
        streak = self._streaks.setdefault(pod.shape.workload, _Streak())
        streak.owed += 1
        if pod in streak.replacements and streak.last_round != now:
            streak.rounds, streak.last_round = streak.rounds + 1, now
        streak.replacements.discard(pod)
        if self.is_looping(pod):
            self.found.setdefault(pod.shape.workload, strategy)

    def created(self, pod: Pod) -> None:
        if (streak := self._streaks.get(pod.shape.workload)) and streak.owed:
            streak.owed -= 1
            streak.replacements.add(pod)

    def end_streaks(self, wanted: Set[str], started_by: int) -> None:
        """Forget the workloads that a pass left alone, if it could have evicted their new pods."""
        self._streaks = {
            workload: streak
            for workload, streak in self._streaks.items()
            if workload in wanted
            or streak.owed
            or any(pod.started > started_by and not pod.gone for pod in streak.replacements)
        }
