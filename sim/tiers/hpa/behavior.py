"""Damps an HPA's recommendations with its stabilization windows and scaling policies.

The rules are those of Kubernetes' `pkg/controller/podautoscaler/horizontal.go`.
"""

from __future__ import annotations

import math
from collections import deque

from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.hpa.kinds import Behavior, ScalingPolicy, ScalingRules
from sim.tiers.hpa.metrics import Tolerance

# These are kube-controller-manager's defaults.
SYNC_PERIOD = 15 * SECOND
_TOLERANCE = 0.1
_DOWN_WINDOW = 300
_UP_POLICIES = (ScalingPolicy("Pods", 4, 15), ScalingPolicy("Percent", 100, 15))
_DOWN_POLICIES = (ScalingPolicy("Percent", 100, 15),)


class Damper:
    """One HPA's memory of its recommendations and changes, and the limits that follow from it.

    The syncs that an HPA sleeps through would all have repeated its last recommendation, so a run
    of equal ones is kept as its value and the time of its last sync.
    """

    def __init__(self, behavior: Behavior | None) -> None:
        self._recommendations: deque[tuple[int, int]] = deque()
        self._changes: deque[tuple[int, int]] = deque()
        self._is_repeating = False
        self.configure(behavior)

    def configure(self, behavior: Behavior | None) -> None:
        """Take a new `behavior`, and keep the memory."""
        self._has_behavior = behavior is not None
        up, down = self._up, self._down = (
            (behavior.scale_up, behavior.scale_down) if behavior else (ScalingRules(),) * 2
        )
        seconds = down.stabilization_window_seconds
        self._up_window = (up.stabilization_window_seconds or 0) * SECOND
        self._down_window = (_DOWN_WINDOW if seconds is None else seconds) * SECOND
        policies = (*(up.policies or _UP_POLICIES), *(down.policies or _DOWN_POLICIES))
        self._periods = {each.period_seconds * SECOND for each in policies}
        below, above = (
            _TOLERANCE if r.tolerance is None else r.tolerance / 1000 for r in (down, up)
        )
        self.tolerance = Tolerance(1 - below, 1 + above)

    def restart(self, now: int, current: int) -> None:
        """Remember only the present replicas, as at an HPA's first sync."""
        self._recommendations, self._is_repeating = deque([(now, current)]), False

    def begin_sync(self, now: int) -> None:
        """Account for the syncs that were slept through."""
        if self._is_repeating:
            self._recommendations[-1] = (now - SYNC_PERIOD, self._recommendations[-1][1])
            self._is_repeating = False

    def damped(self, now: int, current: int, recommendation: int) -> int:
        """Remember a recommendation, and return how far the replicas may follow it now."""
        history, oldest = self._recommendations, now - max(self._up_window, self._down_window)
        while history and history[0][0] <= oldest:
            history.popleft()
        if history and history[-1][1] == recommendation:
            history.pop()
        lowest = highest = recommendation
        for time, earlier in history:
            if time > now - self._up_window:
                lowest = min(lowest, earlier)
            if time > now - self._down_window:
                highest = max(highest, earlier)
        history.append((now, recommendation))
        self._is_repeating = True
        if not self._has_behavior:
            return min(highest, max(2 * current, 4))
        if lowest > current:
            return min(lowest, max(current, self._limit(now, current, 1)))
        if highest < current:
            return max(highest, min(current, self._limit(now, current, -1)))
        return current

    def changed(self, now: int, by: int) -> None:
        """Remember that the HPA has added so many replicas, or removed them."""
        while self._changes and self._changes[0][0] <= now - max(self._periods):
            self._changes.popleft()
        self._changes.append((now, by))

    def next_expiry(self, now: int) -> int:
        """Return when a recommendation or a change next leaves a window or a period."""
        windows = (self._up_window, self._down_window)
        earlier = list(self._recommendations)[:-1]
        times = [time + window for time, _ in earlier for window in windows]
        times += [time + period for time, _ in self._changes for period in self._periods]
        return min((time for time in times if time > now), default=NEVER)

    def _limit(self, now: int, current: int, sign: int) -> int:
        """Return the furthest count that the policies of one direction allow."""
        rules, defaults = (self._up, _UP_POLICIES) if sign > 0 else (self._down, _DOWN_POLICIES)
        if rules.select_policy == "Disabled":
            return current
        limits = []
        for policy in rules.policies or defaults:
            since = now - policy.period_seconds * SECOND
            start = current - sum(by for time, by in self._changes if time > since)
            if policy.type == "Pods":
                limits.append(start + sign * policy.value)
            else:
                rounded = math.ceil if sign > 0 else int
                limits.append(rounded(start * (1 + sign * policy.value / 100)))
        return max(limits) if (rules.select_policy == "Max") == (sign > 0) else min(limits)
