"""What a namespace's pods use of its ResourceQuotas, and the words in which one refuses a pod."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sim.objects.kinds.resource_quota import PodUsage, ResourceQuota, full_name
from sim.objects.values.quantity import written

Naming = Callable[[str], str | None]  # It spells a limited resource, or gives None to skip it.


class Refusal(NamedTuple):
    """Why the API server refuses a pod."""

    cause: str  # It names the quota, as in `exceeded quota: compute`.
    message: str


class Account:
    """One quota with its use. Amounts are thousandths."""

    def __init__(self, quota: ResourceQuota, name_of: Naming) -> None:
        self.name = quota.name
        self._requirements = quota.spec.requirements
        # Each limit has the resource as the quota spells it, its full name, and the amount.
        self.limits = [
            (resource, name, amount)
            for resource, amount in sorted(quota.spec.hard.items())
            if (name := name_of(resource))
        ]
        self.used: Counter[str] = Counter()

    def covers(self, usage: PodUsage) -> bool:
        return all(each.matches(usage) for each in self._requirements)

    def unspecified(self, usage: PodUsage) -> list[str]:
        """List the resources that every container must state, and that one does not."""
        return [resource for resource, name, _ in self.limits if name in usage.unspecified]

    def exceeded(self, usage: PodUsage) -> list[tuple[str, str, int]]:
        """List the limits that the pod would pass. One that it uses nothing of never counts."""
        amounts, used = usage.amounts, self.used
        return [
            (resource, name, most)
            for resource, name, most in self.limits
            if name in amounts and used[name] + amounts[name] > most
        ]

    def remedies(self, usage: PodUsage) -> list[str]:
        """Say what would get the pod past each limit that refuses it."""
        changes = [f"state {resource}" for resource in self.unspecified(usage)]
        for resource, name, most in self.exceeded(usage):
            used = self.used[name]
            left, needed = written(name, max(most - used, 0)), used + usage.amounts[name]
            changes.append(
                f"keep to the {left} of {resource} that the quota {self.name} has left"
                f" (or raise it to {written(name, needed)})"
            )
        return changes

    def describe(self, usage: PodUsage) -> list[str]:
        """Say for each limit what is used of it, and what the pod would need it to be."""
        lines = []
        for resource, name, most in self.limits:
            used, asked = self.used[name], usage.amounts.get(name, 0)
            needed = f", which needs {written(name, used + asked)}" if used + asked > most else ""
            lines.append(
                f"{self.name}: {resource}: {written(name, used)} of {written(name, most)} is used,"
                f" and the pod asks for {written(name, asked)}{needed if asked else ''}"
            )
        return lines


class Accounts:
    """The quotas of one namespace."""

    def __init__(self, name_of: Naming = full_name) -> None:
        self._name_of = name_of
        self._by_name: dict[str, Account] = {}
        self._charged: Counter[PodUsage] = Counter()

    def put(self, quota: ResourceQuota) -> Account:
        """Add or replace a quota, and count the present pods against it."""
        account = Account(quota, self._name_of)
        self._by_name = dict(sorted((self._by_name | {quota.name: account}).items()))
        for usage, pods in self._charged.items():
            _add([account] if account.covers(usage) else [], usage.amounts, pods)
        return account

    def remove(self, name: str) -> None:
        del self._by_name[name]

    def covering(self, usage: PodUsage) -> list[Account]:
        return [each for each in self._by_name.values() if each.covers(usage)]

    def charge(self, usage: PodUsage, pods: int) -> None:
        """Count so many more pods, or fewer if the number is negative."""
        self._charged[usage] += pods
        if not self._charged[usage]:
            del self._charged[usage]
        _add(self.covering(usage), usage.amounts, pods)

    def room(self, usage: PodUsage) -> list[float]:
        """Return how much more of each of its resources such a pod could have."""
        room = dict.fromkeys(usage.amounts, math.inf)
        for account in self.covering(usage):
            for _, name, most in account.limits:
                if name in usage.unspecified:
                    return [-math.inf] * len(room)
                if name in room:
                    room[name] = min(room[name], float(most - account.used[name]))
        return list(room.values())

    def admits(self, usage: PodUsage) -> bool:
        return not any(a.exceeded(usage) or a.unspecified(usage) for a in self.covering(usage))

    def refusal(self, usage: PodUsage) -> Refusal | None:
        """Return the API server's answer to a new pod, or None if it is let in."""
        accounts = self.covering(usage)
        for account in accounts:
            if missing := account.unspecified(usage):
                cause = f"failed quota: {account.name}"
                return Refusal(cause, f"{cause}: must specify {','.join(missing)}")
        for account in accounts:
            if limits := account.exceeded(usage):
                cause = f"exceeded quota: {account.name}"
                hard = {name: most for _, name, most in limits}
                parts = {"requested": usage.amounts, "used": account.used, "limited": hard}
                texts = [f"{word}: {_listed(limits, amounts)}" for word, amounts in parts.items()]
                return Refusal(cause, ", ".join([cause, *texts]))
        return None


def _add(accounts: Iterable[Account], amounts: Mapping[str, int], pods: int) -> None:
    for account in accounts:
        for name, amount in amounts.items():
            account.used[name] += amount * pods


def _listed(limits: list[tuple[str, str, int]], amounts: Mapping[str, int]) -> str:
    return ",".join(f"{resource}={written(name, amounts[name])}" for resource, name, _ in limits)
